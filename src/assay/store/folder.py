"""The data folder: one server at a time, and only in a format that this version knows."""

import os
import secrets
from pathlib import Path

from filelock import FileLock, Timeout

from assay.errors import CannotStart

FORMAT_VERSION = 2


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        if "?" in str(self.path):
            raise CannotStart(f"ClickHouse cannot open a path with a question mark, such as {self.path}.")
        self._stored_format()  # refuses a newer folder before even the lock file is made
        self._lock = FileLock(self.path / "lock", blocking=False, thread_local=False)
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
            if self._stored_format() is None:
                self.mark_current_format()
        except Timeout:
            raise CannotStart(
                f"Another Assay server is using {self.path}. Stop it, or give this one its own folder"
                " with --data."
            ) from None
        except OSError as failure:
            raise CannotStart(
                f"Cannot write to {self.path}: {failure.strerror}. Choose another folder with --data."
            ) from None

    def mark_current_format(self) -> None:
        """From now on an older Assay refuses the folder. Call it before the first change of format."""
        if self._stored_format() != FORMAT_VERSION:
            write_private(self.path / "format", f"{FORMAT_VERSION}\n")

    def secret_key(self) -> str:
        file = self.path / "secret.key"
        if not file.exists():
            write_private(file, secrets.token_urlsafe(32))
        return file.read_text(errors="replace")

    def close(self) -> None:
        self._lock.release()

    def _stored_format(self) -> int | None:
        marker = self.path / "format"
        if not marker.is_file():
            return None
        try:
            stored = int(marker.read_bytes())
        except ValueError:
            raise CannotStart(
                f"{marker} is damaged: it should hold the number of the folder's format. Delete it and start"
                " again. The stores record their own formats, so nothing is lost."
            ) from None
        if stored > FORMAT_VERSION:
            raise CannotStart(
                f"{self.path} holds format {stored}, and this Assay reads up to format {FORMAT_VERSION}."
                " Upgrade Assay. Nothing was changed."
            )
        return stored


def write_private(file: Path, text: str) -> None:
    """Readable by its owner alone, and whole or absent after a crash."""
    draft = file.with_name(f"{file.name}.new")
    with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
