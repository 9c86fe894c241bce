"""bitnami/kafka: `KAFKA_CFG_*` variables, and its own variables for users and certificates."""

import json
import logging
import os
import re
from collections.abc import Mapping, Sequence

from kbroker.config.listeners import Listener
from kbroker.config.sources import variable_values
from kbroker.config.value_types import split_list
from kbroker.containers.environment import ROOT_VARIABLE, Environment, bound_to, read_text
from kbroker.containers.jaas_file import jaas_setting, mechanisms_of, needs_jaas
from kbroker.errors import ConfigError
from kbroker.security.jaas import jaas_entry

logger = logging.getLogger(__name__)

PREFIX = "KAFKA_CFG_"
OWN_PREFIXES = PREFIX, "KAFKA_INTER_BROKER_USER", "KAFKA_INTER_BROKER_PASSWORD"
DATA_DIR = "/bitnami/kafka/data"
CLIENT_AUTH = re.compile(r"KAFKA_TLS_(.+_)?CLIENT_AUTH")

# No application has these, so any of them shows that the environment was written for this image.
_OWN_VARIABLE = re.compile(
    r"KAFKA_(CFG_.+|(CLIENT_USERS|CLIENT_PASSWORDS|MOUNTED_CONF_DIR|INTER_BROKER_PASSWORD)(_FILE)?)"
)
_TLS_VARIABLE = re.compile(r"KAFKA_(TLS_(TYPE|(.+_)?CLIENT_AUTH)|CERTIFICATE_PASSWORD)(_FILE)?")
_FROM_FILE = re.compile(
    r"""KAFKA_(MOUNTED_CONF_DIR | (KRAFT_)?CLUSTER_ID | OPTS | CFG_SASL_ENABLED_MECHANISMS
    | INTER_BROKER_(USER|PASSWORD) | CLIENT_(USERS|PASSWORDS) | CERTIFICATE_PASSWORD
    | TLS_(TRUSTSTORE_FILE|TYPE|CLIENT_AUTH))_FILE""",
    re.VERBOSE,
)
_COMMAND = re.compile(r"(KAFKA_NODE|KAFKA_BROKER|BROKER)_ID_COMMAND")
_OLDER_NAMES = {
    "KAFKA_BROKER_USER": "KAFKA_CLIENT_USERS",
    "KAFKA_BROKER_PASSWORD": "KAFKA_CLIENT_PASSWORDS",
    "KAFKA_KRAFT_CLUSTER_ID": "KAFKA_CFG_CLUSTER_ID",
    "KAFKA_LOGS_DIRS": "KAFKA_CFG_LOG_DIRS",
    "KAFKA_MAX_MESSAGE_BYTES": "KAFKA_CFG_MESSAGE_MAX_BYTES",
    "KAFKA_SEGMENT_BYTES": "KAFKA_CFG_LOG_SEGMENT_BYTES",
}
_PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"
_SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"


class Bitnami(Environment):
    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        for name in self.matching(_FROM_FILE):
            self.variables[name.removesuffix("_FILE")] = read_text(self.variables.pop(name), name)
        for older, name in _OLDER_NAMES.items():
            if self.get(older):
                self.variables[name] = self.get(older)
        if commands := self.matching(_COMMAND):
            raise ConfigError(f"kbroker does not run {commands[0]}; set {PREFIX}NODE_ID")

    @staticmethod
    def is_meant_by(environment: Environment) -> bool:
        if environment.matching(_OWN_VARIABLE):
            return True
        return environment.is_container and bool(
            environment.matching(_TLS_VARIABLE)
            or any(map(os.path.isdir, _config_folders(environment)))
        )

    def mounted(self, name: str) -> str:
        """The path of a file in a mounted configuration folder, or nothing."""
        paths = (os.path.join(folder, name) for folder in _config_folders(self))
        return next(filter(os.path.lexists, paths), "")

    def settings(self) -> dict[str, str]:
        found = variable_values(self.variables, PREFIX, as_properties=True)
        values = {re.sub(r"sasl\.(ssl|plaintext)\b", r"sasl_\1", n): v for n, v in found.items()}
        if not self.is_container and (listeners := values.get("listeners")):
            values["listeners"] = bound_to(listeners, "localhost")
            if split_list(values["listeners"]) != split_list(listeners):
                logger.warning("%sLISTENERS binds only loopback without %s", PREFIX, ROOT_VARIABLE)
        return values

    def tls_settings(self, listeners: Sequence[Listener]) -> dict[str, str]:
        kind = self.get("KAFKA_TLS_TYPE").upper() or "JKS"
        if kind not in ("JKS", "PEM"):
            raise ConfigError("KAFKA_TLS_TYPE must be JKS or PEM")
        password = self.get("KAFKA_CERTIFICATE_PASSWORD")
        truststore = self.mounted(f"certs/kafka.truststore.{kind.lower()}")
        values = {
            "ssl.client.auth": self.get("KAFKA_TLS_CLIENT_AUTH") or "required",
            "ssl.key.password": password,
            "ssl.truststore.location": self.get("KAFKA_TLS_TRUSTSTORE_FILE") or truststore,
        }
        if kind == "JKS":
            values["ssl.keystore.location"] = self.mounted("certs/kafka.keystore.jks")
            values["ssl.keystore.password"] = values["ssl.truststore.password"] = password
        else:
            for name, ending in ("key", "key"), ("certificate.chain", "pem"):
                path = self.mounted(f"certs/kafka.keystore.{ending}")
                values[f"ssl.keystore.{name}"] = path and read_text(path, "KAFKA_TLS_TYPE")
        for name in (each.name for each in listeners):
            own = self.get(f"KAFKA_TLS_{name}_CLIENT_AUTH")
            values[f"listener.name.{name.lower()}.ssl.client.auth"] = own
        return {name: value for name, value in values.items() if value}

    def sasl_settings(
        self, listeners: Sequence[Listener], given: Mapping[str, str]
    ) -> dict[str, str]:
        """The image's default password is public, so no account gets it by default."""
        clients, values = self._clients(), {}
        peer_name = self.get("KAFKA_INTER_BROKER_USER") or "user"
        peer_password = self.get("KAFKA_INTER_BROKER_PASSWORD")
        peer_listener = given.get("inter.broker.listener.name", "INTERNAL").upper()
        peer = {peer_name: peer_password} if peer_password else {}
        for listener in listeners:
            is_peer = bool(peer) and listener.name == peer_listener
            login = {"username": peer_name, "password": peer_password} if is_peer else {}
            users = clients | peer if is_peer else clients
            for mechanism in mechanisms_of(listener, given):
                if not needs_jaas(listener, mechanism, given):
                    continue
                if mechanism == "PLAIN" and users:
                    options = login | {f"user_{name}": each for name, each in users.items()}
                    values[jaas_setting(listener, mechanism)] = jaas_entry(_PLAIN_MODULE, options)
                elif mechanism.startswith("SCRAM") and login:
                    values[jaas_setting(listener, mechanism)] = jaas_entry(_SCRAM_MODULE, login)
        if given.get("sasl.mechanism.inter.broker.protocol", "").upper().startswith("SCRAM"):
            clients |= peer
        mechanisms = (m for each in listeners for m in mechanisms_of(each, given))
        if clients and any(each.startswith("SCRAM") for each in mechanisms):
            values["sasl.scram.initial.users"] = json.dumps(clients)
        return values

    def _clients(self) -> dict[str, str]:
        names, passwords = (
            re.findall(r"[^,;\s]+", self.get(f"KAFKA_CLIENT_{each}"))
            for each in ("USERS", "PASSWORDS")
        )
        if not (names or passwords):
            logger.info("no user comes from KAFKA_CLIENT_USERS, and there is no default one")
            return {}
        names = names or ["user"]
        if len(names) != len(passwords):
            raise ConfigError(
                "KAFKA_CLIENT_PASSWORDS needs one password for each KAFKA_CLIENT_USERS"
            )
        return dict(zip(names, passwords, strict=True))


def _config_folders(environment: Environment) -> list[str]:
    named = environment.get("KAFKA_MOUNTED_CONF_DIR")
    if not environment.is_container:
        return [named] if named else []
    usual = environment.path("/bitnami/kafka/config")
    return [named or usual, environment.path("/opt/bitnami/kafka/config")]
