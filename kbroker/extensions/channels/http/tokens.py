"""Tokens for browsers: JSON Web Tokens, signed with HS256."""

import hashlib
from typing import Any, NamedTuple

import jwt
from jwt.utils import base64url_decode

from kbroker.extensions.channels import events
from kbroker.extensions.http.errors import HttpError
from kbroker.views import exact_json

MAX_LIFETIME_S = 86_400
MAX_TOKEN_CHARS = 8192
MAX_INFO_BYTES = 1024
_ALGORITHM = "HS256"
_SHA256_BLOCK_BYTES = 64


class TokenClaims(NamedTuple):
    """The fields are the token's claims. A name that ends in `*` is a prefix."""

    exp: int
    sub: str = ""
    subscribe: tuple[str, ...] = ()
    publish: tuple[str, ...] = ()
    info: dict[str, Any] = {}  # noqa: RUF012
    # The user who asked the broker for it, and from where. Their ACLs still apply.
    issuer: str = ""
    issuer_host: str = ""


def parse_claims(payload: dict[str, Any]) -> TokenClaims:
    """Raises `ValueError`."""
    claims = TokenClaims(
        payload.get("exp", 0), **{n: payload[n] for n in TokenClaims._fields[1:] if n in payload}
    )
    if type(claims.exp) not in (int, float) or not 0 < claims.exp < 2**53:
        raise ValueError("exp must be a time in seconds")
    for names in claims.subscribe, claims.publish:
        if not (isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)):
            raise ValueError("subscribe and publish must be lists of names")
    if not all(isinstance(each, str) for each in (claims.sub, claims.issuer, claims.issuer_host)):
        raise ValueError("a user must be a string")
    events.label(claims.sub)
    events.parse(info := exact_json.dumps(claims.info), events.MAX_DEPTH // 2)
    if not isinstance(claims.info, dict) or len(info) > MAX_INFO_BYTES:
        raise ValueError(f"info must be an object of up to {MAX_INFO_BYTES} bytes")
    return claims


def sign(claims: TokenClaims, secret: str) -> str:
    token = jwt.encode(
        claims._asdict(), _key(secret), _ALGORITHM, json_encoder=exact_json.ExactEncoder
    )
    if len(token) > MAX_TOKEN_CHARS:
        raise HttpError(400, "the token would be too long; name channels by a prefix, as in room:*")
    return token


def is_channel_token(token: str) -> bool:
    """An identity provider's token never has this algorithm."""
    try:
        return jwt.get_unverified_header(token[:MAX_TOKEN_CHARS]).get("alg") == _ALGORITHM
    except (jwt.InvalidTokenError, ValueError, RecursionError):
        return False


def verify(token: str, secret: str, audience: str, now_ms: int) -> TokenClaims:
    if not secret:
        raise HttpError(401, "this broker takes no tokens; set channels.token.secret")
    if len(token) > MAX_TOKEN_CHARS or not token.isascii():
        raise HttpError(401, "that is not a token")
    payload = _decode(token, secret, audience)
    try:
        if payload.get("info"):  # PyJWT has rounded its decimals.
            payload["info"] = exact_json.loads(base64url_decode(token.split(".")[1]))["info"]
        claims = parse_claims(payload)
        if type(not_before := payload.get("nbf", 0)) not in (int, float) or not not_before < 2**53:
            raise ValueError("nbf must be a time in seconds")
    except (ValueError, RecursionError) as error:
        raise HttpError(401, f"the token is malformed: {error}") from None
    if claims.exp * 1000 <= now_ms:
        raise HttpError(401, "the token has expired")
    if not_before * 1000 > now_ms:
        raise HttpError(401, "the token is not valid yet")
    if claims.exp - now_ms / 1000 > 2 * MAX_LIFETIME_S:  # Twice, for clocks that differ.
        raise HttpError(401, f"a token may last {MAX_LIFETIME_S} s; exp is in seconds")
    return claims


def _decode(token: str, secret: str, audience: str) -> dict[str, Any]:
    """PyJWT checks the signature, `crit` and `aud`. It would check the times by the system's clock
    and not by the broker's, and `iat` and `jti` limit nothing."""
    try:
        return jwt.decode(
            token,
            _key(secret),
            [_ALGORITHM],
            {"verify_exp": False, "verify_nbf": False, "verify_iat": False, "verify_jti": False},
            audience=audience or None,
        )
    except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
        message = f"the token is not signed with channels.token.secret and {_ALGORITHM}"
    except jwt.InvalidAudienceError:
        message = "the token's aud does not name this broker's channels.token.audience"
    except jwt.MissingRequiredClaimError:  # A token without `aud` is for any audience.
        return _decode(token, secret, "")
    except (jwt.InvalidTokenError, RecursionError) as error:
        message = f"the token is malformed: {error}"
    raise HttpError(401, message)


def _key(secret: str) -> bytes:
    """PyJWT refuses a secret that looks like a PEM or SSH key. HMAC begins by hashing a secret of
    that length, so its hash gives the same signatures."""
    key = secret.encode()
    return hashlib.sha256(key).digest() if len(key) > _SHA256_BLOCK_BYTES else key
