"""The data folder: one server at a time, and only in a format that this version knows."""

import os
import secrets
from pathlib import Path

from filelock import FileLock, Timeout

from assay.errors import CannotStart

FORMAT_VERSION = 1


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        if "?" in str(self.path):
            raise CannotStart(f"ClickHouse cannot open a path with a question mark, such as {self.path}.")
        self._refuse_newer_format()
        self._lock = FileLock(self.path / "lock", blocking=False, thread_local=False)
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
            write_private(self.path / "format", f"{FORMAT_VERSION}\n")
        except Timeout:
            raise CannotStart(
                f"Another Assay server is using {self.path}. Stop it, or give this one its own folder"
                " with --data."
            ) from None
        except OSError as failure:
            raise CannotStart(
                f"Cannot write to {self.path}: {failure.strerror}. Choose another folder with --data."
            ) from None

    def secret_key(self) -> str:
        file = self.path / "secret.key"
        if not file.exists():
            write_private(file, secrets.token_urlsafe(32))
        return file.read_text()

    def close(self) -> None:
        self._lock.release()

    def _refuse_newer_format(self) -> None:
        marker = self.path / "format"
        if marker.is_file() and (stored := int(marker.read_text())) > FORMAT_VERSION:
            raise CannotStart(
                f"{self.path} holds format {stored}, and this Assay reads up to format {FORMAT_VERSION}."
                " Upgrade Assay. Nothing was changed."
            )


def write_private(file: Path, text: str) -> None:
    """Readable by its owner alone, and whole or absent after a crash."""
    draft = file.with_name(f"{file.name}.new")
    with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
