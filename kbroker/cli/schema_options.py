"""The flags that name a schema registry. Its client loads only if one is named."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from kbroker.cli.options import client_settings
from kbroker.errors import ConfigError

if TYPE_CHECKING:
    from kbroker.cli.schema_input import InputEncoder
    from kbroker.cli.schema_output import SchemaReader
    from kbroker.client.schema_catalog import SchemaCatalog
    from kbroker.schemas.workers import SchemaRunner

VARIABLE = "KBROKER_SCHEMA_REGISTRY"
_ENCODING_FLAGS = "subject", "schema_version", "message"


def add_registry(parser: argparse.ArgumentParser, purpose: str) -> Callable[..., object]:
    """Returns the function that adds further flags about schemas."""
    group = parser.add_argument_group("schemas")
    add = group.add_mutually_exclusive_group().add_argument
    add("--schema-registry", metavar="URL", help=f"{purpose}; default: ${VARIABLE}")
    add("--no-schema-registry", action="store_true", help=f"ignore ${VARIABLE}")
    return group.add_argument


def add_decoding(parser: argparse.ArgumentParser) -> None:
    add = add_registry(parser, "decode keys and values by their schemas")
    meaning = "also decode what could be a 64-bit integer or a binary key"
    add("--trust-schema-ids", action="store_true", help=meaning)


def registry_url(options: argparse.Namespace) -> str | None:
    if options.schema_registry == "":  # An unset shell variable must not turn the encoding off.
        raise ConfigError("the URL of --schema-registry is empty")
    if getattr(options, "no_schema_registry", False):
        return None
    return options.schema_registry or os.environ.get(VARIABLE) or None


def is_chosen(options: argparse.Namespace, field: str) -> bool:
    """Whether a flag of `produce` asks for the key or the value to be encoded."""
    prefix = "key_" if field == "key" else ""
    return any(getattr(options, prefix + each) is not None for each in _ENCODING_FLAGS)


def runner() -> "SchemaRunner":
    from kbroker.schemas.workers import WorkerPoolRunner, run_inline
    from kbroker.system.threads import Threads

    # The workers' bounds are POSIX's.
    return run_inline if sys.platform == "win32" else WorkerPoolRunner(Threads())


def reader(options: argparse.Namespace) -> "SchemaReader | None":
    if not (catalog := _catalog(options)):
        return None
    from kbroker.cli.schema_output import SchemaReader

    return SchemaReader(options, catalog, runner())


async def encoder(options: argparse.Namespace) -> "InputEncoder | None":
    if not (catalog := _catalog(options)):
        if is_chosen(options, "key") or is_chosen(options, "value"):
            raise ConfigError(f"encoding by a subject needs --schema-registry or ${VARIABLE}")
        return None
    from kbroker.cli.schema_input import InputEncoder

    chosen = {field: is_chosen(options, field) for field in ("key", "value")}
    return await InputEncoder.open(options, chosen, catalog, runner())


def _catalog(options: argparse.Namespace) -> "SchemaCatalog | None":
    if not (url := registry_url(options)):
        return None
    from kbroker.client.schema_catalog import RemoteCatalog
    from kbroker.client.schema_registry import SchemaRegistryClient
    from kbroker.system.threads import Threads

    return RemoteCatalog(SchemaRegistryClient(url, client_settings(options)), Threads().run)
