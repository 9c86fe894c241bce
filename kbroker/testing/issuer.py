"""The test kit's identity provider. It gives any client a token in its own name."""

import base64
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from kbroker.config.broker import BrokerConfig
from kbroker.config.oauth import JWKS_URL, OAUTHBEARER, TOKEN_URL
from kbroker.config.security import ListenerSettings, listener_values
from kbroker.security.authorizer import OWN_USER
from kbroker.security.oauth.settings import TokenSource, asks_for_unsecured_tokens

_TTL_S = 3600
_ALGORITHM = "ES256"  # An RSA key would take a tenth of a second to make.
_KEY_ID = "kbroker-testing"
_AUDIENCE = "kbroker"


class TokenIssuer:
    def __init__(self, now_ms: Callable[[], int]) -> None:
        self.is_trusted = False  # By any listener.
        self._now_ms = now_ms
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._issuer = ""
        self._audiences: dict[str, None] = {}
        self._subject_claims = {"sub": None}
        application = web.Application()
        application.router.add_post("/token", self._grant)
        application.router.add_get("/keys", self._keys)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)

    async def start(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.token_url = f"{self._url}/token"

    async def stop(self) -> None:
        await self._runner.cleanup()

    def settings_for(self, config: BrokerConfig) -> dict[str, str]:
        """What a broker needs to trust this issuer, on each listener that has no keys of its own.
        From then on, tokens have the claims that those listeners expect."""
        added = {}
        for listener in config.listeners:
            values = listener_values(config.given, listener.name, OAUTHBEARER)
            settings = ListenerSettings(values)
            is_enabled = listener.uses_sasl and OAUTHBEARER in map(str.upper, settings.mechanisms)
            if not is_enabled or settings.jwks_url or asks_for_unsecured_tokens(settings):
                continue
            own = self._serve_listener(settings)
            if listener.name == config.peer_listener:
                own[TOKEN_URL] = settings.token_url or self.token_url
                if not (settings.token_url or TokenSource.of(values).client_id):
                    credentials = "sasl.oauthbearer.client.credentials.client"
                    own |= {f"{credentials}.id": OWN_USER, f"{credentials}.secret": "unchecked"}
                    added["super.users"] = ";".join([*config.super_users, f"User:{OWN_USER}"])
            prefix = f"listener.name.{listener.name.lower()}.oauthbearer."
            added |= {prefix + name: value for name, value in own.items()}
        return added

    def _serve_listener(self, settings: ListenerSettings) -> dict[str, str]:
        self.is_trusted = True
        self._issuer = self._issuer or settings.expected_issuer or self._url
        audiences = settings.expected_audiences or (_AUDIENCE,)
        self._audiences[audiences[0]] = self._subject_claims[settings.subject_claim] = None
        return {
            JWKS_URL: f"{self._url}/keys",
            "sasl.oauthbearer.expected.issuer": settings.expected_issuer or self._issuer,
            "sasl.oauthbearer.expected.audience": ",".join(audiences),
        }

    def token(self, user: str, ttl_s: float, scope: str = "") -> str:
        now_s = self._now_ms() / 1000
        claims: dict[str, Any] = {
            "iss": self._issuer,
            "aud": list(self._audiences),
            "iat": int(now_s),
            "exp": round(now_s + ttl_s) if ttl_s > 0 else int(now_s + ttl_s),
            **({"scope": scope} if scope else {}),
            **dict.fromkeys(self._subject_claims, user),
        }
        return jwt.encode(claims, self._key, _ALGORITHM, {"kid": _KEY_ID})

    async def _keys(self, _: web.Request) -> web.Response:
        key = ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return web.json_response({"keys": [key | {"kid": _KEY_ID, "alg": _ALGORITHM}]})

    async def _grant(self, request: web.Request) -> web.Response:
        form = await request.post()
        if form.get("grant_type") != "client_credentials":
            return web.json_response({"error": "unsupported_grant_type"}, status=400)
        if not (client := _basic_user(request) or str(form.get("client_id", ""))):
            return web.json_response({"error": "invalid_client"}, status=401)
        token = self.token(client, _TTL_S, str(form.get("scope", "")))
        return web.json_response(
            {"access_token": token, "token_type": "Bearer", "expires_in": _TTL_S}
        )


def _basic_user(request: web.Request) -> str:
    encoded = request.headers.get("Authorization", "").partition(" ")[2]
    try:
        return unquote(base64.b64decode(encoded).decode().partition(":")[0])
    except ValueError:
        return ""
