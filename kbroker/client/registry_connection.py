"""HTTP requests to a schema registry, with its credentials, a deadline and a bound on replies."""

import base64
import http.client
import json
import re
import socket
import ssl
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlencode, urljoin, urlsplit

from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError, KbrokerError
from kbroker.security.certificates import Certificates
from kbroker.security.jaas import jaas_options

TIMEOUT_S = 10.0
MAX_REPLY_BYTES = 32 * 1024 * 1024
_MAX_REDIRECTS = 3
_MAX_MESSAGE_CHARS = 4000
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_PREFIX = "schema.registry."
# The credentials reach to the last @, since people paste secrets that have a / or a # in them.
_URL = re.compile(r"(?:(https?)://(?:(.*)@)?)?((?:(?![@?#])[!-~])+)", re.IGNORECASE | re.DOTALL)
_LIBRDKAFKA_NAMES = {
    "ssl.ca.location": "ssl.truststore.location",
    "ssl.certificate.location": "ssl.keystore.location",
}
_BEARER_HEADERS = {
    "bearer.auth.logical.cluster": "target-sr-cluster",
    "bearer.auth.identity.pool.id": "Confluent-Identity-Pool-Id",
}


class RegistryClientError(KbrokerError):
    """The registry refused a request. `status` is HTTP's and `code` is Confluent's `error_code`.
    Both are 0 if there was no such answer."""

    def __init__(self, message: str, status: int = 0, code: int = 0) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class _Node(NamedTuple):
    url: str  # Without credentials, so that messages may show it.
    headers: dict[str, str]


class RegistryConnection:
    """It holds no socket and no TLS context between requests, so it can be pickled."""

    def __init__(self, urls: str, settings: Mapping[str, str], timeout_s: float = TIMEOUT_S):
        """`urls` may list several nodes of one registry. `settings` are client properties."""
        values = {name: value.strip() for name, value in settings.items()}
        own = {n.removeprefix(_PREFIX): v for n, v in values.items() if n.startswith(_PREFIX)}
        listed = re.split(r",\s*(?=https?://)", urls.strip())
        self._nodes = [_node(each, values | own) for each in listed]
        self._has_own_tls = any(name.startswith("ssl.") for name in own)
        self._tls = {
            _LIBRDKAFKA_NAMES.get(name, name): value
            for name, value in (own if self._has_own_tls else values).items()
            if name.startswith("ssl.")
        }
        self._timeout_s = timeout_s
        self.url = ",".join(each.url for each in self._nodes)

    def request(self, method: str, path: str, body: object = None, **query: object) -> Any:
        """Returns the reply's JSON. Parameters that are None are left out."""
        given = {name: value for name, value in query.items() if value is not None}
        target = f"{path}?{urlencode(given)}" if given else path
        data = None if body is None else json.dumps(body).encode()
        causes = []
        for node in list(self._nodes):
            try:
                return _content(node.url, *self._follow(node, method, node.url + target, data))
            except (OSError, http.client.HTTPException, UnicodeError) as error:
                causes.append(f"{node.url} ({_cause(error)})")
                self._nodes = [*(each for each in self._nodes if each is not node), node]
        raise RegistryClientError(f"cannot reach the schema registry at {' or '.join(causes)}")

    def _follow(self, node: _Node, method: str, url: str, data: bytes | None) -> tuple[int, bytes]:
        for _ in range(_MAX_REDIRECTS + 1):
            status, location, content = self._exchange(method, url, data, node.headers)
            if not (300 <= status < 400 and location):
                return status, content
            try:
                url = urljoin(url, location)
                scheme, place = urlsplit(url)[:2]
            except ValueError:
                break
            if (scheme, place) != urlsplit(node.url)[:2]:
                raise RegistryClientError(
                    f"the schema registry at {node.url} redirects to "
                    f"{scheme}://{place.rpartition('@')[2][:200]}; give that URL if you trust it"
                )
        raise RegistryClientError(f"the redirects of the schema registry at {node.url} do not end")

    def _exchange(
        self, method: str, url: str, data: bytes | None, headers: dict[str, str]
    ) -> tuple[int, str | None, bytes]:
        parts, timeout_s = urlsplit(url), self._timeout_s
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=timeout_s, context=self._context())
            if parts.scheme == "https"
            else http.client.HTTPConnection(parts.netloc, timeout=timeout_s)
        )
        is_late = threading.Event()
        # A socket's timeout alone would let a reply trickle in for ever.
        timer = None
        try:
            connection.connect()
            timer = threading.Timer(timeout_s, _interrupt, [connection.sock, is_late])
            timer.daemon = True
            timer.start()
            target = parts._replace(scheme="", netloc="").geturl()
            connection.request(method, target, data, headers)
            with connection.getresponse() as reply:
                content = reply.read(MAX_REPLY_BYTES + 1)
                if len(content) > MAX_REPLY_BYTES:
                    raise OSError(f"its reply is over {MAX_REPLY_BYTES >> 20} MiB")
                return reply.status, reply.getheader("Location"), content
        finally:
            if timer:
                timer.cancel()
            connection.close()
            if is_late.is_set():
                raise TimeoutError

    def _context(self) -> ssl.SSLContext:
        values = dict(self._tls)
        if values.get("ssl.endpoint.identification.algorithm") == "none":
            values["ssl.endpoint.identification.algorithm"] = ""
        key_file = values.get("ssl.key.location", "")
        context = Certificates(
            ListenerSettings(values), is_server=False, key_file=key_file
        ).context()
        if self._tls and not self._has_own_tls:  # Kafka's authority need not be the registry's.
            context.load_default_certs()
        return context


def _interrupt(connected: socket.socket, is_late: threading.Event) -> None:
    is_late.set()
    with suppress(OSError):
        socket.socket.shutdown(connected, socket.SHUT_RDWR)  # A TLS socket's own drops its state.


def _node(url: str, values: Mapping[str, str]) -> _Node:
    """No error repeats the URL, which may hold a password."""
    match = _URL.fullmatch(url)
    with suppress(ValueError):
        if match:
            shown = f"{(match[1] or 'http').lower()}://{match[3].rstrip('/')}"
            parts = urlsplit(shown)
            if parts.hostname and parts.port != 0 and "://" not in match[3]:
                headers = {"Accept": f"{_MEDIA_TYPE}, application/json"}
                headers["Content-Type"] = _MEDIA_TYPE
                return _Node(shown, headers | _login_headers(unquote(match[2] or ""), values))
    raise ConfigError(
        "the schema registry's URL must be http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH]"
    )


def _login_headers(in_url: str, values: Mapping[str, str]) -> dict[str, str]:
    if user_info := in_url or _user_info(values):
        pair = user_info if ":" in user_info else f"{user_info}:"
        encoded = base64.b64encode(pair.encode(errors="surrogateescape"))
        return {"Authorization": f"Basic {encoded.decode()}"}
    if values.get("bearer.auth.credentials.source", "STATIC_TOKEN") != "STATIC_TOKEN":
        raise ConfigError("bearer.auth.credentials.source must be STATIC_TOKEN")
    if not (token := values.get("bearer.auth.token")):
        return {}
    headers = {header: values[name] for name, header in _BEARER_HEADERS.items() if name in values}
    headers["Authorization"] = f"Bearer {token}"
    if not all(each.isascii() and each.isprintable() for each in headers.values()):
        raise ConfigError("the bearer.auth settings must be printable ASCII")
    return headers


def _user_info(values: Mapping[str, str]) -> str:
    if values.get("basic.auth.credentials.source") != "SASL_INHERIT":
        return values.get("basic.auth.user.info", "")
    options = jaas_options(values.get("sasl.jaas.config", ""))
    user, password = (values.get(f"sasl.{n}") or options.get(n) for n in ("username", "password"))
    if not (user and password):
        raise ConfigError("SASL_INHERIT needs a username and a password in sasl.jaas.config")
    return f"{user}:{password}"


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{error.verify_message}; check {_PREFIX}ssl.truststore.location"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed with {error.reason}"
    if isinstance(error, ConnectionResetError):
        return "it closed the connection; does it need https?"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return "its name is not valid" if isinstance(error, UnicodeError) else "its answer is not HTTP"


def _content(url: str, status: int, data: bytes) -> Any:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        content = None
    if 200 <= status < 300 and content is not None:
        return content
    fields = content if isinstance(content, dict) else {}
    code, message = fields.get("error_code"), fields.get("message")
    if status == 401:
        raise RegistryClientError(
            f"the schema registry at {url} refused the login; give USER:PASSWORD@ in its URL, or "
            "basic.auth.user.info or bearer.auth.token in the client properties",
            status,
        )
    if not (isinstance(code, int) and isinstance(message, str)) or code == 404:
        raise RegistryClientError(
            f"{url} answered with status {status}, and not as a schema registry; check the URL",
            status,
        )
    said = message[:_MAX_MESSAGE_CHARS].rstrip(".")
    raise RegistryClientError(f"the schema registry says: {said} (error {code})", status, code)
