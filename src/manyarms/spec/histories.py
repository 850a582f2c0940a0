"""Replacing a file's `history` tables with the priors and rates that they stand for.

This happens only when a user's own file or mapping is read. What is left names no path, so an experiment
that is stored or sent over HTTP never makes the service read a file.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from manyarms.core.errors import InputError
from manyarms.core.settings import Location, first_problem
from manyarms.history import History, HistorySpec, mismatch, read_history
from manyarms.spec.factors import combinations
from manyarms.spec.source import Source


def resolve_histories(source: Source) -> Any:
    """The source's data, with every history read. Whatever is malformed is left for validation to name."""
    data = _lowered(source.data)
    if "experiments" not in data:
        return (
            {"experiments": [_resolve(source, 0, source.data)]}
            if data.keys() & {"arms", "id"}
            else source.data
        )
    if not isinstance(data["experiments"], list | tuple):
        return source.data
    return data | {"experiments": [_resolve(source, *each) for each in enumerate(data["experiments"])]}


def _lowered(given: Any) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in given.items()} if isinstance(given, Mapping) else {}


def _resolve(source: Source, number: int, given: Any) -> Any:
    experiment = _lowered(given)
    world = _lowered(experiment.get("world"))
    if "history" not in experiment and ("history" not in world or "id" in world):
        return given
    here: Location = ("experiments", number)
    if "history" in world:
        history, _ = _read(source, (*here, "world", "history"), world.pop("history"))
        _describe_arms(source, (*here, "world", "history"), experiment, _worlds(history), every_arm=True)
        config = _lowered(experiment.get("config"))
        simulation = _defaults(history) | {
            key.replace("_", "-"): value for key, value in _lowered(config.get("simulation")).items()
        }
        experiment |= {"world": world, "config": config | {"simulation": simulation}}
    if "history" in experiment:
        history, weight = _read(source, (*here, "history"), experiment.pop("history"))
        priors = {arm: {"prior": prior.given()} for arm, prior in history.priors(weight).items()}
        _describe_arms(source, (*here, "history"), experiment, priors, every_arm=False)
    return experiment


def _read(source: Source, location: Location, given: Any) -> tuple[History, float]:
    try:
        spec = HistorySpec.model_validate(given)
        if source.path is not None and isinstance(spec.file, str):
            spec = spec.model_copy(update={"file": source.path.parent / Path(spec.file)})
        return read_history(spec), spec.weight
    except ValidationError as error:
        inside, cause = first_problem(error)
        raise source.error((*location, *inside), cause) from None
    except InputError as error:
        raise source.error(location, str(error)) from None


def _worlds(history: History) -> dict[str, dict[str, Any]]:
    """Each day takes as many steps as it had trials."""
    starts = np.cumsum(history.trials.sum(axis=1)) - history.trials.sum(axis=1)
    steps = [round(start) for start in starts.tolist()]
    schedules = [dict(zip(steps, means, strict=True)) for means in history.daily_means().T.tolist()]
    return {
        arm: {"p": schedule} if sd is None else {"type": "normal", "mean": schedule, "sd": sd}
        for arm, schedule, sd in zip(history.arms, schedules, history.sds(), strict=True)
    }


def _defaults(history: History) -> dict[str, Any]:
    days, trials = len(history.trials), max(round(float(history.trials.sum())), 1)
    return {"trials": trials} | ({"visitors-per-day": trials / days} if days > 1 else {})


def _describe_arms(
    source: Source,
    location: Location,
    experiment: dict[str, Any],
    keys: dict[str, dict[str, Any]],
    every_arm: bool,
) -> None:
    """Add keys to the experiment's arms, by name. What the file itself says of an arm stands."""
    if "factors" in experiment and "arms" not in experiment:
        try:
            experiment["arms"] = combinations(experiment["factors"])
        except ValueError:
            return
        del experiment["factors"]
    listed = experiment.get("arms", list(keys))
    if not isinstance(listed, list | tuple):
        return
    arms = [_lowered(arm) if isinstance(arm, Mapping) else {"name": arm} for arm in listed]
    names = [str(arm.get("name")) for arm in arms]
    own = {"p", "mean"} if every_arm else set()
    required = [name for name, arm in zip(names, arms, strict=True) if every_arm and not arm.keys() & own]
    if fault := mismatch(names, keys, required):
        raise source.error(location, fault)
    experiment["arms"] = [
        arm if arm.keys() & own else keys.get(name, {}) | arm for name, arm in zip(names, arms, strict=True)
    ]
