"""`kbroker ping --advertised`: check that clients are served where the broker sends them."""

import asyncio
import os
import socket
import ssl
from contextlib import closing, suppress

from kbroker.config.listeners import ANY_HOSTS, Address, Listener
from kbroker.config.sources import merge
from kbroker.containers.environment import LOOPBACK, Environment
from kbroker.containers.sources import EnvironmentSources
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.errors import ClientError

_CLIENT_ID = "kbroker-health"
_TLS_TIMEOUT_S = 5
_TLS_HANDSHAKE_RECORD = b"\x16"


async def check_own_listeners() -> tuple[list[Address], list[Address]]:
    """Checks each listener that this environment gives `kbroker serve`. It needs no credentials.
    Returns the addresses that answered, and the advertised ones that it cannot judge."""
    environment = EnvironmentSources(os.environ)
    config = merge([environment.default_listeners(environment.given), *environment.given])
    served, unchecked = [], []
    for listener in config.listeners:
        host, port = listener.bind
        own = Address("localhost" if host in ANY_HOSTS else host, port)
        host, port = listener.advertised or listener.bind
        advertised = Address(socket.gethostname() if host in ANY_HOSTS else host, port or own.port)
        if Environment(os.environ).is_container and is_published(listener.bind, advertised):
            await _greet(listener, own)
            served.append(own)
            unchecked.append(advertised)
        elif listener.protocol == "PLAINTEXT":
            cluster = ClusterClient(str(own))
            try:
                served += await check_advertised(cluster, config.node_id)
            finally:
                await cluster.close()
        else:
            try:
                await _greet(listener, advertised)
            except ClientError as error:
                raise _not_served(str(error)) from None
            served.append(advertised)
    return served, unchecked


def is_published(bind: Address, advertised: Address) -> bool:
    """Whether the address may lead to the container's listener only from outside."""
    if LOOPBACK.fullmatch(bind.host):
        return False  # No published port reaches it.
    if LOOPBACK.fullmatch(advertised.host):
        return advertised.port != bind.port
    # A name without a dot is a service's, which resolves here as it does for its clients.
    return not {".", ":"}.isdisjoint(advertised.host) and not _is_own(advertised.host)


def _is_own(host: str) -> bool:
    with suppress(OSError, UnicodeError):
        for family, kind, _, _, address in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind(address)
                return not LOOPBACK.fullmatch(str(address[0]))
    return False


async def check_advertised(cluster: ClusterClient, node_id: int | None = None) -> list[Address]:
    """The same cluster must answer at that node's address, or else at each node's."""
    cluster_id = (await cluster.metadata([])).cluster_id
    brokers = {n: each for n, each in cluster.brokers.items() if n == node_id} or cluster.brokers
    for each, address in brokers.items():
        answer = await (await cluster.broker(each)).call(MetadataRequest([], False))
        if answer.cluster_id != cluster_id:
            raise _not_served(f"another cluster answers at {address}")
    return list(brokers.values())


async def _greet(listener: Listener, address: Address) -> None:
    if listener.is_tls:
        await _greet_with_tls(address)
    else:
        (await BrokerConnection.open(address, _CLIENT_ID)).close()


async def _greet_with_tls(address: Address) -> None:
    """Only begins a handshake, since finishing one may need a client's certificate."""
    hello = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname=address.host).do_handshake()
    with suppress(OSError):
        async with asyncio.timeout(_TLS_TIMEOUT_S):
            reader, writer = await asyncio.open_connection(*address)
            with closing(writer):
                writer.write(hello.read())
                if await reader.read(1) == _TLS_HANDSHAKE_RECORD:
                    return
    raise ClientError(f"nothing answers with TLS at {address}")


def _not_served(cause: str) -> ClientError:
    return ClientError(f"{cause}; clients are sent there, so check advertised.listeners")
