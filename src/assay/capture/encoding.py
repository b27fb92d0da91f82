"""Undoes a request's `Content-Encoding`, and stops as soon as the output is over the limit."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable

import brotli

from assay.capture import limits
from assay.errors import InvalidInput

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def _gzip(body: bytes, most: int) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)


def _zstd(body: bytes, most: int) -> bytes:
    return zstd.ZstdFile(io.BytesIO(body)).read(most)


def _deflate(body: bytes, most: int) -> bytes:
    decoder = zlib.decompressobj()
    data = decoder.decompress(body, most)
    if len(data) < most and not decoder.eof:
        raise EOFError("it is cut short")
    return data


def _brotli(body: bytes, most: int) -> bytes:
    decoder = brotli.Decompressor()
    data: bytes = decoder.process(body, output_buffer_limit=most)
    if len(data) < most and not decoder.is_finished():
        raise EOFError("it is cut short")
    return data


_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _gzip,
    "deflate": _deflate,
    "zstd": _zstd,
    "br": _brotli,
}


def decompress(body: bytes, content_encoding: str) -> bytes:
    """Raises TooLarge or InvalidInput."""
    name = content_encoding.strip().lower()
    if name not in ("", "identity"):
        if name not in _DECODERS:
            raise InvalidInput(
                f"Content-Encoding {name[:40]!r} is unknown. Use {', '.join(_DECODERS)}, or none.",
                code="unsupported_encoding",
            )
        try:
            body = _DECODERS[name](body, limits.MAX_BODY_BYTES + 1)
        except (OSError, EOFError, zlib.error, zstd.ZstdError, brotli.error) as error:
            raise InvalidInput(
                f"The body is not valid {name}, which its Content-Encoding names: {error}",
                code="invalid_encoding",
            ) from None
    limits.check_body_size(body)
    return body
