"""The API's OpenAPI description. The plain ASGI calls are described from the types that check them."""

from importlib.metadata import version
from typing import Any, Literal

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from msgspec import UNSET, Struct, UnsetType

from manyarms.live import limits, requests
from manyarms.spec.experiment import Experiment

_REFERENCE = "#/components/schemas/{name}"
_SUMMARIES = {
    "decide": "Choose an arm for a unit",
    "rank": "Rank the top arms for a unit, with a trial for each position",
    "reward": "Report a reward",
    "expose": "Report that a decision made ahead of time was shown",
}


class Decision(Struct):
    """`decision` is null, and `reason` says why, where there is no trial. Browsers get no `probability`."""

    decision: str | None
    arm: str | int
    value: Any
    probability: float | UnsetType = UNSET
    reason: str | UnsetType = UNSET
    suggested: str | int | UnsetType = UNSET


class Ranking(Struct):
    ranking: list[Decision]


class Receipt(Struct):
    status: Literal["accepted", "duplicate", "late", "unmatched"]


class Refusal(Struct):
    error: str


def describe(app: FastAPI) -> dict[str, Any]:
    described = get_openapi(title="manyarms", version=version("manyarms"), routes=app.routes)
    kinds = (
        requests.Ask,
        requests.Event,
        requests.Exposure,
        Decision,
        Receipt,
        Refusal,
        requests.RankingAsk,
        Ranking,
    )
    (ask, event, exposure, decision, receipt, refusal, *ranking), schemas = msgspec.json.schema_components(
        kinds, ref_template=_REFERENCE
    )
    calls = {"decide": (ask, decision), "reward": (event, receipt), "expose": (exposure, receipt)}
    calls["rank"] = ranking[0], ranking[1]
    paths: dict[str, Any] = {}
    for name, (given, reply) in calls.items():
        paths[f"/v1/{name}"] = _call(name, _SUMMARIES[name], given, reply)
        paths[f"/v1/{name}/batch"] = _call(
            f"{name}_batch",
            f"{_SUMMARIES[name]}, many at once",
            _items(given),
            _items({"anyOf": [reply, refusal]}),
        )
    described["paths"] = paths | described["paths"]

    experiment = Experiment.model_json_schema(ref_template=_REFERENCE.replace("name", "model"))
    schemas |= experiment.pop("$defs") | {"Experiment": experiment | {"required": ["arms"]}}
    described["paths"]["/v1/experiments/{id}"]["put"]["requestBody"] |= _json(
        {"$ref": _REFERENCE.format(name="Experiment")}
    )
    for operation in (operation for path in described["paths"].values() for operation in path.values()):
        operation["responses"].pop("422", None)
        operation["responses"]["4XX"] = {"description": "Refused; nothing has changed"} | _json(refusal)
        operation["responses"]["503"] = {"description": "The service cannot store at present"} | _json(
            refusal
        )
    own = {
        name: schema
        for name, schema in described["components"]["schemas"].items()
        if "Validation" not in name
    }
    described["components"] = {
        "schemas": own | schemas,
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    return described | {"security": [{"key": []}]}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _items(schema: dict[str, Any]) -> dict[str, Any]:
    listed = {"type": "array", "items": schema, "maxItems": limits.BATCH_ITEMS}
    return {"type": "object", "required": ["items"], "properties": {"items": listed}}


def _call(name: str, summary: str, given: dict[str, Any], reply: dict[str, Any]) -> dict[str, Any]:
    operation = {
        "operationId": name,
        "summary": summary,
        "tags": ["traffic"],
        "requestBody": {"required": True} | _json(given),
        "responses": {"200": {"description": "Committed"} | _json(reply)},
    }
    return {"post": operation}
