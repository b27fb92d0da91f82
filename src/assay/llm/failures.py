"""Why a model gave no answer. The class says what the caller can do about it, and `code` names the cause."""

from assay.errors import InvalidInput
from assay.llm.usage import Usage

APPROVAL_ADVICE = (
    "The organisation has not approved sending evaluated text to a model. An administrator can approve it on"
    " the settings page, with `assay approval grant`, or with PATCH /api/organizations/@current/"
    ' {"is_ai_data_processing_approved": true}.'
)


class ModelFailure(InvalidInput):
    def __init__(self, code: str, detail: str, retry_seconds: float | None = None) -> None:
        super().__init__(detail, code=code)
        self.retry_seconds = retry_seconds
        self.provider_said = ""
        self.was_free = False
        """The provider answered with an error, for which it does not charge."""
        self.usage: Usage | None = None
        """What was paid before the failure."""


class NotReady(ModelFailure):
    """No question can be answered until someone gives approval, or mends the key or the model's name."""


class OverCap(ModelFailure):
    """The call does not fit into today's cap."""


class Transient(ModelFailure):
    """The same question may be answered later."""


class Outage(Transient):
    """The provider has been failing for a while, so it was not asked."""


class Withdrawn(ModelFailure):
    """Some of the question's text was erased after it was read, so it was not sent."""

    def __init__(self) -> None:
        super().__init__("erased", "Some of its events are being erased, so it was not sent to the model.", 1)


class Unanswerable(ModelFailure):
    """This question gets no answer, though others may."""


def not_approved() -> NotReady:
    return NotReady("ai_data_processing_not_approved", APPROVAL_ADVICE)
