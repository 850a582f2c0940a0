"""The `config.simulation` and `config.report` blocks."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from manyarms.core.settings import Count, Number, Positive, Settings, Whole
from manyarms.spec import limits
from manyarms.spec.arms import Delay


class SimulationSpec(Settings):
    """How much to simulate, and when rewards are learned."""

    synonyms: ClassVar[Mapping[str, str]] = {
        "initial-update-steps": "update-steps",
        "update-delay": "initial-update-delay",
    }

    runs: Annotated[Count, Field(le=limits.RUNS)] = Field(100, description="Independent runs.")
    trials: Annotated[Count, Field(le=limits.TRIALS)] = Field(10_000, description="Decisions per run.")
    seed: Whole | None = Field(None, description="Drawn and reported when absent.")
    update_steps: Count | None = Field(None, description="Steps between updates; 1, or the serving interval.")
    initial_update_delay: Annotated[Whole, Field(le=10**15)] = Field(
        0, description="Steps before that count starts."
    )
    snapshot_steps: Count | None = Field(
        None, description="Steps between recorded points; 200 points by default."
    )
    visitors_per_day: Annotated[Positive, Field(le=1e12)] | None = Field(
        None, description="Turns the serving block's durations into steps, and the report's steps into days."
    )
    reward_delay: Delay | None = None
    reward_window: Count | None = Field(None, description="The steps after which silence is zero.")
    verdicts: bool | None = Field(
        None, description="Whether to time the calling of a winner; by default, if there is a serving block."
    )


class ReportSpec(Settings):
    ci_scaling_factor: Annotated[Number, Field(ge=0, le=1e6)] = Field(
        1.0, description="Scales the drawn Hoeffding band, and nothing else."
    )
