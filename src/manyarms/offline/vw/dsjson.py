"""DSJSON, which Vowpal Wabbit reads and Azure Personalizer exported."""

from collections.abc import Iterator
from typing import Any

import msgspec

from manyarms.core.errors import brief
from manyarms.features.raw import DEEPEST
from manyarms.offline.vw.events import Event, LineError, action, number, outcome
from manyarms.offline.vw.text import Lines


def read_dsjson(lines: Lines) -> Iterator[Event | None]:
    """An event with no label, or one marked `_skipLearn`, comes out as None."""
    for place, text in lines:
        if not text.strip():
            continue
        try:
            record = msgspec.json.decode(text, type=dict)
        except (msgspec.DecodeError, RecursionError) as error:
            raise LineError(place, f"it is not one JSON object ({error})") from None
        if "_outcomes" in record or "_label_ca" in record:
            raise LineError(place, "it has slots or a continuous action; only one choice per event is read")
        yield None if record.get("_skipLearn") or "_label_cost" not in record else _event(record, place)


def _event(record: dict[str, Any], place: int) -> Event:
    shared = _field(record, "c", dict, place)
    offered, ranked = _field(shared, "_multi", list, place), _field(record, "a", list, place)
    if not (actions := len(offered) or len(ranked)):
        raise LineError(place, "it lists no actions in c._multi or a")
    if "_labelIndex" in record:
        arm = 1 + action(record["_labelIndex"], place, 0, actions - 1)
    else:
        arm = action(record.get("_label_Action", ranked[0] if ranked else None), place, 1, actions)
    chance = record.get("_label_probability")
    if chance is None:
        pairs = zip(ranked, _field(record, "p", list, place), strict=False)
        chance = next((each for listed, each in pairs if listed == arm), None)
    dropped = number(record.get("pdrop", 0), "pdrop", place)
    if not 0 <= dropped < 1:
        raise LineError(place, f"pdrop should be at least 0 and under 1, not {dropped:g}")
    tag = offered[arm - 1].get("_tag") if offered and isinstance(offered[arm - 1], dict) else None
    reward, chance = outcome(record["_label_cost"], chance, place)
    return Event(arm, str(tag or arm), reward, chance, actions, 1 / (1 - dropped), _features(shared, place))


def _field(record: dict[str, Any], key: str, kind: type, place: int) -> Any:
    value = record.get(key, kind())
    if not isinstance(value, kind):
        raise LineError(
            place, f"{key} should be {'a list' if kind is list else 'an object'}, not {brief(value)}"
        )
    return value


def _features(value: Any, place: int, depth: int = 0) -> Any:
    """Keys that start with an underscore are not features."""
    if depth > DEEPEST:
        raise LineError(place, f"a context is nested at most {DEEPEST} levels deep")
    if isinstance(value, dict):
        return {key: _features(inner, place, depth + 1) for key, inner in value.items() if key[:1] != "_"}
    return [_features(inner, place, depth + 1) for inner in value] if isinstance(value, list) else value
