"""What an evaluation grades, and how long it waits for a trace or session to be complete."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from assay.model import Model

TargetKind = Literal["generation", "trace", "session"]

_WEEK = 7 * 86_400


class NoWait(Model):
    """A generation is complete when it arrives."""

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

_DEFAULT_STRATEGY = {"trace": "fixed_window", "session": "inactivity"}
_INACTIVITY_DEFAULTS = {
    "trace": {"quiet_period_seconds": 300, "max_age_seconds": 7200},
    "session": {"quiet_period_seconds": 3600, "max_age_seconds": 86_400},
}


def settling_for(target: TargetKind, given: dict[str, Any]) -> Settling:
    if target == "generation":
        return NoWait.model_validate(given)
    match given.get("strategy", _DEFAULT_STRATEGY[target]):
        case "inactivity":
            return Inactivity.model_validate(_INACTIVITY_DEFAULTS[target] | given)
        case "fixed_window":
            return FixedWindow.model_validate(given)
    raise ValueError("`strategy` is `fixed_window` or `inactivity`")
