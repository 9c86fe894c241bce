"""Builds a broker's settings from the flags of `kbroker serve`."""

import argparse
import os

import kbroker.extensions.installed  # noqa: F401 (it declares the extensions' settings)
from kbroker.config.broker import DEV_SETTINGS, BrokerConfig
from kbroker.config.listeners import parse_address
from kbroker.config.properties import read_properties
from kbroker.config.setting import Setting, quote
from kbroker.config.sources import OnUnknown, SettingsSource, listeners_in, merge, protocols_in
from kbroker.config.value_types import INT_MAX, integer
from kbroker.containers.sources import EnvironmentSources
from kbroker.controller.topic_names import check_name
from kbroker.controller.topic_rules import DEFAULT, TopicSpec
from kbroker.errors import ConfigError
from kbroker.protocol.errors import ApiError

_MAX_WORKERS = 64


def settings_of(options: argparse.Namespace) -> BrokerConfig:
    return merge(_sources(options))


def topics_of(options: argparse.Namespace) -> list[TopicSpec]:
    return list({spec.name: spec for spec in map(_topic_spec, options.topic)}.values())


def _sources(options: argparse.Namespace) -> list[SettingsSource]:
    flags = {
        "log.dirs": options.data_dir,
        "node.id": options.node_id,
        "etcd.endpoints": options.etcd,
        "http.listener": options.http,
        "schema.registry.listener": options.schema_registry,
    }
    if options.etcd is not None and not options.etcd.strip():
        # An unset shell variable must not start a standalone broker by mistake.
        raise ConfigError("--etcd needs URLs such as http://localhost:2379")
    if options.advertise is not None:
        address = parse_address(options.advertise, "--advertise")
        flags["advertised.listeners"] = f"PLAINTEXT://{address}"
    given = dict(map(_assignment, options.set)) | {k: v for k, v in flags.items() if v is not None}
    environment = EnvironmentSources(os.environ)
    sources = [
        *environment.given,
        SettingsSource("--dev", DEV_SETTINGS if options.dev else {}, is_preset=True),
        SettingsSource("the command line", given),
    ]
    if options.config is not None:
        sources.insert(
            0, SettingsSource(options.config, read_properties(options.config), OnUnknown.WARN)
        )
    if options.advertise is not None:
        # It names the listener PLAINTEXT, which must not take the place of secured ones.
        before = listeners_in([environment.default_listeners(environment.given), *sources])
        if before and not any("PLAINTEXT" in (each.name, each.protocol) for each in before):
            raise ConfigError("--advertise is without TLS or SASL; set advertised.listeners")
    sources.insert(0, environment.default_listeners(sources))
    if options.listen is not None:
        if (replaced := protocols_in(sources)) and "PLAINTEXT" not in replaced:
            raise ConfigError("--listen would serve without TLS or SASL; change listeners instead")
        given["listeners"] = f"PLAINTEXT://{parse_address(options.listen, '--listen')}"
    return [*environment.security(sources), *sources]


def worker_count(text: str, config: BrokerConfig) -> int:
    count = Setting("--workers", integer(1, _MAX_WORKERS), 1, "").parse(text)
    if count > 1 and config.etcd_endpoints:
        raise ConfigError("--workers does not combine with --etcd; start one broker per core")
    if config.node_id + count - 1 > INT_MAX:
        raise ConfigError(f"the workers' ids, from --node-id up, pass {INT_MAX}")
    return count


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(f"--set needs KEY=VALUE, not {quote(text)}")
    return name.strip(), value


def _topic_spec(text: str) -> TopicSpec:
    name, colon, count = text.partition(":")
    if colon and not (count.isascii() and count.isdigit() and len(count) < 10 and int(count)):
        raise ConfigError(f"--topic needs NAME or NAME:PARTITIONS, from 1 up, not {quote(text)}")
    try:
        check_name(name)
    except ApiError as error:
        raise ConfigError(f"--topic: {error.message}") from None
    return TopicSpec(name, int(count) if colon else DEFAULT)
