"""One connection to a broker: ApiVersions, the SASL login, and then one request at a time."""

import asyncio
import os
import socket
import ssl
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from typing import Any, Self

from kbroker.config.listeners import Address
from kbroker.protocol.apis import OWN_CLIENT, Api
from kbroker.protocol.codec import decode_response_in_steps, encode_request_in_steps
from kbroker.protocol.errors import Error, MalformedError
from kbroker.protocol.messages.api_versions import ApiVersionsRequest
from kbroker.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker.rpc.errors import (
    ClientError,
    ConnectionFailedError,
    DisconnectedError,
    HandshakeClosedError,
    check,
)
from kbroker.security.client_security import UNSECURED, ClientSecurity
from kbroker.security.mechanisms import SaslClient
from kbroker.security.sasl import LoginError
from kbroker.system.steps import paced

REQUEST_TIMEOUT_S = 30
_HANDSHAKE_TIMEOUT_S = 5
_MAX_REPLY_BYTES = 256 * 1024 * 1024
_BUFFER_BYTES = 1024 * 1024
_FIRST_AFTER_HANDSHAKE = 2  # A correlation id.
_NAMED_SINCE = 3  # From this ApiVersions on, a client names its software.
_REAUTHENTICATE_AT = 0.7  # A fraction of the SASL session's lifetime (KIP-368).
# Later versions name topics by id, or batch several keys. Callers fill in only these forms.
_NEWEST = {
    Api.DELETE_TOPICS: 5,
    Api.FETCH: 12,
    Api.FIND_COORDINATOR: 3,
    Api.LEAVE_GROUP: 2,
    Api.OFFSET_COMMIT: 9,
    Api.OFFSET_FETCH: 7,
    Api.PRODUCE: 12,
}


class BrokerConnection:
    def __init__(
        self,
        address: Address,
        client_id: str,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.address = address
        self.versions = {Api.API_VERSIONS: 0}  # The newest that both sides know.
        self._client_id = client_id
        self._reader, self._writer = reader, writer
        self._correlation_id = 0
        self._lock = asyncio.Lock()
        self._login: SaslClient | None = None
        self._renew_at_s = inf

    @classmethod
    async def open(
        cls,
        address: Address,
        client_id: str,
        security: ClientSecurity = UNSECURED,
        link: socket.socket | None = None,
    ) -> Self:
        """`link` is a socket that is connected to the broker already."""
        target: Any = {"sock": link} if link else address._asdict()
        tls = security.certificates.context() if security.certificates else None
        try:
            async with asyncio.timeout(_HANDSHAKE_TIMEOUT_S):
                streams = await asyncio.open_connection(**target, limit=_BUFFER_BYTES, ssl=tls)
        except ssl.SSLCertVerificationError as error:
            raise ClientError(
                f"the certificate of {address} is not trusted ({error.verify_message}); "
                "check ssl.truststore.location and the host's name"
            ) from None
        except (OSError, UnicodeError) as error:
            is_refused = isinstance(error, ConnectionRefusedError)
            kind = ConnectionFailedError if is_refused else DisconnectedError
            raise kind(f"no broker answers at {address} ({_cause(error)})") from None
        connection = cls(address, client_id, *streams)
        try:
            offered = await connection.call(ApiVersionsRequest(), _HANDSHAKE_TIMEOUT_S)
        except ClientError:
            problem = f"{address} does not answer as a Kafka broker does"
            wanted = "a certificate" if tls else "TLS"
            raise DisconnectedError(f"{problem} (it may want {wanted})") from None
        connection._negotiate(offered)
        if security.login:
            connection._login, connection._renew_at_s = security.login, -inf
        return connection

    async def offers(self, api: Api) -> bool:
        if api.is_own:
            await self._negotiate_own_apis()
        return api in self.versions

    async def _negotiate_own_apis(self) -> None:
        """kbroker lists its own APIs only to a client that names itself as kbroker."""
        if (
            Api.FIND_RECORDS not in self.versions
            and self.versions[Api.API_VERSIONS] >= _NAMED_SINCE
        ):
            self._negotiate(
                await self.call(ApiVersionsRequest(OWN_CLIENT, "1"), version=_NAMED_SINCE)
            )

    def _negotiate(self, offered: Any) -> None:
        ranges = {each.api_key: each for each in offered.api_keys}
        for api in Api:
            if theirs := ranges.get(api.key):
                version = min(theirs.max_version, _NEWEST.get(api, api.versions[-1]))
                if version >= max(theirs.min_version, api.versions[0]):
                    self.versions[api] = version

    @property
    def is_closed(self) -> bool:
        return self._writer.is_closing() or self._reader.at_eof()

    def close(self) -> None:
        self._writer.transport.abort()

    def reset_on_close(self) -> None:
        """Discards unsent bytes, or the kernel could deliver a request long after its retry."""
        with suppress(OSError):  # It is closed already.
            peer = self._writer.get_extra_info("socket")
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    async def call(
        self, request: object, timeout_s: float = REQUEST_TIMEOUT_S, version: int | None = None
    ) -> Any:
        api = Api.of(request)
        if api.is_own:
            await self._negotiate_own_apis()
            if api not in self.versions:
                raise ClientError(f"this takes kbroker, and {self.address} is another broker")
        if api not in self.versions:
            raise ClientError(f"the broker at {self.address} has no {api.title} that kbroker knows")
        async with self._lock:
            try:
                async with asyncio.timeout(timeout_s):
                    if self._login and asyncio.get_running_loop().time() >= self._renew_at_s:
                        await self._log_in(self._login)
                    return await self._exchange(api, version or self.versions[api], request)
            except BaseException as error:
                self.close()  # A late response would be taken for the next request's.
                if isinstance(error, OSError | EOFError | MalformedError):
                    problem = f"the broker at {self.address} did not answer ({_cause(error)})"
                    if self._correlation_id == _FIRST_AFTER_HANDSHAKE and not self._login:
                        raise HandshakeClosedError(f"{problem}; it may want a SASL login") from None
                    raise DisconnectedError(problem) from None
                raise

    async def _log_in(self, login: SaslClient) -> None:
        async def ask(request: object) -> Any:
            api = Api.of(request)
            return await self._exchange(api, self.versions.get(api, api.versions[-1]), request)

        began_s, lifetime_ms = asyncio.get_running_loop().time(), await _authenticate(ask, login)
        self._renew_at_s = began_s + _REAUTHENTICATE_AT * lifetime_ms / 1000 if lifetime_ms else inf

    async def _exchange(self, api: Api, version: int, request: object) -> Any:
        self._correlation_id = (self._correlation_id + 1) % 2**31
        encoding = encode_request_in_steps(request, version, self._correlation_id, self._client_id)
        self._writer.write(await paced(encoding))
        size = int.from_bytes(await self._reader.readexactly(4))
        if size > _MAX_REPLY_BYTES:
            raise MalformedError("the reply is too large")
        payload = await self._reader.readexactly(size)
        decoding = decode_response_in_steps(api, version, payload)
        correlation_id, response = await paced(decoding)
        if correlation_id != self._correlation_id:
            raise MalformedError("the reply is to another request")
        return response


async def _authenticate(ask: Callable[[object], Awaitable[Any]], login: SaslClient) -> int:
    """Returns the session's lifetime in milliseconds, or 0 if it does not expire."""
    doing = f"log in as {login.user!r}"
    offer = await ask(SaslHandshakeRequest(login.mechanism))
    has_no_sasl = offer.error_code == Error.ILLEGAL_SASL_STATE
    offered = "no SASL" if has_no_sasl else f"only {', '.join(offer.mechanisms)}"
    check(offer.error_code, doing, f"the listener has {offered}")

    lifetime_ms = 0

    async def send(message: bytes) -> bytes:
        nonlocal lifetime_ms
        reply = await ask(SaslAuthenticateRequest(message))
        check(reply.error_code, doing, reply.error_message)
        lifetime_ms = reply.session_lifetime_ms
        return bytes(reply.auth_bytes)

    try:
        await login.log_in(send)
    except LoginError as error:
        failure = ClientError(f"cannot {doing}: {error}")
        failure.is_retriable = error.is_retriable
        raise failure from None
    return lifetime_ms


def _cause(error: BaseException) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    if isinstance(error, EOFError):
        return "it closed the connection"
    return "timed out" if isinstance(error, TimeoutError) else str(error)
