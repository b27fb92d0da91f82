"""Searches a data folder for text, also inside the compressed blocks of ClickHouse's parts."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD_FRAME = rb"\x28\xb5\x2f\xfd"


def contents(folder):
    """Each file's path with its bytes, and again with each block that unpacks."""
    for file in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):  # merged away meanwhile
            yield file, (raw := file.read_bytes())
            for frame in re.finditer(_ZSTD_FRAME, raw):
                with suppress(zstd.ZstdError):
                    yield file, zstd.ZstdDecompressor().decompress(memoryview(raw)[frame.start() :])


def files_holding(server, text):
    """Searched by another process, since closing a file in this one would drop SQLite's locks on it."""
    command = [sys.executable, "-P", __file__, server.services.store.folder.path, text]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


if __name__ == "__main__":
    print(*{file.name for file, block in contents(sys.argv[1]) if sys.argv[2].encode() in block})
