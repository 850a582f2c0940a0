"""The `world` block: what happens to all arms together in a simulation."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from manyarms.core.errors import InputError
from manyarms.core.settings import Count, Number, Positive, Settings, Share, first_problem, problem
from manyarms.spec.values import Schedule
from manyarms.worlds.custom import World


class Season(Settings):
    """A wave in every arm's rate: 1 + amplitude · cos(2π (step − peak) / period)."""

    period: Count
    amplitude: Share
    peak: Number = Field(0.0, description="A step at which the wave is highest.")


class DriftSpec(Settings):
    """Each arm's rate wanders on its own."""

    sd: Annotated[Positive, Field(le=5)] = Field(description="How far the log rate strays in the long run.")
    over: Count = Field(description="The steps that such a move takes.")


class WorldSpec(Settings):
    """What moves the arms' rates."""

    trend: Schedule[Annotated[Number, Field(ge=0, le=1e6)]] = Field(
        {0: 1.0}, description="A mapping of step to a factor on every arm's rate."
    )
    smooth: bool = Field(
        False, description="Schedules and the trend move evenly between steps, not in jumps."
    )
    seasons: Annotated[
        tuple[Season, ...],
        Field(max_length=10),
        BeforeValidator(lambda value: [value] if isinstance(value, Mapping) else value),
    ] = ()
    drift: DriftSpec | None = None


def read_world(given: Any) -> WorldSpec | World:
    """The built-in world, or a user's when there is an `id`."""
    if isinstance(given, World | WorldSpec):
        return given
    try:
        if isinstance(given, str):
            given = {"id": given}
        if isinstance(given, Mapping) and "id" in given:
            return World.named(given["id"]).model_validate({key: given[key] for key in given if key != "id"})
        return WorldSpec.model_validate({} if given is None else given)
    except ValidationError as error:
        location, cause = first_problem(error)
        raise problem(cause, *location) from None
    except InputError as error:
        raise problem(str(error), "id") from None


def write_world(world: WorldSpec | World) -> dict[str, Any]:
    return ({"id": world.id} if isinstance(world, World) else {}) | world.given()
