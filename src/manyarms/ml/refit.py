"""From a window of trials to a model for each arm and member. The result depends on nothing else."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from manyarms.core.arrays import Floats
from manyarms.ml.cores import fit_all
from manyarms.ml.log import Trials
from manyarms.ml.samples import NO_WEIGHT, Fit, Sample, Task
from manyarms.models.exported import LAYERS, SQUASHED_LAYERS, TREES, Exported, is_sound, nothing_exported

_VISITORS = 64
_ROWS_PER_TOTAL = 32

Slot = tuple[int, int]  # An arm and a member.


class Recipe(NamedTuple):
    model: Any
    members: int  # With more than one, each is fitted on a resample.
    window: int
    refit_every: int
    half_life: float | None
    wait: bool


class Refitted(NamedTuple):
    exported: Exported
    estimators: dict[Slot, Any]  # A user's own, which cannot be exported.


def refit(recipe: Recipe, trials: Trials) -> Refitted:
    random = np.random.default_rng(trials.end)
    is_total = (trials.lengths == 0) & (trials.weights != 1.0)
    inputs, model = _standardised(trials.matrix(), ~is_total, nothing_exported(recipe.members))
    visitors = random.choice(inputs if is_total.all() else inputs[~is_total], _VISITORS)
    rewards, summary = _mapped(trials.rewards, trials.weights)
    ages = np.arange(len(rewards))[::-1]
    weights = trials.weights * 0.5 ** (ages / (recipe.half_life or np.inf))

    # A total, such as a prior, has no context and speaks for every visitor, so it is shared among some.
    copies = np.where(is_total, _ROWS_PER_TOTAL, 1)
    rows = np.repeat(np.arange(len(copies)), copies * (weights / copies > NO_WEIGHT))
    whole = Sample(inputs[rows], rewards[rows], (weights / copies)[rows])
    whole.inputs[is_total[rows]] = np.resize(
        visitors[:_ROWS_PER_TOTAL], (is_total[rows].sum(), inputs.shape[1])
    )

    tasks, arms = {}, trials.arms[rows].astype(np.int64)
    for arm in np.unique(arms).tolist():
        sample = Sample._make(column[arms == arm] for column in whole)
        for member in range(recipe.members):
            seed = (trials.end, arm, member)
            tasks[arm, member] = Task(recipe.model, sample, visitors if recipe.members > 1 else None, seed)
    fits = dict(zip(tasks, fit_all(list(tasks.values())), strict=True))
    model = with_fits(model._replace(rewards=summary), fits)
    if not is_sound(model, recipe.members):
        raise ArithmeticError("the fitted model is not finite")
    return Refitted(model, {slot: fit.estimator for slot, fit in fits.items() if fit.estimator is not None})


def with_fits(model: Exported, fits: Mapping[Slot, Fit]) -> Exported:
    shape = (max((arm + 1 for arm, _ in fits), default=0), model.models.shape[1])
    models, lines = np.zeros((*shape, 3), dtype=np.int64), np.zeros((*shape, 2))
    parts: list[tuple[int, int, int]] = []
    nodes = weights = 0
    for slot, fit in fits.items():
        kind = SQUASHED_LAYERS if fit.squashed else LAYERS if fit.layers else TREES
        models[slot] = kind, len(parts), len(parts) + len(fit.trees) + len(fit.layers)
        lines[slot] = fit.offset, fit.gain
        for _, splits in fit.trees:
            parts.append((nodes, 0, 0))
            nodes += len(splits)
        for layer in fit.layers:
            parts.append((weights, layer.shape[1] - 1, len(layer)))
            weights += layer.size
    trees = [(model.nodes, model.splits), *(tree for fit in fits.values() for tree in fit.trees)]
    layers = [model.weights, *(layer.ravel() for fit in fits.values() for layer in fit.layers)]
    return model._replace(
        models=models,
        lines=lines,
        parts=np.array(parts, dtype=np.int64).reshape(-1, 3),
        nodes=np.concatenate([tree[0] for tree in trees]),
        splits=np.concatenate([tree[1] for tree in trees]),
        weights=np.concatenate(layers),
    )


def _standardised(matrix: Floats, is_trial: Any, model: Exported) -> tuple[Floats, Exported]:
    """The columns that vary, centred and scaled. Levels keep their scale, or a rare one would dominate."""
    seen = matrix[is_trial]
    if not len(seen):
        return matrix[:, :0], model
    spreads = seen.std(axis=0)
    used = (np.ptp(seen, axis=0) > 0.0) & (spreads > 0.0)
    centres = seen.mean(axis=0)[used]
    scales = np.where(((seen == 0.0) | (seen == 1.0)).all(axis=0), 1.0, spreads)[used]
    inputs = np.zeros((len(matrix), len(centres)))
    inputs[is_trial] = ((seen[:, used] - centres) / scales).astype(np.float32)
    places = np.where(used, np.cumsum(used) - 1, -1)
    return inputs, model._replace(places=places, centres=centres, scales=scales)


def _mapped(rewards: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Rewards mapped to 0 to 1; and their lowest, highest and mean. A lone value is given some range."""
    low, high = rewards.min(), rewards.max()
    if low == high:
        low, high = (0.0, 1.0) if low == 0.0 else (min(low, 0.0), max(low, 0.0))
    unit = max(abs(low), abs(high))
    mapped = (rewards / unit - low / unit) / (high / unit - low / unit)
    mean = np.average(mapped, weights=weights)
    return mapped, np.array([low, high, low * (1.0 - mean) + high * mean])
