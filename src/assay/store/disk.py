"""Whether a store's disk is full. That cannot be written down, so it is worked out whenever it is asked."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from assay.errors import DiskFull

_LEAST_FREE_BYTES = 1 << 20
# Whoever cannot write tries again within a second or two, so a longer silence means that there is room.
_REFUSAL_SECONDS = 5


class Disk:
    def __init__(self, holds: str, folder: Path | None = None) -> None:
        """`folder` is on the disk, where that is in this machine."""
        self._holds, self._folder = holds, folder
        self._refusing_until = 0.0

    @classmethod
    def of_data_folder(cls, folder: Path) -> "Disk":
        return cls("the data folder", folder)

    @property
    def is_full(self) -> bool:
        return time.monotonic() < self._refusing_until or self.has_no_room

    @property
    def has_no_room(self) -> bool:
        return self._folder is not None and shutil.disk_usage(self._folder).free < _LEAST_FREE_BYTES

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around everyday writes. A rewrite that needs more room than is left does not make the disk full."""
        try:
            yield
        except DiskFull:
            self._refusing_until = time.monotonic() + _REFUSAL_SECONDS
            raise

    def error(self) -> DiskFull:
        return DiskFull(
            f"The disk that holds {self._holds} is full. Accepted events are kept, and new ones get 503 once"
            " they cannot be. Make room on it, and Assay goes on by itself."
        )
