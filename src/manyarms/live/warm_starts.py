"""Giving an experiment a saved bandit to start from."""

import hashlib
import io
import zipfile
from dataclasses import replace
from pathlib import Path

from manyarms.bandit import saved
from manyarms.core.errors import InputError, brief
from manyarms.live.errors import ConflictError
from manyarms.live.plan import Plan, written_out
from manyarms.spec.arms import ArmSpec
from manyarms.store import experiments, learning, trials
from manyarms.store.contract import Connection


def warmed(connection: Connection, plan: Plan, file: Path, now: float) -> Plan:
    """Store the bandit, and give the plan that starts from it. Nothing is compiled here."""
    with saved.reading(file, saved.BANDIT, file) as opened:
        bandit, header, algorithm = file.read_bytes(), opened.header, written_out(opened.algorithm)
        if zipfile.ZipFile(io.BytesIO(bandit)).testzip():
            raise InputError("it is damaged")
        features = dict(header["features"])
        known = [
            ArmSpec(name=name, features=features.get(number))
            for number, name in enumerate(header["arms"] or [])
        ]
    mark = hashlib.sha256(bandit).hexdigest(), algorithm
    if mark == plan.warm_start:
        return plan
    if algorithm != written_out(plan.algorithm):
        raise InputError(f"{file} was learned by another algorithm; give {plan.id} `algorithm: {algorithm}`")
    if trials.last(connection, plan.run):
        raise ConflictError(f"{plan.id} already has trials; reset it first, or leave out --warm-start")
    own = {str(arm.name): arm for arm in plan.roster}
    if known and not any(str(arm.name) in own for arm in known):
        raise InputError(
            f"{file} has none of the arms of {plan.id}, but {brief([arm.name for arm in known])}"
        )
    for arm in known:
        if arm.features and own.get(str(arm.name), arm).features != arm.features:
            raise InputError(f"give the arm {brief(arm.name)} its features in {file}: {brief(arm.features)}")
    learning.write_warm_start(connection, plan.id, bandit)
    # The bandit's arms keep their numbers, so what was published under the old numbers is left behind.
    roster = {str(arm.name): arm for arm in known} | own
    moved = [list(roster).index(name) for name in own]
    has_begun = learning.last_update(connection, plan.run).number > 0
    return replace(
        plan,
        run=experiments.begin_run(connection, plan.id, now) if has_begun else plan.run,
        roster=tuple(roster.values()),
        paused=frozenset(moved[arm] for arm in plan.paused),
        retired=frozenset(moved[arm] for arm in plan.retired),
        chosen=None if plan.chosen is None else moved[plan.chosen],
        warm_start=mark,
    )
