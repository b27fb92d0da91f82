"""E-mail over SMTP, as HTML with a plain-text alternative."""

import asyncio
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from assay.reports.channels.channel import TIMEOUT_SECONDS, Undeliverable
from assay.reports.content import Content, Kind, Letter
from assay.reports.markup import lines_of
from assay.reports.outline import TextSpan, one_line, outline, period_of
from assay.reports.recipients import EmailRecipient
from assay.settings import Settings

if TYPE_CHECKING:
    import jinja2

_PORTS = {"smtp": 587, "smtps": 465}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_EXAMPLE = "such as smtp://user:password@mail.example.com:587"
_HEADINGS: dict[Kind, str] = {
    "report": "Evaluation report",
    "alert": "Alert",
    "recovery": "Resolved",
    "notice": "Notice",
    "test": "Test",
}


@dataclass(frozen=True)
class _Server:
    host: str
    port: int
    implicit_tls: bool
    username: str | None
    password: str | None = field(repr=False)


class Mail:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def check(self, project_id: int, recipient: EmailRecipient) -> None:
        self._sender(self._server())

    async def send(self, recipient: EmailRecipient, letter: Letter) -> None:
        import aiosmtplib

        server = self._server()
        message = await asyncio.to_thread(compose, letter, self._sender(server), recipient.value)
        # STARTTLS is used wherever it is offered. A password never crosses a network without it.
        needs_starttls = bool(server.username) and server.host not in _THIS_MACHINE
        try:
            await aiosmtplib.send(
                message,
                recipients=[recipient.value],
                hostname=server.host,
                port=server.port,
                username=server.username,
                password=server.password,
                use_tls=server.implicit_tls,
                start_tls=False if server.implicit_tls else needs_starttls or None,
                timeout=TIMEOUT_SECONDS,
            )
        except (aiosmtplib.SMTPException, OSError) as failure:
            raise _undeliverable(failure) from None

    def _server(self) -> _Server:
        if not self._settings.smtp_url:
            raise Undeliverable(f"No mail server is set. Start Assay with ASSAY_SMTP_URL, {_EXAMPLE}.")
        try:
            url = urlsplit(self._settings.smtp_url.get_secret_value())
            if url.hostname and url.path in ("", "/") and not (url.query or url.fragment):
                login = [part and unquote(part) for part in (url.username, url.password)]
                usual_port = _PORTS[url.scheme]
                return _Server(url.hostname, url.port or usual_port, url.scheme == "smtps", *login)
        except (ValueError, KeyError):
            pass
        raise Undeliverable(
            f"ASSAY_SMTP_URL must be an smtp:// or smtps:// address, {_EXAMPLE}, with any of / ? # in the"
            " password percent-encoded."
        )

    def _sender(self, server: _Server) -> str:
        login = server.username if "@" in (server.username or "") else None
        sender = self._settings.mail_from or f"Assay <{login or 'assay@localhost'}>"
        if "@" not in parseaddr(sender)[1]:
            raise Undeliverable("ASSAY_MAIL_FROM must be an address, such as Assay <assay@example.com>.")
        return sender


def compose(letter: Letter, sender: str, recipient: str) -> EmailMessage:
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    # The library decodes what looks like an encoded word, and one could hide a line break.
    message["Subject"] = one_line(letter.content.subject).replace("=?", "= ?")
    message["From"] = sender
    message["To"] = recipient
    message["Date"] = format_datetime(letter.created_at)
    message["Message-ID"] = f"<{letter.id}@{parseaddr(sender)[1].rpartition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(plain_text(letter.content), cte="quoted-printable")
    message.add_alternative(html(letter.type, letter.content), subtype="html", cte="quoted-printable")
    return message


def plain_text(content: Content) -> str:
    def spell(span: TextSpan) -> str:
        return f"{span.text} <{span.url}>" if span.url else span.text

    parts = ["\n".join([part.title.upper(), *lines_of(part, spell)]) for part in outline(content)]
    heading = f"{one_line(content.subject)}\n{period_of(content)}".strip()
    return "\n\n".join([heading, *parts, f"Open in Assay: {content.url}\n"])


def html(kind: Kind, content: Content) -> str:
    found = content.diagnosis
    tone = None
    if found and found.changed and not found.ended_at:  # a change that is over colours nothing
        tone = found.direction
    return _template().render(
        content=content,
        heading=_HEADINGS[kind],
        period=period_of(content),
        parts=outline(content),
        tone={"alert": "worse", "notice": "worse", "recovery": "better"}.get(kind, tone),
    )


@cache
def _template() -> "jinja2.Template":
    import jinja2

    source = files(__package__).joinpath("mail.html").read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)


def _undeliverable(failure: Exception) -> Undeliverable:
    import aiosmtplib

    if isinstance(failure, aiosmtplib.SMTPRecipientsRefused):
        failure = failure.recipients[0]
    if isinstance(failure, aiosmtplib.SMTPAuthenticationError):
        reason = f"The mail server refused the login ({failure.code}). Check ASSAY_SMTP_URL."
        return Undeliverable(reason, retry=failure.code < 500)
    if isinstance(failure, aiosmtplib.SMTPResponseException):
        reason = f"The mail server answered {failure.code} {one_line(failure.message, 200).rstrip('.')}."
        return Undeliverable(reason, retry=failure.code < 500)
    return Undeliverable(
        f"Could not use the mail server: {one_line(str(failure), 200).rstrip('.')}.", retry=True
    )
