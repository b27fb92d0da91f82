"""A real SMTP server on loopback."""

import email
import email.policy
import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.servers import free_port


class MailServer:
    def __init__(self, *, login=None, tls=None, implicit_tls=False):
        """`login` is the user and password that it demands, and `tls` a server's SSLContext."""
        self.received = []
        self.refusals = {}
        """By address, the replies to its next attempts, such as "451 Try later"."""
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        options = (
            {"ssl_context": tls} if implicit_tls else {"tls_context": tls, "require_starttls": bool(tls)}
        )
        if login:
            options["authenticator"] = lambda *call: AuthResult(
                success=(call[-1].login.decode(), call[-1].password.decode()) == login, handled=False
            )
            options |= {"auth_required": not implicit_tls, "auth_require_tls": not implicit_tls}
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def to(self, address):
        return [message for recipients, message in self.received if address in recipients]

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if self.refusals.get(address):
            return self.refusals[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.received.append((envelope.rcpt_tos, message))
        return "250 OK"


def body(message, subtype="plain"):
    return message.get_body((subtype,)).get_content()


def self_signed(path, name=None):
    """A server's SSLContext for `name`, or 127.0.0.1. Clients trust it with `path` as SSL_CERT_FILE."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string("CN=Assay test")
    host = x509.DNSName(name) if name else x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([host]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context
