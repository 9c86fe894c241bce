"""Decides whose a token is, and until when. No error message repeats any part of the token."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jwt
from jwt.types import Options

from kbroker.config.oauth import JWKS_URL
from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError
from kbroker.security.jaas import jaas_options
from kbroker.security.mechanisms import Login, TokenValidator
from kbroker.security.oauth.key_set import ALGORITHMS, KeySet
from kbroker.security.oauth.settings import asks_for_unsecured_tokens, check_for_signed_tokens
from kbroker.security.sasl import MAX_TOKEN_BYTES, TokenError
from kbroker.system.clock import Clock
from kbroker.system.scheduler import Scheduler

logger = logging.getLogger(__name__)

_MAX_KEYS_TRIED = 4  # Several fit a token that names no key.
_MAX_TIME_S = 2**53
_CAUSES: dict[type[Exception], str] = {
    jwt.InvalidIssuerError: "the token's iss is not sasl.oauthbearer.expected.issuer",
    jwt.InvalidAudienceError: "the token's aud is not in sasl.oauthbearer.expected.audience",
}


def new_validator(settings: ListenerSettings, clock: Clock) -> TokenValidator:
    """Raises `ConfigError`."""
    if not asks_for_unsecured_tokens(settings):
        return SignedTokenValidator(settings, clock)
    if settings.jwks_url:
        raise ConfigError(f"the unsecured validator would ignore {JWKS_URL}; remove one of them")
    return UnsecuredTokenValidator(jaas_options(settings.jaas), clock)


class SignedTokenValidator:
    """Decides like Kafka's BrokerJwtValidator (KIP-768)."""

    checks_signatures = True

    def __init__(self, settings: ListenerSettings, clock: Clock) -> None:
        check_for_signed_tokens(settings)
        self._settings, self._clock, self._keys = settings, clock, KeySet(settings)
        self._audiences = [each for each in settings.expected_audiences if each]

    def start(self, scheduler: Scheduler) -> None:
        self._keys.start(scheduler)

    async def validate(self, token: str) -> Login:
        header = _header(token)
        if header.get("alg") not in ALGORITHMS:
            raise TokenError(f"the token's alg is not one of {', '.join(ALGORITHMS)}")
        if not (keys := await self._keys.keys_for(header.get("kid"), header["alg"])):
            raise TokenError("the broker has no key for the token's kid and alg")
        claims = self._verified_claims(token, keys)
        _time_ms(claims, "iat")  # Kafka requires it, and lets it lie in the future.
        skew_ms = self._settings.clock_skew_s * 1000
        return _login(claims, self._settings.subject_claim, self._clock.now_ms(), skew_ms)

    def _verified_claims(self, token: str, keys: list[jwt.PyJWK]) -> dict[str, Any]:
        # PyJWT would check the times by the system's clock, and not by the broker's.
        options: Options = {
            "verify_exp": False,
            "verify_nbf": False,
            "verify_iat": False,
            "verify_sub": False,
            "verify_aud": bool(self._audiences),
        }
        with _refusing():
            for key in keys[:_MAX_KEYS_TRIED]:
                try:
                    return jwt.decode(
                        token,
                        key,
                        ALGORITHMS,
                        options,
                        audience=self._audiences,
                        issuer=self._settings.expected_issuer or None,
                    )
                except jwt.InvalidSignatureError:
                    continue
        raise TokenError("the token's signature is wrong")


class UnsecuredTokenValidator:
    """Takes Kafka's unsigned tokens (KIP-255), with which anyone can log in as any user."""

    checks_signatures = False

    def __init__(self, options: dict[str, str], clock: Clock) -> None:
        self._clock = clock
        self._subject_claim = options.get("unsecuredValidatorPrincipalClaimName") or "sub"
        self._scope_claim = options.get("unsecuredValidatorScopeClaimName") or "scope"
        self._required_scope = options.get("unsecuredValidatorRequiredScope", "").split()
        skew = options.get("unsecuredValidatorAllowableClockSkewMs") or "0"
        if not re.fullmatch("[0-9]{1,10}", skew):
            raise ConfigError("unsecuredValidatorAllowableClockSkewMs must be a whole number")
        self._skew_ms = int(skew)

    def start(self, scheduler: Scheduler) -> None:
        logger.warning("unsecured tokens let anyone log in as any user; see docs/oauth.md")

    async def validate(self, token: str) -> Login:
        if _header(token).get("alg") != "none" or not token.endswith("."):
            raise TokenError("this listener takes only unsecured tokens")
        with _refusing():
            claims = jwt.decode(token, options={"verify_signature": False})
        now_ms = self._clock.now_ms()
        if "iat" in claims and _time_ms(claims, "iat") > now_ms + self._skew_ms:
            raise TokenError("the token is not valid yet")
        login = _login(claims, self._subject_claim, now_ms, self._skew_ms)
        scope = claims.get(self._scope_claim)
        granted = scope if isinstance(scope, list) else [scope]
        if not all(each in granted for each in self._required_scope):
            raise TokenError("the token lacks the required scope", self._required_scope)
        return login


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except jwt.MissingRequiredClaimError as error:
        raise TokenError(f"the token has no {error.claim}") from None
    except (jwt.PyJWTError, ValueError, TypeError, RecursionError) as error:
        raise TokenError(_CAUSES.get(type(error), "the token is malformed")) from None


def _header(token: str) -> dict[str, Any]:
    if len(token) > MAX_TOKEN_BYTES:
        raise TokenError(f"the token has over {MAX_TOKEN_BYTES} bytes")
    with _refusing():
        return jwt.get_unverified_header(token)


def _login(claims: dict[str, Any], subject_claim: str, now_ms: int, skew_ms: int) -> Login:
    expires_ms = _time_ms(claims, "exp")
    if expires_ms <= now_ms - skew_ms:
        raise TokenError("the token has expired")
    if "nbf" in claims and _time_ms(claims, "nbf") > now_ms + skew_ms:
        raise TokenError("the token is not valid yet")
    if any(name in claims and _time_ms(claims, name) > expires_ms for name in ("iat", "nbf")):
        raise TokenError("the token expires before it begins")
    user = claims.get(subject_claim)
    if not (isinstance(user, str) and user.strip() and user.isprintable()):
        raise TokenError(f"the token's {subject_claim} is not a user's name")
    return Login(user, expires_ms)


def _time_ms(claims: dict[str, Any], name: str) -> int:
    seconds: Any = claims.get(name)
    if type(seconds) not in (int, float) or not 0 <= seconds < _MAX_TIME_S:
        raise TokenError(f"the token's {name} is not a time")
    return int(seconds * 1000)
