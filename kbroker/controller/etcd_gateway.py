"""A client of etcd's v3 JSON gateway, which fails over between etcd's members."""

import asyncio
import http.client
import json
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import EtcdEndpoint
from kbroker.controller.etcd_diagnosis import (
    EtcdReplyError,
    GatewayCutOffError,
    explain_failures,
    explain_rejection,
)
from kbroker.controller.store import StoreUnavailableError
from kbroker.errors import StartupError
from kbroker.system.threads import Threads

ATTEMPT_S = 1.5
RETRY_FOR_S = 5.0
_ROUND_PAUSE_S = 0.1
_WATCH_SILENCE_S = 5.0  # A dead stream looks like a quiet one, so a quiet one is reopened.
_MAX_REPLY_BYTES = 64 * 1024 * 1024
# With Hasleader, a member without a leader rejects calls and ends watches instead of hanging.
_HEADERS = {"Content-Type": "application/json", "Grpc-Metadata-Hasleader": "true"}
# gRPC's codes that another member would give too, such as for a full database.
_FINAL_CODES = (3, 5, 7, 8, 9, 11, 16)
_UNAVAILABLE = 14
_FAILURES = OSError, http.client.HTTPException, ValueError

Json = dict[str, Any]


class EtcdRejectedError(StoreUnavailableError):
    """etcd rejected the call for good. An earlier attempt may still have taken effect."""


class EtcdGateway:
    def __init__(self, config: BrokerConfig) -> None:
        self._endpoints = config.etcd_endpoints
        self._tls = _tls_context(config) if any(e.is_tls for e in self._endpoints) else None
        self._current = 0
        # Its own threads, so that a slow disk does not end the broker's session.
        self.threads = Threads()
        self._idle: dict[EtcdEndpoint, list[http.client.HTTPConnection]] = {}
        self._open: set[http.client.HTTPConnection] = set()
        self._is_closed = False

    async def call(self, path: str, body: Json, *, retry_for_s: float = RETRY_FOR_S) -> Json:
        """Retries may apply the call more than once. Raises `StoreUnavailableError`."""
        loop, content = asyncio.get_running_loop(), json.dumps(body).encode()
        deadline, failures = loop.time() + retry_for_s, dict[EtcdEndpoint, Exception]()
        while True:
            for _ in self._endpoints:
                number = self._current
                endpoint = self._endpoints[number]
                try:
                    return await self.threads.run(
                        partial(self._exchange, endpoint, path, content, ATTEMPT_S)
                    )
                except EtcdRejectedError:
                    raise
                except _FAILURES as error:
                    failures[endpoint] = error
                if self._current == number:
                    self._current = (number + 1) % len(self._endpoints)
            if loop.time() >= deadline:
                raise StoreUnavailableError(explain_failures(failures))
            await asyncio.sleep(_ROUND_PAUSE_S)

    def call_blocking(self, path: str, body: Json, attempt_s: float) -> Json | None:
        """Runs on one of `threads`. Tries each member once, and returns None if none answers."""
        first, content = self._current, json.dumps(body).encode()
        for turn in range(len(self._endpoints)):
            number = (first + turn) % len(self._endpoints)
            try:
                return self._exchange(self._endpoints[number], path, content, attempt_s)
            except EtcdRejectedError:
                return None
            except _FAILURES:
                if self._current == number:
                    self._current = (number + 1) % len(self._endpoints)
        return None

    async def watch(self, body: Json) -> AsyncIterator[None]:
        """Yields at each message of a watch, the first of which confirms it. A failure ends the
        iteration without an error."""
        connection = self._connection(self._endpoints[self._current], _WATCH_SILENCE_S)
        try:
            with suppress(*_FAILURES):
                request = partial(_send, connection, "/v3/watch", json.dumps(body).encode())
                response = await self.threads.run(request)
                read = partial(response.readline, _MAX_REPLY_BYTES)
                while response.status == http.HTTPStatus.OK:
                    line = await self.threads.run(read)
                    if not line:
                        return
                    yield
        finally:
            _interrupt(connection)
            self.threads.submit(partial(self._drop, connection), lambda _: None)

    async def close(self) -> None:
        self._is_closed = True
        for connection in list(self._open):
            _interrupt(connection)
        await self.threads.close()
        for connection in list(self._open):
            self._drop(connection)

    def _exchange(self, endpoint: EtcdEndpoint, path: str, body: bytes, timeout_s: float) -> Json:
        """Sends one request, and blocks until its reply."""
        idle = self._idle.setdefault(endpoint, [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connection(endpoint, timeout_s)
        try:
            if self._is_closed:
                raise OSError("the broker is stopping")
            if connection.sock:
                connection.sock.settimeout(timeout_s)
            response = _send(connection, path, body)
            content = response.read(_MAX_REPLY_BYTES)
        except _FAILURES:
            self._drop(connection)
            raise
        idle.append(connection)
        return parse_reply(response.status, content, endpoint)

    def _connection(self, endpoint: EtcdEndpoint, timeout_s: float) -> http.client.HTTPConnection:
        connection = (
            http.client.HTTPSConnection(*endpoint.address, timeout=timeout_s, context=self._tls)
            if endpoint.is_tls
            else http.client.HTTPConnection(*endpoint.address, timeout=timeout_s)
        )
        self._open.add(connection)
        return connection

    def _drop(self, connection: http.client.HTTPConnection) -> None:
        self._open.discard(connection)
        connection.close()


def _send(
    connection: http.client.HTTPConnection, path: str, body: bytes
) -> http.client.HTTPResponse:
    connection.request("POST", path, body, _HEADERS)
    return connection.getresponse()


def parse_reply(status: int, content: bytes, endpoint: EtcdEndpoint) -> Json:
    try:
        reply = json.loads(content)
        reply = reply.get("result", reply)  # A stream wraps each reply.
        if status == http.HTTPStatus.OK and "header" in reply:
            return dict(reply)
        problem = reply["error"] if isinstance(reply.get("error"), dict) else reply
        message, code = str(problem["message"])[:200], problem.get("code")
    except (ValueError, AttributeError, KeyError, TypeError):
        said = "; see --enable-grpc-gateway" if status == http.HTTPStatus.NOT_FOUND else ""
        raise EtcdReplyError(
            f"its HTTP {status} is not of etcd's v3 gateway: {content[:200]!r}{said}"
        ) from None
    if code in _FINAL_CODES and "too many requests" not in message:  # Another member may keep up.
        raise EtcdRejectedError(explain_rejection(endpoint, message))
    if code == _UNAVAILABLE and not message.startswith("etcdserver:"):
        raise GatewayCutOffError(repr(message))
    raise EtcdReplyError(repr(message))


def _interrupt(connection: http.client.HTTPConnection) -> None:
    """Wakes any thread that waits on the connection."""
    if sock := connection.sock:
        with suppress(OSError):
            socket.socket.shutdown(sock, socket.SHUT_RDWR)  # TLS's own would wait for the thread.


def _tls_context(config: BrokerConfig) -> ssl.SSLContext:
    setting = "etcd.ssl.ca.location"
    try:
        context = ssl.create_default_context(cafile=config.etcd_ca or None)
        # The same on every Python, and as on the listeners.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if config.etcd_certificate:
            setting = "etcd.ssl.certificate.location and etcd.ssl.key.location"
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(config.etcd_certificate, config.etcd_key or None, password="")
    except OSError as error:
        raise StartupError(
            f"cannot load {setting}: {error.strerror or error}; name unencrypted PEM files"
        ) from None
    return context
