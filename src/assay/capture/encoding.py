"""Undoes a request's `Content-Encoding` a piece at a time, so that a small body cannot fill the memory."""

import gzip
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import brotli

from assay.capture import limits
from assay.errors import InvalidInput

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE_SIZE = 64 << 10
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 24}
"""A window of 16 MiB, as Brotli's. HTTP allows half of that, and the default is eight times as much."""


def _plain(sent: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(sent.read, PIECE_SIZE), b"")


def _gzip(sent: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(gzip.GzipFile(fileobj=sent, mode="rb").read, PIECE_SIZE), b"")


def _zstd(sent: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(zstd.ZstdFile(sent, options=_ZSTD_OPTIONS).read, PIECE_SIZE), b"")


def _deflate(sent: IO[bytes]) -> Iterator[bytes]:
    decoder = zlib.decompressobj()
    while not decoder.eof:
        data = decoder.unconsumed_tail or sent.read(PIECE_SIZE)
        piece = decoder.decompress(data, PIECE_SIZE)
        if not (data or piece or decoder.eof):
            raise EOFError("it is cut short")
        yield piece


def _brotli(sent: IO[bytes]) -> Iterator[bytes]:
    decoder = brotli.Decompressor()
    while not decoder.is_finished():
        data = sent.read(PIECE_SIZE) if decoder.can_accept_more_data() else b""
        piece = decoder.process(data, output_buffer_limit=PIECE_SIZE)
        if not (data or piece or decoder.is_finished()):
            raise EOFError("it is cut short")
        yield piece


_DECODERS: dict[str, Callable[[IO[bytes]], Iterator[bytes]]] = {
    "gzip": _gzip,
    "deflate": _deflate,
    "zstd": _zstd,
    "br": _brotli,
}


def is_compressed(content_encoding: str) -> bool:
    return content_encoding.strip().lower() not in ("", "identity")


def unpacked_pieces(sent: IO[bytes], content_encoding: str) -> Iterator[bytes]:
    """Raises TooLarge or InvalidInput, once it has come that far."""
    name = content_encoding.strip().lower()
    if is_compressed(name) and name not in _DECODERS:
        raise InvalidInput(
            f"Content-Encoding {name[:40]!r} is unknown. Use {', '.join(_DECODERS)}, or none.",
            code="unsupported_encoding",
        )
    size = 0
    try:
        for piece in _DECODERS.get(name, _plain)(sent):
            size += len(piece)
            limits.check_body_size(size)
            yield piece
    except (OSError, EOFError, zlib.error, zstd.ZstdError, brotli.error) as error:
        raise InvalidInput(
            f"The body is not valid {name}, which its Content-Encoding names: {error}",
            code="invalid_encoding",
        ) from None


def unpack_up_to(sent: IO[bytes], content_encoding: str, most: int) -> bytes | None:
    """None for a body that is larger than `most`."""
    pieces, size = [], 0
    for piece in unpacked_pieces(sent, content_encoding):
        size += len(piece)
        if size > most:
            return None
        pieces.append(piece)
    return b"".join(pieces)
