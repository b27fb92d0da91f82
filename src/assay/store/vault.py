"""Encrypts the secrets that Assay must be able to read again."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken

from assay.errors import InvalidInput


class Vault:
    def __init__(self, secret_key: str) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret_key.encode()).digest()))

    def seal(self, secret: str) -> str:
        return self._fernet.encrypt(secret.encode()).decode()

    def open(self, sealed: str, max_age_seconds: int | None = None) -> str:
        try:
            return self._fernet.decrypt(sealed.encode(), ttl=max_age_seconds).decode()
        except InvalidToken:
            raise InvalidInput(
                "A stored secret cannot be read. Restore the earlier ASSAY_SECRET_KEY, or enter it again.",
                code="secret_unreadable",
            ) from None

    def opens(self, sealed: str) -> bool:
        try:
            self.open(sealed)
        except InvalidInput:
            return False
        return True
