"""Where messages go, as users write it and as they are shown it."""

import re
import secrets
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, AliasChoices, Field, StringConstraints, field_validator, model_validator

from assay.model import Model

MASK = "********"
_MOST_ADDRESSES = 50
_ADDRESS = re.compile(
    r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[a-z\d-]+(\.[a-z\d-]+)*", re.A | re.I
)


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            if url.isprintable() and " " not in url:
                return url
    except ValueError:
        pass
    raise ValueError("Give a whole address, such as https://example.com/hook")


def _masked(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{MASK}"


Url = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000), AfterValidator(_web_address)]


class _Recipient(Model):
    id: str = Field(default_factory=lambda: secrets.token_hex(4), pattern=r"^[\w-]{1,40}$")
    """Set by Assay. Send it back with the masked values to keep the secrets that are saved."""

    @property
    @abstractmethod
    def label(self) -> str:
        """Names the recipient in statuses and errors. It holds no secret."""

    def masked(self) -> Self:
        return self

    def parts(self) -> Sequence[Self]:
        """The parts that are delivered to, and retried, each on its own."""
        return [self]

    @property
    def destination(self) -> str:
        """Equal for two recipients that reach the same people."""
        return self.model_dump_json(exclude={"id", "secret"})


class EmailRecipient(_Recipient):
    type: Literal["email"]
    value: str = Field(max_length=10_000)
    """One address, or several with commas between them."""

    @field_validator("value")
    @classmethod
    def _addresses(cls, value: str) -> str:
        addresses = _split(value)
        for address in addresses or [value]:
            if len(address) > 254 or not _ADDRESS.fullmatch(address):
                raise ValueError(f"{address[:60]!r} is not an e-mail address. Write it as ada@example.com")
        if len(addresses) > _MOST_ADDRESSES:
            raise ValueError(f"Give at most {_MOST_ADDRESSES} addresses, or use a mailing list")
        return value.strip()

    @property
    def label(self) -> str:
        return self.value

    def parts(self) -> Sequence[Self]:
        return [self.model_copy(update={"value": address}) for address in _split(self.value)]

    @property
    def destination(self) -> str:
        return self.value.casefold()


def _split(addresses: str) -> list[str]:
    return [address.strip() for address in re.split("[,;]", addresses) if address.strip()]


class SlackRecipient(_Recipient):
    """Either `integration_id` and `channel`, or `webhook_url`."""

    type: Literal["slack"]
    integration_id: int | None = Field(None, ge=1, lt=2**31)
    """A Slack integration of this project."""
    channel: str | None = Field(None, pattern=r"^[^\s|]+(\|.*)?$", max_length=200)
    """A channel's id or #name. The bot must be a member."""
    webhook_url: Url | None = Field(None, validation_alias=AliasChoices("webhook_url", "url"))
    """An incoming webhook."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        by_bot = [self.integration_id, self.channel]
        if any(by_bot) if self.webhook_url else not all(by_bot):
            raise ValueError("Give either `integration_id` and `channel`, or `webhook_url`")
        return self

    @property
    def label(self) -> str:
        return _masked(self.webhook_url) if self.webhook_url else str(self.channel).rpartition("|")[2]

    def masked(self) -> Self:
        return self.model_copy(update={"webhook_url": self.webhook_url and _masked(self.webhook_url)})


class WebhookRecipient(_Recipient):
    type: Literal["webhook"]
    url: Url = Field(validation_alias=AliasChoices("url", "value"))
    secret: str | None = Field(None, min_length=1, max_length=500)
    """Signs each request. Without one, Assay makes one and shows it once, in the reply."""

    @property
    def label(self) -> str:
        return _masked(self.url)

    def masked(self) -> Self:
        return self.model_copy(update={"url": _masked(self.url), "secret": MASK})


Recipient = Annotated[EmailRecipient | SlackRecipient | WebhookRecipient, Field(discriminator="type")]
