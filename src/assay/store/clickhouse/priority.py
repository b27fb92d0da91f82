"""Lets capture and scoring come before users' queries, where the system allows it."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_USUAL, _LOWER = 0, 10


@cache
def lower_priority_settings() -> dict[str, int]:
    """For the embedded engine. Empty where a thread could not get its priority back after a query.

    ClickHouse aborts the process when that fails. It only checks for CAP_SYS_NICE, which root in a user
    namespace holds to no effect. So it is tried out here first, on a thread that ends afterwards.
    """
    if sys.platform != "linux":  # elsewhere a priority belongs to the whole process
        return {}
    with ThreadPoolExecutor(1) as spare_thread:
        is_allowed = spare_thread.submit(_can_lower_and_restore).result()
    return {"os_thread_priority": _LOWER} if is_allowed else {}


def _can_lower_and_restore() -> bool:
    try:
        for niceness in (_LOWER, _USUAL):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
    except OSError:
        return False
    return True
