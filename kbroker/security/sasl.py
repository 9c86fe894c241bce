"""The messages of SCRAM (RFC 5802), PLAIN (RFC 4616) and OAUTHBEARER (RFC 7628), for both ends.
It does no I/O."""

import hashlib
import hmac
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence

from kbroker.security.credentials import (
    MAX_ITERATIONS,
    MIN_ITERATIONS,
    ScramCredential,
    client_key,
    digest_of,
    salted,
)

MAX_TOKEN_BYTES = 16 * 1024
OAUTHBEARER_ACKNOWLEDGEMENT = b"\x01"

_NAME = rb"(?:[^\0,=]|=2C|=3D)+"
_NONCE = rb"[!-+\--~]+"
_BASE64 = rb"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_MORE = rb"(?:,[A-Za-z]+=[^,]*)*?"
_CLIENT_FIRST = re.compile(rb"([ny],(?:a=(%b))?,)(n=(%b),r=(%b)%b)" % (_NAME, _NAME, _NONCE, _MORE))
_SERVER_FIRST = re.compile(rb"r=(%b),s=(%b),i=([0-9]{1,9})%b" % (_NONCE, _BASE64, _MORE))
_CLIENT_FINAL = re.compile(rb"(c=(%b),r=(%b)%b),p=(%b)" % (_BASE64, _NONCE, _MORE, _BASE64))
_OAUTHBEARER = re.compile(rb"n,(?:a=(%b))?,\x01((?:[A-Za-z]+=[!-~ \t\r\n]+\x01)*)\x01" % _NAME)
_BEARER = re.compile(rb"(?:^|\x01)auth=(?i:bearer) +([\w.~+/-]+=*)\x01")
_WRONG = "the name or the password is wrong"


class LoginError(Exception):
    """Its message is safe to send to the peer."""

    challenge = b""  # If set, the client gets this first, and the failure when it has answered.

    def __init__(self, cause: str, *, is_retriable: bool = False) -> None:
        super().__init__(cause)
        self.is_retriable = is_retriable


class TokenError(LoginError):
    """A bearer token is refused. The challenge has Kafka's form, which omits the cause."""

    def __init__(self, cause: str, required_scope: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.challenge = b'{"status":"invalid_token"}'
        if required_scope:
            scope = ", ".join(required_scope).encode()
            self.challenge = b'{"status":"insufficient_scope", "scope":"[%b]"}' % scope


def oauthbearer_message(token: str, extensions: Mapping[str, str]) -> bytes:
    pairs = "".join(f"{name}={value}\x01" for name, value in extensions.items())
    return f"n,,\x01auth=Bearer {token}\x01{pairs}\x01".encode()


def parse_oauthbearer(message: bytes) -> tuple[str, str]:
    """Returns the identity that the client asks for, if any, and its token. Extensions
    (KIP-342) are ignored, because nothing signs them."""
    if len(message) > MAX_TOKEN_BYTES:
        raise LoginError(f"the OAUTHBEARER message has over {MAX_TOKEN_BYTES} bytes")
    match = _OAUTHBEARER.fullmatch(message)
    if not match or not (bearer := _BEARER.search(match[2])):
        raise LoginError("the OAUTHBEARER message is malformed")
    return _sasl_name(match[1] or b""), bearer[1].decode()


def plain_token(user: str, password: str) -> bytes:
    return f"\0{user}\0{password}".encode()


def parse_plain(token: bytes) -> tuple[str, bytes]:
    parts = token.split(b"\0") if len(token) <= MAX_TOKEN_BYTES else []
    if len(parts) != 3 or not all(parts[1:]):
        raise LoginError("the PLAIN message is malformed")
    _check_identity(parts[0], parts[1])
    return _text(parts[1]), parts[2]


def check_plain(credential: ScramCredential, password: bytes) -> None:
    if not credential.matches(password):
        raise LoginError(_WRONG)


class ScramServer:
    def __init__(self, credential_of: Callable[[str], ScramCredential]) -> None:
        self.user = ""  # As claimed, until `is_done`.
        self.is_done = False
        self._credential_of = credential_of

    def answer(self, token: bytes) -> bytes:
        return self._final(token) if self.user else self._first(token)

    def _first(self, token: bytes) -> bytes:
        self._header, identity, bare, name, nonce = _parts(_CLIENT_FIRST, token)
        _check_identity(identity, name)
        self.user = _sasl_name(name)
        self._credential = credential = self._credential_of(self.user)
        self._nonce = nonce + new_nonce()
        reply = b"r=%b,s=%b,i=%d" % (self._nonce, b64encode(credential.salt), credential.iterations)
        self._said = b"%b,%b," % (bare, reply)
        return reply

    def _final(self, token: bytes) -> bytes:
        signed, header, nonce, proof = _parts(_CLIENT_FINAL, token)
        # Before 2.6.1, librdkafka puts its own part in front once more.
        if b64decode(header) != self._header or not nonce.endswith(self._nonce):
            raise LoginError("the SCRAM message is of another exchange")
        credential, said = self._credential, self._said + signed
        digest = digest_of(credential.mechanism)
        key = _xor(b64decode(proof), hmac.digest(credential.stored_key, said, digest))
        if not hmac.compare_digest(hashlib.new(digest, key).digest(), credential.stored_key):
            raise LoginError(_WRONG)
        self.is_done = True
        return b"v=" + b64encode(hmac.digest(credential.server_key, said, digest))


class ScramClient:
    def __init__(self, mechanism: str, user: str, password: str) -> None:
        self._mechanism, self._password, self._nonce = mechanism, password.encode(), new_nonce()
        name = user.replace("=", "=3D").replace(",", "=2C").encode()
        self._bare = b"n=%b,r=%b" % (name, self._nonce)

    def first(self) -> bytes:
        return b"n,," + self._bare

    def final(self, challenge: bytes) -> bytes:
        nonce, salt, count = _parts(_SERVER_FIRST, challenge)
        if not nonce.startswith(self._nonce) or not MIN_ITERATIONS <= int(count) <= MAX_ITERATIONS:
            raise LoginError("the broker's SCRAM challenge is unsound")
        mechanism, signed = self._mechanism, b"c=biws,r=" + nonce
        secret = salted(mechanism, self._password, b64decode(salt), int(count))
        keys, digest = ScramCredential.from_salted(mechanism, 0, b"", secret), digest_of(mechanism)
        said = b",".join([self._bare, challenge, signed])
        self._expected = b"v=" + b64encode(hmac.digest(keys.server_key, said, digest))
        proof = _xor(client_key(mechanism, secret), hmac.digest(keys.stored_key, said, digest))
        return b"%b,p=%b" % (signed, b64encode(proof))

    def check(self, outcome: bytes) -> None:
        if not hmac.compare_digest(outcome.partition(b",")[0], self._expected):
            raise LoginError("the broker does not know this user's credential")


def _parts(pattern: re.Pattern[bytes], token: bytes) -> tuple[bytes, ...]:
    if len(token) > MAX_TOKEN_BYTES or not (match := pattern.fullmatch(token)):
        raise LoginError("the SCRAM message is malformed")
    return match.groups(b"")


def _check_identity(identity: bytes, name: bytes) -> None:
    if identity not in (b"", name):
        raise LoginError("a user may not act as another")


def _text(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeError:
        raise LoginError("the name is not UTF-8") from None


def _sasl_name(name: bytes) -> str:
    return _text(name).replace("=2C", ",").replace("=3D", "=")


def new_nonce() -> bytes:
    return os.urandom(18).hex().encode()


def _xor(one: bytes, other: bytes) -> bytes:
    if len(one) != len(other):
        raise LoginError(_WRONG)
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))
