"""A job to be added. It stands apart from the queue, since workers make jobs and have no database."""

import msgspec


class NewJob(msgspec.Struct, frozen=True, gc=False):
    kind: str
    subject: str
    """What the job belongs to, such as an evaluation. Jobs are claimed by kind and subject."""
    key: str
    """Adding a job whose kind, subject and key are waiting already does nothing."""
    project_id: int
    payload: bytes
    run_at: int
    reopens: bool = False
    """If the same job is running, it gets another turn when it finishes."""
