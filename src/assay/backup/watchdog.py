"""Ends a backup that nobody reads any more.

Until a backup ends, its snapshot keeps on disk whatever has been erased since it began.
"""

import logging
import threading
from collections.abc import Generator

from assay.errors import Unavailable

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 60.0
_PIECE_SIZE = 1 << 20
"""The patience is for a piece of at most this size, so that a slow reader is not taken for a stalled one."""


def ending_when_stalled(chunks: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    """The same bytes. If the reader pauses for too long, `chunks` is closed from another thread."""
    stalled = threading.Event()

    def give_up() -> None:
        stalled.set()
        log.warning("A backup was given up, because its reader took nothing for %.0f s.", PATIENCE_SECONDS)
        chunks.close()

    try:
        for chunk in chunks:
            # An empty chunk is passed on too: the caller may rely on the first one coming early.
            for start in range(0, len(chunk) or 1, _PIECE_SIZE):
                timer = threading.Timer(PATIENCE_SECONDS, give_up)
                timer.daemon = True
                timer.start()
                try:
                    yield chunk[start : start + _PIECE_SIZE]
                finally:
                    timer.cancel()
                    timer.join()  # if it has fired, it is still using `chunks`
                if stalled.is_set():
                    raise Unavailable("The backup was given up, because its reader stalled. Make it again.")
    finally:
        chunks.close()
