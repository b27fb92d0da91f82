"""How commands find a server on their own machine.

A server leaves its address and a key in a private note in its data folder, and a link to that note in the
user's state folder. It holds a lock on the note while it runs, so no key is ever sent to whatever takes
the port after it.
"""

import fcntl
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

NOTE = "local.json"
AGENT_NOTE = "local-agent.json"
"""Apart, since the first release's commands read every running server's note and fail on a new field."""


@dataclass(frozen=True)
class LocalServer:
    url: str
    key: str = field(repr=False)
    data: Path
    agent_key: str = field(default="", repr=False)
    """For `assay mcp`. It has only an agent's scopes."""


def announce(server: LocalServer) -> IO[str]:
    """Commands use the server until the returned file is closed, or the process ends."""
    from assay.store.folder import write_private

    note = server.data / NOTE
    write_private(server.data / AGENT_NOTE, json.dumps({"key": server.agent_key}))
    write_private(note, json.dumps({"url": server.url, "key": server.key}))
    held = note.open()
    fcntl.flock(held, fcntl.LOCK_EX)
    with suppress(OSError):  # without a home to write to, `--data` still finds the note
        _link_to(note)
    return held


def key_in(note: Path) -> str | None:
    """The key that the latest server on the note's folder left."""
    with suppress(OSError, ValueError, KeyError):
        return str(json.loads(note.read_text())["key"])
    return None


def running(data: Path | None = None) -> list[LocalServer]:
    """The server on this data folder, or all of this user's."""
    notes = [data.expanduser() / NOTE] if data else _known_notes()
    return [server for note in notes if (server := _if_held(note))]


def known_folders() -> list[Path]:
    """The data folders that this user's servers have run on."""
    return [note.parent for note in _known_notes()]


def _known_notes() -> list[Path]:
    return sorted(link.resolve() for link in _links().glob("*") if link.exists())


def _if_held(note: Path) -> LocalServer | None:
    with suppress(OSError), note.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            fields, agent_key = json.load(file), key_in(note.with_name(AGENT_NOTE))
            return LocalServer(fields["url"], fields["key"], note.parent, agent_key or "")
    return None


def _link_to(note: Path) -> None:
    links = _links()
    links.mkdir(mode=0o700, parents=True, exist_ok=True)
    for link in links.iterdir():
        if not link.exists():
            link.unlink(missing_ok=True)
    with suppress(FileExistsError):
        (links / hashlib.sha256(bytes(note)).hexdigest()[:16]).symlink_to(note)


def _links() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "assay/servers"
