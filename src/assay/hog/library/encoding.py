"""Built-ins for encodings, hashes and the formats of identifiers."""

import base64
import hashlib
import hmac
import ipaddress
import re
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from assay.hog.errors import Failure
from assay.hog.execution import Execution
from assay.hog.library.registry import builtin
from assay.hog.patterns import pattern

_DIGEST_ENCODINGS: dict[str, Callable[[bytes], str]] = {
    "hex": bytes.hex,
    "base64": lambda digest: base64.b64encode(digest).decode(),
    "base64url": lambda digest: base64.urlsafe_b64encode(digest).decode().rstrip("="),
    "binary": lambda digest: digest.decode("latin-1"),
}
_STRAY_PERCENT = re.compile("%(?![0-9a-fA-F]{2})")


@builtin("base64Encode")
def base64_encode(text: str) -> str:
    """The text's UTF-8 in Base64."""
    return base64.b64encode(text.encode()).decode()


@builtin("base64Decode")
def base64_decode(text: str) -> str:
    """The text that Base64 holds, with foreign characters skipped. Fails unless that is UTF-8."""
    try:
        return _base64_bytes(text).decode()
    except ValueError:
        raise Failure("Not Base64 of UTF-8 text", "`tryBase64Decode` gives '' instead.") from None


def _base64_bytes(text: str) -> bytes:
    return base64.b64decode(text + "==", altchars="-_")


@builtin("tryBase64Decode", on_wrong_type="")
def try_base64_decode(text: str) -> str:
    """As `base64Decode`, but `''` on failure."""
    try:
        return base64_decode(text)
    except Failure:
        return ""


@builtin("encodeURLComponent")
def encode_url_component(run: Execution, text: str) -> str:
    """With everything but letters, digits and `-_.~` percent-encoded."""
    run.reserve(len(text.encode()) * 11)
    return quote(text, safe="")


@builtin("decodeURLComponent")
def decode_url_component(run: Execution, text: str) -> str:
    """With percent-encoding undone."""
    run.reserve(text.count("%") * 200)
    return unquote(text)


@builtin("tryDecodeURLComponent", on_wrong_type=None)
def try_decode_url_component(run: Execution, text: str) -> str | None:
    """As `decodeURLComponent`, but null if the encoding is broken."""
    decoded = decode_url_component(run, text)
    is_broken = _STRAY_PERCENT.search(text) or decoded != unquote(text, errors="ignore")
    return None if is_broken else decoded


def _encoded(digest: bytes, encoding: str | None) -> str:
    if encoder := _DIGEST_ENCODINGS.get(encoding or "hex"):
        return encoder(digest)
    raise Failure(f"Unknown encoding {str(encoding)[:40]!r}", f"Use one of: {', '.join(_DIGEST_ENCODINGS)}.")


def _register_hash(algorithm: str) -> None:
    @builtin(algorithm, on_null=None)
    def digest(text: str, encoding: str | None = None) -> str:
        """The digest in `hex` (the default), `base64`, `base64url` or `binary`. Null for null."""
        return _encoded(hashlib.new(algorithm, text.encode(), usedforsecurity=False).digest(), encoding)

    @builtin(f"{algorithm}Hex", on_null=None)
    def hex_digest(text: str) -> str:
        """The digest in hex. Null for null."""
        return digest(text)


def _register_hmac_chain(algorithm: str) -> None:
    @builtin(f"{algorithm}HmacChain")
    def chain(run: Execution, strings: list[Any], encoding: str | None = None) -> str:
        """The first string is the key for the second, and each digest is the key for the next."""
        if len(strings) < 2 or not all(isinstance(string, str) for string in strings):
            raise Failure("An HMAC chain needs an array of at least two strings")
        key = strings[0].encode()
        for message in strings[1:]:
            key = run.timed(hmac.digest(key, message.encode(), algorithm))
        return _encoded(key, encoding)

    @builtin(f"{algorithm}HmacChainHex")
    def hex_chain(run: Execution, strings: list[Any]) -> str:
        """The chain's digest in hex."""
        return chain(run, strings)


for _algorithm in "md5", "sha1", "sha256":
    _register_hash(_algorithm)

for _algorithm in "sha1", "sha256":
    _register_hmac_chain(_algorithm)


@builtin("sha256HmacBase64Key")
def hmac_with_base64_key(key: str, message: str, encoding: str | None = None) -> str:
    """The HMAC of a message under a key that is written in Base64."""
    return _encoded(hmac.digest(_base64_bytes(key), message.encode(), "sha256"), encoding)


@builtin("generateUUIDv4")
def generate_uuid(run: Execution) -> str:
    """A random UUID, drawn as `randomFloat` is."""
    return str(uuid.UUID(int=run.random.getrandbits(128), version=4))


@builtin("isIPAddressInRange", on_wrong_type=False)
def is_ip_address_in_range(address: str, cidr: str) -> bool:
    """Whether an IP address is in a range such as `'192.0.2.0/24'`. False if either is malformed."""
    if "/" not in cidr or len(address) + len(cidr) > 200:
        return False
    try:
        return ipaddress.ip_address(address) in ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return False


@builtin("sortableSemver")
def sortable_semver(run: Execution, text: str | None) -> list[int]:
    """The numbers of a version, which compare in the right order: `'v1.10.2-beta'` gives `[1, 10, 2]`."""
    version = next(pattern(r"[0-9]+(?:\.[0-9]+)+", False).matches(run, (text or "").encode()), None)
    if version is None:
        return []
    run.reserve(len(version[0]) * 40)
    return [int(number) for number in version[0].split(b".")]
