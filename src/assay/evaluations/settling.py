"""How long an evaluation waits for a trace or session to be complete."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from assay.evaluations.kinds import KINDS, TargetKind
from assay.model import Model

_WEEK = 7 * 86_400


class NoWait(Model):
    """A single event is complete when it arrives."""

    @property
    def least_seconds(self) -> int:
        return 0


class FixedWindow(Model):
    strategy: Literal["fixed_window"] = "fixed_window"
    window_seconds: int = Field(1800, ge=1, le=_WEEK)
    """Grade this long after the first matching generation arrived."""

    @property
    def least_seconds(self) -> int:
        return self.window_seconds


class Inactivity(Model):
    strategy: Literal["inactivity"] = "inactivity"
    quiet_period_seconds: int = Field(ge=1, le=86_400)
    """Grade once nothing has arrived for this long. The default is 300 for a trace, 3600 for a session."""
    max_age_seconds: int = Field(ge=1, le=_WEEK)
    """Grade at the latest after this long. The default is 7200 for a trace, 86400 for a session."""

    @property
    def least_seconds(self) -> int:
        return self.quiet_period_seconds

    @model_validator(mode="after")
    def _quiet_period_fits(self) -> Self:
        if self.max_age_seconds < self.quiet_period_seconds:
            raise ValueError("`max_age_seconds` must be at least `quiet_period_seconds`")
        return self


Settling = NoWait | FixedWindow | Inactivity


def settling_for(target: TargetKind, given: dict[str, Any]) -> Settling:
    usual = KINDS[target].waiting
    if usual is None:
        return NoWait.model_validate(given)
    match given.get("strategy", usual.strategy):
        case "inactivity":
            defaults = {
                "quiet_period_seconds": usual.quiet_period_seconds,
                "max_age_seconds": usual.max_age_seconds,
            }
            return Inactivity.model_validate(defaults | given)
        case "fixed_window":
            return FixedWindow.model_validate(given)
    raise ValueError("`strategy` is `fixed_window` or `inactivity`")
