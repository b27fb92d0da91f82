"""POSTs to an address that a user gave, which must not become a way into the operator's own network."""

import asyncio
import ipaddress
import socket
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from assay.reports.channels.channel import TIMEOUT_SECONDS, Undeliverable, waiting_on_network

if TYPE_CHECKING:
    import httpx2

_HEADERS = {"Content-Type": "application/json", "User-Agent": "Assay", "Accept-Encoding": "identity"}
_CONNECT_SECONDS = 5
_WORTH_RETRYING = (408, 425, 429)
# IPv6 addresses that hold an IPv4 one in their last 32 bits: mapped, compatible and NAT64.
_HOLDING_IPV4 = tuple(map(ipaddress.IPv6Network, ("::ffff:0:0/96", "::/96", "64:ff9b::/96")))


class Outbound:
    def __init__(self, allow_private: bool) -> None:
        self._allow_private = allow_private

    def check(self, url: str) -> None:
        """A name that does not resolve yet passes, because every sending checks again."""
        if not self._allow_private:
            with suppress(OSError):
                self._addresses(url)

    async def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> None:
        import httpx2

        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                request = httpx2.Request("POST", url, content=body, headers=_HEADERS | dict(headers))
                if request.url.userinfo:
                    next(httpx2.BasicAuth(request.url.username, request.url.password).auth_flow(request))
                *others, last = await waiting_on_network(lambda: self._addresses(url))
                for address in others:
                    with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                        return await _send(request, address)
                return await _send(request, last)
        except socket.gaierror:
            raise Undeliverable("Its host name does not resolve.", retry=True) from None
        except (TimeoutError, httpx2.TimeoutException):
            raise Undeliverable("It did not answer in time.", retry=True) from None
        except httpx2.ConnectError as failure:
            raise Undeliverable(f"Could not connect: {failure}.", retry=True) from None
        except (OSError, httpx2.TransportError):
            raise Undeliverable("The connection broke before it answered.", retry=True) from None
        except httpx2.InvalidURL:
            raise Undeliverable("Its address is malformed.") from None

    def _addresses(self, url: str) -> list[str]:
        found = socket.getaddrinfo(urlsplit(url).hostname, None, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        if not self._allow_private and not all(map(_is_public, addresses)):
            raise Undeliverable(
                "It is a private or loopback address. The operator can allow those by starting Assay with"
                " ASSAY_ALLOW_PRIVATE_WEBHOOKS=true."
            )
        return addresses


def retry_after(value: str | None) -> int:
    """The seconds that a Retry-After header asks for."""
    if value and value.isascii() and value.isdigit() and len(value) < 10:
        return int(value)
    return 0


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if any(address in network for network in _HOLDING_IPV4):
        address = ipaddress.IPv4Address(int(address) % 2**32)
    return address.is_global and not address.is_multicast


async def _send(request: "httpx2.Request", address: str) -> None:
    """Connects to the very address that was checked, whatever its name resolves to by now.

    A bare transport follows no redirect, uses no proxy and, unlike a client, does not log the URL.
    """
    import httpx2

    pinned = httpx2.Request(
        "POST",
        request.url.copy_with(host=address),
        content=request.content,
        headers=request.headers,
        extensions={"sni_hostname": request.url.raw_host.decode(), "timeout": {"connect": _CONNECT_SECONDS}},
    )
    async with (
        await asyncio.to_thread(httpx2.AsyncHTTPTransport) as transport,
        aclosing(await transport.handle_async_request(pinned)) as response,
    ):
        if response.is_success:
            return
        status = response.status_code
        if 300 <= status < 400:
            raise Undeliverable(
                f"It answered {status}, and redirects are not followed. Give the final address."
            )
        # Only a bare error code, such as Slack's, is repeated: a page could echo the secret address.
        first = await anext(response.aiter_raw(), b"")
        code = f" ({first.decode()})" if len(first) < 60 and first.replace(b"_", b"").isalpha() else ""
        raise Undeliverable(
            f"It answered {status}{code}.",
            retry=status >= 500 or status in _WORTH_RETRYING,
            wait_seconds=retry_after(response.headers.get("Retry-After")),
        )
