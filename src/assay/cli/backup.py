"""`assay backup`, `assay restore` and `assay go-live`."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from assay.cli import local
from assay.cli.client import DEFAULT, Client
from assay.cli.files import read_text, replacing
from assay.cli.output import say, warn
from assay.cli.serve import read_settings
from assay.errors import DiskFull, InvalidInput, Unavailable

if TYPE_CHECKING:
    from assay.backup.format import Manifest
    from assay.store.vault import Vault


def backup(file: Path, /, *, client: Client = DEFAULT) -> None:
    """Save everything that a running single node holds, for `assay restore`.

    Stored secrets stay encrypted. On the server's machine, a key that Assay generated is copied to FILE.key.

    Parameters
    ----------
    file
        The file to write. An earlier one is replaced only by a whole backup.
    """
    if file.exists() and not file.is_file():
        raise InvalidInput(f"{file} is not a plain file. Name the file to write, such as assay.backup.")
    with replacing(file) as draft:
        _download(client, draft)
        manifest = _verify(draft)
    client.show(manifest.counts, lambda _: say(f"Saved {_contents(manifest)} to {file}."))
    _keep_key(manifest, file, client.data)


def restore(
    file: Path,
    /,
    *,
    data: Path | None = None,
    key_file: Path | None = None,
    without_secrets: bool = False,
    live: bool = False,
) -> None:
    """Fill a new data folder from a backup, or the empty databases that the environment names.

    With ASSAY_DATABASE_URL and ASSAY_CLICKHOUSE_URL set, this is the way from one machine to several.

    Parameters
    ----------
    file
        What `assay backup` wrote.
    data
        The data folder. The default is ~/.assay.
    key_file
        Holds the secret key of the server that was backed up. The default is FILE.key, or ASSAY_SECRET_KEY.
    without_secrets
        Go on without that key. Provider keys, Slack tokens and webhooks must then be entered again.
    live
        The original is stopped for good, so call models and send reports without waiting for `assay go-live`.
    """
    from assay.backup import format
    from assay.backup import restore as restoring
    from assay.store.installation import STANDBY_ADVICE

    settings = read_settings(data=data)
    manifest = _verify(file)
    format.version_of(manifest)  # a newer format is refused before anything is written
    keys = [read_text(key_file)] if key_file else _texts([_key_file(file)])
    keys += [settings.secret_key.get_secret_value()] if settings.secret_key else []
    old = _vault_of(manifest, keys)
    if manifest.secrets and not old and not without_secrets:
        raise InvalidInput(
            "The backup holds secrets, and no key here opens them. Set ASSAY_SECRET_KEY as it was on the old"
            " server, or name its secret.key with --key-file. If the key is lost, add --without-secrets."
        )
    try:
        with file.open("rb") as stream:
            restoring.restore(settings, *format.read(stream), old, live=live, progress=warn)
    except DiskFull as full:  # its own words are for a running server, which goes on by itself
        raise DiskFull(
            "The disk that is being restored to has too little room, and the restore did not finish. Make"
            " room, and run the same command again. The backup is unchanged."
        ) from full
    say(f"Restored {_contents(manifest)}, as of {manifest.made_at:%Y-%m-%d %H:%M} UTC. The counts agree.")
    say(f"Start the server: assay serve --data {settings.data}")
    if not live:
        say(STANDBY_ADVICE)


def go_live(*, client: Client = DEFAULT) -> None:
    """Tell a restored server that it is the live one: judges catch up, and reports and alerts are sent.

    Stop the original server first, or both will pay for the same targets and send the same reports.
    """
    reply = client.post("/api/standby/go_live/")
    client.show(reply, lambda _: say(f"The server at {client.address} is live."))


def _download(client: Client, draft: Path) -> None:
    import httpx2

    with (
        open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file,
        closing(client.send("GET", "/api/backup/", stream=True)) as response,
    ):
        try:
            file.writelines(response.iter_bytes())
        except httpx2.TransportError:
            raise Unavailable("The backup broke off, and was not saved. See the server's log.") from None
        file.flush()
        os.fsync(file.fileno())


def _verify(file: Path) -> "Manifest":
    from assay.backup import format

    with file.open("rb") as stream:
        manifest, pages = format.read(stream)
        for _ in pages:
            pass
    return manifest


def _keep_key(manifest: "Manifest", file: Path, data: Path | None) -> None:
    from assay.store.folder import write_private

    generated = _texts([server.data / "secret.key" for server in local.running(data)])
    if key := next((each for each in generated if _vault_of(manifest, [each])), None):
        write_private(_key_file(file), key)
        warn(f"{_key_file(file)} opens the secrets in it. Keep it too, in another place.")
    elif manifest.secrets:
        warn(
            "Its secrets need the server's ASSAY_SECRET_KEY, or the secret.key in its folder. Keep that too."
        )


def _vault_of(manifest: "Manifest", keys: list[str]) -> "Vault | None":
    from assay.store.vault import Vault

    vaults = (Vault(spelling) for key in keys for spelling in (key, key.strip()))
    return next((vault for vault in vaults if vault.opens(manifest.key_check)), None)


def _key_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.key")


def _texts(files: list[Path]) -> list[str]:
    return [read_text(file) for file in files if file.is_file()]


def _contents(manifest: "Manifest") -> str:
    return (
        "{events:,} events, {results:,} results, {evaluations:,} evaluations, {inbox:,} waiting requests"
        " and {jobs:,} jobs"
    ).format_map(manifest.counts)
