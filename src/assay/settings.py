"""The server's settings. Each is read from the environment as `ASSAY_<NAME>`, and all have defaults."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


def _web_address(text: str) -> str:
    if not text.startswith(("http://", "https://")):
        raise ValueError("Start it with https:// or http://")
    return text


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ASSAY_", env_ignore_empty=True, use_attribute_docstrings=True
    )

    data: Path = Field(default_factory=lambda: Path.home() / ".assay")
    """The folder that holds everything Assay stores."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on."""
    public_url: Annotated[str, AfterValidator(_web_address)] | None = None
    """The address that people reach the server at, for links. The default is the one it listens on."""

    project_token: str | None = Field(None, min_length=1, max_length=200)
    """The first project's capture token. Read at first start only; generated if unset."""
    api_key: SecretStr | None = None
    """A key with every scope. Read at first start only; generated if unset."""
    secret_key: SecretStr | None = None
    """Encrypts stored secrets. The default is a generated file in the data folder."""

    database_url: SecretStr | None = None
    """PostgreSQL, in place of SQLite."""
    clickhouse_url: SecretStr | None = None
    """A ClickHouse server, in place of the embedded engine."""
    clickhouse_reader_url: SecretStr | None = None
    """The same server as a user who can only read, for HogQL."""
    workers: int | None = Field(None, ge=0, le=256)
    """Processes that parse and score. The default follows the cores, and 0 does that work in this process."""
    memory_mb: int | None = Field(None, ge=1024)
    """The budget of all processes together. The default is 4096, or 512 for each core if that is more."""
    clickhouse_memory_mb: int | None = Field(None, ge=512)
    """The embedded engine's memory cap, in place of its share of the budget."""
    max_backlog_mb: int = Field(2048, ge=1)
    """Capture answers 503 while this much is accepted and not yet stored."""
    max_lag_seconds: float = Field(600, gt=0)
    """/healthz answers 503 while work that could run has waited this long."""
    client_timeout_seconds: float = Field(30, gt=0)
    """A client that stalls for this long while it sends a request or reads a reply is disconnected."""
    log_format: Literal["json", "text"] | None = None
    """The default is text on a terminal, and JSON elsewhere."""

    smtp_url: SecretStr | None = None
    """The mail server for reports."""
    mail_from: str | None = None
    """The sender of reports."""
    allow_private_webhooks: bool = False
    """Let webhooks reach private and loopback addresses."""
    slack_api_url: str = "https://slack.com/api/"
    """Where Slack's Web API is, for GovSlack or a proxy."""

    sentiment_model: str | None = None
    """A hub model, a folder, or `vader`, in place of the default sentiment model."""

    @property
    def url(self) -> str:
        """Where links point."""
        return (self.public_url or self.local_url).rstrip("/")

    @property
    def local_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
