"""What to tell an operator whose data folder has a damaged file: which, what is lost, and the way back."""

from pathlib import Path

from assay.errors import CannotStart

INBOX_FILE = "inbox.db"

START_OVER = (
    "move the whole data folder aside and run `assay restore BACKUP`, which loses what came after that"
    " backup. With no backup, Assay starts empty once the folder is moved aside."
)
INBOX_LOSS = (
    "Events that were accepted and not yet stored, if there were any, are lost unless they are sent again."
    " Stored events and results are whole."
)


def sqlite_advice(file: Path, state: str = "is damaged") -> str:
    with_its_log = f"{file.name}, {file.name}-wal and {file.name}-shm"
    if file.name == INBOX_FILE:
        return f"{file} {state}. With Assay stopped, move {with_its_log} aside, and start it. {INBOX_LOSS}"
    return (
        f"{file} {state}. It holds the projects, keys, evaluations, labels and reports. With Assay stopped,"
        f" replace {with_its_log} with a copy from this data folder, or {START_OVER}"
    )


def clickhouse_cannot_open(file: Path, state: str) -> CannotStart:
    return CannotStart(
        f"{file} {state}, so the stored events and results cannot be read. Put back a copy of it, or"
        f" {START_OVER}"
    )
