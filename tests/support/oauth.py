"""An identity provider on loopback, and the tokens that a broker must take or refuse."""

import base64
import hmac
import json
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from kbroker.config.oauth import JWKS_URL, LOGIN_HANDLER, TOKEN_URL, VALIDATOR_HANDLER
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.support.secured import jaas

ISSUER, AUDIENCE = "https://issuer.example", "kafka"
INVALID_TOKEN = b'{"status":"invalid_token"}'
WITH_OAUTH = {"listeners": "SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms": "OAUTHBEARER"}


@cache
def private_key(name):
    if name.startswith("ec"):
        return ec.generate_private_key(ec.SECP256R1())
    return rsa.generate_private_key(65537, 1024 if name == "short" else 2048)


def key_set(*names):
    def public(name):
        algorithm = jwt.get_algorithm_by_name("ES256" if name.startswith("ec") else "RS256")
        return algorithm.to_jwk(private_key(name).public_key(), as_dict=True) | {"kid": name}

    return json.dumps({"keys": list(map(public, names))}).encode()


class IdentityProvider(ThreadingHTTPServer):
    """A client's secret is `NAME-secret`. While `is_answering` is clear, requests hang."""

    def __init__(self, now_s=time.time, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.now_s, self.keys, self.status = now_s, key_set("rsa", "ec", "short"), 200
        self.key_requests, self.token_requests = 0, []
        self.is_answering = threading.Event()
        self.is_answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A broker may hang up on a slow or oversized answer."""

    def token(self, key="rsa", algorithm=None, header=None, ttl_s=3600, **changes):
        """A claim or header that is given as None is left out."""
        now_s = int(self.now_s())
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "ann", "iat": now_s, "exp": now_s + ttl_s}
        algorithm = algorithm or ("ES256" if key.startswith("ec") else "RS256")
        parts = {"alg": algorithm, "kid": key} | (header or {}), claims | changes
        signed = b".".join(
            _base64(json.dumps({k: v for k, v in part.items() if v is not None}).encode())
            for part in parts
        )
        return (signed + b"." + _base64(_signature(signed, private_key(key), algorithm))).decode()

    def broker_settings(self, listener="sasl_plaintext"):
        """Those of a Kafka broker in production."""
        prefix = f"listener.name.{listener}.oauthbearer."
        login = oauth_jaas(clientId="broker", clientSecret="broker-secret")
        return {
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "sasl.mechanism.inter.broker.protocol": "OAUTHBEARER",
            f"{prefix}sasl.server.callback.handler.class": VALIDATOR_HANDLER,
            f"{prefix}sasl.login.callback.handler.class": LOGIN_HANDLER,
            f"{prefix}sasl.jaas.config": login,
            JWKS_URL: f"{self.url}/keys",
            TOKEN_URL: f"{self.url}/token",
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.expected.audience": f"other,{AUDIENCE}",
            "connection.failed.authentication.delay.ms": 0,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.key_requests += 1
        self._answer(self.server.status, self.server.keys)

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.token_requests.append(form)
        client, _, secret = base64.b64decode(self.headers["Authorization"][6:]).partition(b":")
        if secret != client + b"-secret":
            return self._answer(401, b'{"error": "invalid_client", "got": "%b"}' % secret)
        reply = {"access_token": self.server.token(sub=client.decode()), "token_type": "Bearer"}
        return self._answer(self.server.status, json.dumps(reply).encode())

    def _answer(self, status, body):
        self.server.is_answering.wait(60)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """The broker's log is the one that tests read."""


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _signature(signed, key, algorithm):
    if algorithm == "HS256":  # With the public key as the secret.
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        return hmac.digest(key.public_key().public_bytes(*form), signed, "sha256")
    return jwt.get_algorithm_by_name(algorithm).sign(signed, key)


def good_tokens(provider):
    token, now_s = provider.token, int(provider.now_s())
    return {
        "RS256": token(),
        "PS512": token(algorithm="PS512"),
        "ES256": token("ec"),
        "no kid": token("ec", header={"kid": None}),
        "one of several audiences": token(aud=["web", AUDIENCE]),
        "nbf within the skew": token(nbf=now_s + 20),
        "iat ahead": token(iat=now_s + 600),
    }


def bad_tokens(provider):
    token, now_s = provider.token, int(provider.now_s())
    header, _, signature = token().split(".")
    return {
        "expired": token(ttl_s=-60, iat=now_s - 600),
        "exp before iat": token(iat=now_s + 7200),
        "exp before nbf": token(ttl_s=10, nbf=now_s + 20),
        "not valid yet": token(nbf=now_s + 600),
        "another issuer": token(iss="https://other.example"),
        "part of the issuer": token(iss=ISSUER[:-1]),
        "another audience": token(aud="web"),
        **{f"no {claim}": token(**{claim: None}) for claim in ("iss", "aud", "sub", "exp", "iat")},
        "blank sub": token(sub=" "),
        "numeric sub": token(sub=7),
        "textual exp": token(exp=str(now_s + 600)),
        "unknown key": token("ec2"),
        "another key's signature": token("ec2", header={"kid": "ec"}),
        "short key": token("short"),
        "changed claims": ".".join([header, token(sub="admin").split(".")[1], signature]),
        "unsecured": token(algorithm="none"),
        "HMAC": token(algorithm="HS256"),
        "unknown critical header": token(header={"crit": ["x"], "x": 1}),
        "not a JWT": "opaque",
    }


def oauth_jaas(**options):
    return jaas("oauthbearer.OAuthBearer", **options)


def java_login(token_url, user="ann", **options):
    return {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.login.callback.handler.class": LOGIN_HANDLER,
        TOKEN_URL: token_url,
        "sasl.jaas.config": oauth_jaas(
            **{"clientId": user, "clientSecret": f"{user}-secret", "scope": "orders"} | options
        ),
    }


def librdkafka_login(token_url, user="ann"):
    return {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanisms": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        TOKEN_URL: token_url,
        "sasl.oauthbearer.client.id": user,
        "sasl.oauthbearer.client.secret": f"{user}-secret",
        "sasl.oauthbearer.scope": "orders",
        "sasl.oauthbearer.extensions": "cluster=one,pool=two",
    }


def first_message(token, identity=""):
    return f"n,{identity},\x01auth=Bearer {token}\x01\x01".encode()


def present(wire, token):
    """Returns the reply to the first message."""
    assert not wire.call(SaslHandshakeRequest("OAUTHBEARER")).error_code
    return wire.call(SaslAuthenticateRequest(first_message(token)))


def is_served(wire):
    try:
        return bool(wire.call(MetadataRequest([])).brokers)
    except ConnectionError:
        return False
