"""Where the broker listens, and the address that it gives clients for each listener."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kbroker.config.setting import quote
from kbroker.errors import ConfigError

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9A-Za-z:.%]+)\]|(?P<name>[\w.-]*)):(?P<port>[0-9]{1,5})")
PROTOCOLS = "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"
MAX_PORT = 65535
ANY_HOSTS = ("", "0.0.0.0", "::")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Listener(NamedTuple):
    name: str
    bind: Address
    advertised: Address | None
    protocol: str = "PLAINTEXT"

    @property
    def is_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.protocol.startswith("SASL")


class EtcdEndpoint(NamedTuple):
    is_tls: bool
    address: Address

    def __str__(self) -> str:
        return f"{'https' if self.is_tls else 'http'}://{self.address}"


def parse_etcd_url(text: str) -> EtcdEndpoint:
    scheme, _, rest = text.rpartition("://")
    match = _ADDRESS.fullmatch(rest.removesuffix("/"))
    if scheme not in ("", "http", "https") or not match or not (match["ipv6"] or match["name"]):
        # The text is not repeated, as a URL may hold a password.
        raise ConfigError("--etcd (etcd.endpoints) needs URLs such as http://localhost:2379")
    return EtcdEndpoint(scheme == "https", parse_address(match[0], "etcd.endpoints"))


def parse_address(text: str, setting: str) -> Address:
    match = _ADDRESS.fullmatch(text)
    if not match or int(match["port"]) > MAX_PORT:
        raise ConfigError(f"{setting} needs HOST:PORT, such as localhost:9092, not {quote(text)}")
    return Address(match["ipv6"] or match["name"], int(match["port"]))


def resolve_listeners(
    listeners: Sequence[str],
    advertised: Sequence[str],
    protocol_map: Sequence[str],
    controller_names: Sequence[str],
) -> list[Listener]:
    """Returns the listeners for clients, without those for KRaft's controller."""
    set_aside = {name.upper() for name in controller_names}
    pairs = (entry.upper().partition(":") for entry in protocol_map)
    protocols = {name.strip(): protocol.strip() for name, _, protocol in pairs}
    binds = _by_name(listeners, "listeners", set_aside)
    public = _by_name(advertised, "advertised.listeners", set_aside)
    if not binds:
        raise ConfigError("listeners has none for clients; add one such as PLAINTEXT://:9092")
    for name, address in public.items():
        if name not in binds:
            raise ConfigError(f"advertised.listeners names {name}; add it to listeners too")
        if address.host and address.host in ANY_HOSTS:
            raise ConfigError(f"clients cannot connect to {address}; advertise a real host name")
    for name in binds:
        if protocols.setdefault(name, name) not in PROTOCOLS:
            raise ConfigError(
                f"listener {name} has no protocol; add {name}:PLAINTEXT, or another of "
                f"{', '.join(PROTOCOLS[1:])}, to listener.security.protocol.map"
            )
    return [Listener(name, bind, public.get(name), protocols[name]) for name, bind in binds.items()]


def _by_name(entries: Sequence[str], setting: str, set_aside: set[str]) -> dict[str, Address]:
    addresses: dict[str, Address] = {}
    for entry in filter(None, entries):
        name, _, address = entry.rpartition("://")
        name = name.upper() or "PLAINTEXT"
        if not name.replace("-", "_").isidentifier() or name in addresses:
            raise ConfigError(f"{setting} needs a name of its own for {quote(entry)}")
        if name not in set_aside:
            addresses[name] = parse_address(address, setting)
    return addresses
