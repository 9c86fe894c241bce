"""The broker's settings for HTTP."""

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address, parse_address
from kbroker.config.setting import Setting
from kbroker.config.value_types import LIST, SECRET, TEXT

# fmt: off
LISTENER = Setting(
    "http.listener", TEXT, "",
    "`HOST:PORT` of the console, the HTTP API and the metrics. It needs the `web` extra.")
ALLOWED_HOSTS = Setting[tuple[str, ...]](
    "http.allowed.hosts", LIST, (),
    "Names under which HTTP and the schema registry are served, beside the broker's own.")
REGISTRY_URL = Setting(
    "http.schema.registry.url", SECRET, "",
    "An outside schema registry, which the HTTP API then uses in place of the built-in one.")
REGISTRY_CLIENT_FILE = Setting(
    "http.schema.registry.client.file", TEXT, "",
    "Client properties for that registry, as `--command-config` takes them.")
# fmt: on


def http_address(config: BrokerConfig) -> Address | None:
    return parse_address(config[LISTENER], "--http (http.listener)") if config[LISTENER] else None
