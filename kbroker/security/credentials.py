"""SCRAM credentials (RFC 5802), which can verify a password but cannot replace it."""

import hashlib
import hmac
import os
from base64 import b64decode, b64encode
from typing import NamedTuple, Self

MIN_ITERATIONS, MAX_ITERATIONS = 4096, 16_384  # As in Kafka.
SALT_BYTES = 24
SCRAM_CODES = {"SCRAM-SHA-256": 1, "SCRAM-SHA-512": 2}
SCRAM_NAMES = {code: name for name, code in SCRAM_CODES.items()}


def digest_of(mechanism: str) -> str:
    return f"sha{mechanism[-3:]}"


def salted(mechanism: str, password: bytes, salt: bytes, iterations: int) -> bytes:
    """Derives the salted password. That takes milliseconds, without the GIL."""
    return hashlib.pbkdf2_hmac(digest_of(mechanism), password, salt, iterations)


def client_key(mechanism: str, salted_password: bytes) -> bytes:
    return hmac.digest(salted_password, b"Client Key", digest_of(mechanism))


class ScramCredential(NamedTuple):
    mechanism: str
    iterations: int
    salt: bytes
    stored_key: bytes
    server_key: bytes

    @classmethod
    def from_salted(cls, mechanism: str, iterations: int, salt: bytes, password: bytes) -> Self:
        digest = digest_of(mechanism)
        stored_key = hashlib.new(digest, client_key(mechanism, password)).digest()
        return cls(
            mechanism, iterations, salt, stored_key, hmac.digest(password, b"Server Key", digest)
        )

    @classmethod
    def from_password(cls, mechanism: str, password: bytes) -> Self:
        salt = os.urandom(SALT_BYTES)
        return cls.from_salted(
            mechanism, MIN_ITERATIONS, salt, salted(mechanism, password, salt, MIN_ITERATIONS)
        )

    @classmethod
    def parse(cls, mechanism: str, text: str) -> Self:
        iterations, salt, stored_key, server_key = text.split(":")
        return cls(mechanism, int(iterations), *map(b64decode, (salt, stored_key, server_key)))

    def as_text(self) -> str:
        return ":".join([str(self.iterations), *(b64encode(each).decode() for each in self[2:])])

    def matches(self, password: bytes) -> bool:
        attempt = salted(self.mechanism, password, self.salt, self.iterations)
        return hmac.compare_digest(self.from_salted(*self[:3], attempt).stored_key, self.stored_key)

    def __repr__(self) -> str:
        return f"<{self.mechanism} credential>"


def decoy(mechanism: str, user: str, secret: str) -> ScramCredential:
    """Stands for an unknown user, so that a failed login does not tell whether a name exists."""
    salt = hmac.digest(secret.encode(), f"{mechanism} {user}".encode(), "sha256")[:SALT_BYTES]
    return ScramCredential.from_salted(mechanism, MIN_ITERATIONS, salt, os.urandom(64))
