"""The broker's settings for the schema registry."""

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address, parse_address
from kbroker.config.setting import Setting
from kbroker.config.value_types import TEXT

SCHEMAS_TOPIC = "_schemas"
# Only child processes import most of these, so a missing one would show at the first schema.
LIBRARIES = "aiohttp", "avro", "fastavro", "grpc_tools", "jsonschema"

# fmt: off
LISTENER = Setting(
    "schema.registry.listener", TEXT, "",
    "`HOST:PORT` of the schema registry's REST API. It needs the `registry` extra.")
# fmt: on


def registry_address(config: BrokerConfig) -> Address | None:
    if not config[LISTENER]:
        return None
    return parse_address(config[LISTENER], f"--schema-registry ({LISTENER.name})")
