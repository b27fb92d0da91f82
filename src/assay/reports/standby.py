"""Holds messages back on a restored server, until it is told that it is the live one."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable

from assay.errors import InvalidInput
from assay.store.installation import STANDBY_ADVICE, is_on_standby
from assay.store.jobs import Job
from assay.store.store import Store
from assay.times import SECOND

HOLD_SECONDS = 10

Handler = Callable[[Job], Awaitable[int | None]]


def refuse_on_standby(store: Store) -> None:
    """For what a person asks to have sent now. Kept for later, it would only be a surprise."""
    if is_on_standby(store.database):
        raise InvalidInput(STANDBY_ADVICE, code="standby")


def held_on_standby(store: Store, handle: Handler) -> Handler:
    """A held job is put off again and again. So it is never overdue, and it uses up none of its attempts."""

    async def handle_if_live(job: Job) -> int | None:
        if not await to_thread(is_on_standby, store.database):
            return await handle(job)
        await to_thread(store.jobs.postpone, [(job, HOLD_SECONDS * SECOND)], count_attempt=False)
        return None  # the job has been given back, so the consumer cannot finish it

    return handle_if_live
