"""Vowpal Wabbit's text formats, `--cb` and `--cb_adf`. An event with no label comes out as None."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from manyarms.analysis.arms import MOST_ARMS
from manyarms.core.errors import brief
from manyarms.offline.vw.events import Event, LineError, action, number, outcome

Lines = Iterable[tuple[int, str]]


class _Line(NamedTuple):
    labels: list[str]
    tag: str
    features: str


def read_cb(lines: Lines) -> Iterator[Event | None]:
    for place, text in lines:
        if not text.strip():
            continue
        line = _split(text, place)
        listed = [action(label.partition(":")[0], place) for label in line.labels]
        if (shown := _shown(line, place)) is None:
            yield None
        else:
            arm, reward, chance = shown
            # With several labels the line lists what was on offer; only 1 to n is a plain count.
            offered = (
                len(listed) if len(listed) > 1 and sorted(listed) == list(range(1, len(listed) + 1)) else 0
            )
            yield Event(arm, str(arm), reward, chance, offered, 1.0, _features(line.features, place))


def read_adf(lines: Lines) -> Iterator[Event | None]:
    for filled, block in itertools.groupby(lines, lambda line: bool(line[1].strip())):
        if filled:
            yield _adf_event(block)


def _adf_event(block: Lines) -> Event | None:
    context: dict[str, Any] = {}
    actions, found = 0, None
    for order, (place, text) in enumerate(block):
        line = _split(text, place)
        if line.labels[:1] == ["shared"] or (not line.labels and line.tag == "shared"):
            if order:
                raise LineError(place, "a shared line should open its event; put a blank line before it")
            context = _features(line.features, place)
            continue
        actions += 1
        if actions > MOST_ARMS:
            raise LineError(place, f"an event has at most {MOST_ARMS:,} actions")
        if shown := _shown(line, place):
            if found:
                raise LineError(place, "its event already has a label; put a blank line between events")
            found = (actions, line.tag or str(actions), *shown[1:])
    return found and Event(*found, actions, 1.0, context)


def _split(text: str, place: int) -> _Line:
    head, bar, features = text.partition("|")
    if not bar:
        raise LineError(place, f"there is no | before the features in {brief(text.strip())}")
    labels, tag = head.split(), ""
    # A tag starts with a quote or touches the bar. A label that touches it is still taken as a label.
    if labels and (labels[-1][0] == "'" or not (head[-1].isspace() or ":" in labels[-1])):
        tag = labels.pop().removeprefix("'")
    return _Line(labels, tag, features)


def _shown(line: _Line, place: int) -> tuple[int, float, float] | None:
    """The action, reward and probability of the one label that has all three."""
    labels = [label.split(":") for label in line.labels]
    for label, parts in zip(line.labels, labels, strict=True):
        if len(parts) > 3:
            raise LineError(place, f"a label should be action:cost:probability, not {brief(label)}")
        action(parts[0], place, first=0)
    whole = [parts for parts in labels if len(parts) == 3]
    if len(whole) > 1:
        raise LineError(place, "more than one action has a probability, so the shown one is unknown")
    if whole:
        return action(whole[0][0], place, first=0), *outcome(whole[0][1], whole[0][2], place)
    if any(len(parts) == 2 for parts in labels):
        raise LineError(
            place, "the label has a cost and no probability; it should be action:cost:probability"
        )
    return None


def _features(text: str, place: int) -> dict[str, Any]:
    """As a context: `age:31` is a number, `device=phone` a category, and a bare word a tag."""
    context: dict[str, Any] = {}
    for section in text.split("|"):
        words, prefix, scale = section.split(), "", 1.0
        if words and not section[0].isspace():
            space, colon, factor = words.pop(0).partition(":")
            prefix, scale = f"{space}.", number(factor, "a namespace's weight", place) if colon else 1.0
        tags = []
        for word in words:
            name, colon, value = word.partition(":")
            if colon and not value[:1].isalpha():
                context[prefix + name] = scale * number(value, f"the feature {brief(name)}", place)
                continue
            name, mark, value = word.partition(":" if colon else "=")
            if mark and prefix + name not in context:
                context[prefix + name] = value
            else:
                tags.append(word)
        if tags:
            earlier = context.get(f"{prefix}tags")
            context[f"{prefix}tags"] = earlier + tags if isinstance(earlier, list) else tags
    return context
