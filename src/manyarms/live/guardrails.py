"""Guardrail metrics: which arms are proven to do worse on one than the first arm in play."""

from typing import Any

from manyarms.core.errors import brief
from manyarms.inference.boundary import LEVEL
from manyarms.inference.health import Notice, notice
from manyarms.inference.ledger import Ledger
from manyarms.live.plan import Plan


def harmed(plan: Plan, ledger: Ledger) -> dict[str, list[int]]:
    """By guardrail. Over all of them and at every look, a harmless arm is named with a chance of `LEVEL`."""
    guardrails = {name: metric for name, metric in plan.serving.metrics.items() if metric.guardrail}
    first, threshold, found = plan.in_play[0], len(guardrails) * max(len(plan.roster), 2) / LEVEL, {}
    for name, metric in guardrails.items():
        pairs = ledger.pairs[1 + list(plan.measures).index(name) if plan.measures else 0]
        found[name] = [
            arm
            for arm in range(ledger.arms if first < ledger.arms else 0)
            if (
                pairs.beats(arm, first, threshold)
                if metric.must_not_rise
                else pairs.beats(first, arm, threshold)
            )
        ]
    return found


def check_guardrails(plan: Plan, ledger: Ledger) -> tuple[list[dict[str, Any]], list[Notice]]:
    results, warnings, first = [], [], plan.roster[plan.in_play[0]].name
    for name, arms in harmed(plan, ledger).items():
        rises = plan.serving.metrics[name].must_not_rise
        names = [plan.roster[arm].name for arm in arms]
        results.append(
            {"metric": name, "rule": "no-rise" if rises else "no-fall", "against": first, "harmful": names}
        )
        for arm, state in zip(names, map(plan.arm_state, arms), strict=True):
            if state != "retired":
                advice = (
                    "It is paused: retire it, or resume it"
                    if state == "paused"
                    else "It is in play: pause it, or leave it"
                )
                message = (
                    f"{brief(arm)} {'raises' if rises else 'lowers'} the guardrail {brief(name)}, against "
                    f"{brief(first)}. {advice} if that price is worth paying."
                )
                warnings.append(notice("guardrail", message))
    return results, warnings
