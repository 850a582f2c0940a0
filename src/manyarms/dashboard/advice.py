"""What a status means for the person who has to decide: is it working, and can I stop?"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from manyarms.dashboard import wording
from manyarms.live.plan import Plan

Entry = Mapping[str, Any]


class Headline(NamedTuple):
    label: str
    tone: str
    sentence: str
    advice: str
    conclude_on: object = None


def visitors(status: Entry) -> int:
    groups = [*status["arms"], status["holdout"], *filter(None, [status.get("candidates")])]
    return sum(group["trials"] + group["pending"] for group in groups)


def health(status: Entry) -> tuple[str, str]:
    """A label and its tone."""
    warnings = status["warnings"]
    if any(warning["alarm"] for warning in warnings):
        return "Alarm", "bad"
    if warnings:
        return f"{len(warnings)} warning{'s' * (len(warnings) > 1)}", "warn"
    return ("Healthy", "good") if visitors(status) else ("No data", "")


def headline(plan: Plan, status: Entry) -> Headline:
    summary, window = status["summary"], wording.duration(plan.rules.window)
    if status["state"] == "concluded":
        return Headline("Concluded", "info", f"Everyone now gets {status['chosen']}.", f"The data: {summary}")
    if status["rebuilding"]:
        advice = "The figures are incomplete until it is done. Visitors are served as usual."
        return Headline("Recounting", "warn", "The log is being learned again with new settings.", advice)
    if health(status)[1] == "bad":
        advice = f"Fix the cause of the alarm below first. As it stands: {summary}"
        return Headline("Alarm", "bad", "Do not act on these results yet.", advice)
    if not visitors(status):
        advice = f"Results are brought up to date every {wording.duration(plan.serving.update_every)}."
        return Headline("Waiting", "", "No visitors yet.", advice)
    if status["leader"] is None:
        advice = f"A trial counts once its reward window of {window} has ended. Learning does not wait."
        return Headline("Collecting", "info", summary, advice)
    if status["verdict"] == "winner":
        advice = "You can stop now. The result holds however often you have looked."
        if status.get("personal"):
            advice = "That is on average. Arms are being chosen by context, which concluding would end."
        return Headline("Winner found", "good", summary, advice, status["winner"])
    if status["verdict"] == "no-difference":
        advice = "You can stop now, and keep whichever of these you prefer."
        return Headline("No real difference", "info", summary, advice, status["leader"])
    advice = "Keep it running. " if status["state"] == "running" else "It needs more trials. "
    return Headline("No verdict yet", "info", summary, advice + "Looking as often as you like does no harm.")
