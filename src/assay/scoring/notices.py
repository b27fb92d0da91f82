"""What scoring has to tell people. It queues a notice, and reports deliver it."""

import msgspec

NOTICE = "notice"
"""The kind of job. Its subject is the evaluation."""


class Notice(msgspec.Struct):
    evaluation_id: str
    reason: str
    detail: str
