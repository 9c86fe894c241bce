"""The environment's sources of settings, and the settings that the images' scripts derive."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from itertools import combinations

from kbroker.config.listeners import Listener
from kbroker.config.properties import read_properties
from kbroker.config.setting import as_text
from kbroker.config.sources import OnUnknown, SettingsSource, environment_source, listeners_in
from kbroker.config.value_types import split_list
from kbroker.containers import bitnami
from kbroker.containers.bitnami import Bitnami
from kbroker.containers.environment import Environment, bound_to, read_text
from kbroker.containers.jaas_file import jaas_file_settings, named_jaas_file
from kbroker.containers.protection import refuse_overridden_protection, refuse_unused_protection
from kbroker.errors import ConfigError

logger = logging.getLogger(__name__)

_DATA_DIR = "/var/lib/kafka/data"
_MOUNTED_FILE = "/mnt/shared/config/server.properties"
_SECRETS = "/etc/kafka/secrets"
_STORES = {
    "KAFKA_SSL_KEYSTORE_FILENAME": "ssl.keystore.location",
    "KAFKA_SSL_TRUSTSTORE_FILENAME": "ssl.truststore.location",
}
_PASSWORD_FILES = {
    "KAFKA_SSL_KEY_CREDENTIALS": "ssl.key.password",
    "KAFKA_SSL_KEYSTORE_CREDENTIALS": "ssl.keystore.password",
    "KAFKA_SSL_TRUSTSTORE_CREDENTIALS": "ssl.truststore.password",
}
# In a container these are the broker's. Elsewhere they may be an application's.
_RESTRICTIONS = re.compile(
    r"ssl\.(cipher\.suites|engine\.factory\.class)|sasl\.server\.callback\.handler\.class"
)
_LISTENERS, _ADVERTISED = "listeners", "advertised.listeners"


class EnvironmentSources:
    def __init__(self, variables: Mapping[str, str]) -> None:
        environment = Environment(variables)
        if Bitnami.is_meant_by(environment):
            environment = Bitnami(variables)
        self._environment = environment
        self._skips_bitnami_variables = False
        own = environment.matching(bitnami.CLIENT_AUTH) if isinstance(environment, Bitnami) else []
        shared = {
            name: value
            for name, value in environment.variables.items()
            if not (name.startswith(bitnami.OWN_PREFIXES) or name in own)
            and (value or name != "KAFKA_LISTENERS")
        }
        self._variables = environment_source(shared, as_properties=environment.is_container)
        self._own = self._own_sources()
        self.given = [*self._own, self._variables]  # Weakest first.
        if environment.is_container:
            self.given.insert(0, SettingsSource("the image", {"log.dirs": self._data_dir()}))
            wishes = {n: v for n, v in self._variables.values.items() if _RESTRICTIONS.fullmatch(n)}
            self.given.append(SettingsSource(self._variables.label, wishes, OnUnknown.WARN))

    def default_listeners(self, sources: Sequence[SettingsSource]) -> SettingsSource:
        """The weakest source. `sources` are all the others, with `given` among them."""
        is_container = self._environment.is_container
        advertiser = next((s for s in reversed(sources) if _ADVERTISED in s.values), None)
        if advertiser in self.given and (advertised := as_text(advertiser.values[_ADVERTISED])):
            # Outside a container, an advertised address must not open a port to the network.
            derived = bound_to(advertised, "" if is_container else "localhost")
            return SettingsSource(_ADVERTISED, {_LISTENERS: derived})
        return SettingsSource(
            "the image", {_LISTENERS: "PLAINTEXT://:9092"} if is_container else {}
        )

    def security(self, sources: Sequence[SettingsSource]) -> list[SettingsSource]:
        """The keys and users for the listeners that `sources` have. They are weaker than those."""
        self._check_overrides(sources)
        environment, listeners = self._environment, listeners_in(sources)
        if not listeners:
            return []  # Merging the sources reports why.
        given = {name: as_text(value) for s in sources for name, value in s.values.items()}
        jaas_path = named_jaas_file(environment)
        if isinstance(environment, Bitnami) and (mounted := environment.mounted("kafka_jaas.conf")):
            jaas_path = mounted
        refuse_unused_protection(
            environment, jaas_path, listeners, has_secured_controller=_secures_controller(given)
        )
        with_tls = [each for each in listeners if each.is_tls]
        with_sasl = [each for each in listeners if each.uses_sasl]
        own = self._bitnami_security(with_tls, with_sasl, given)
        found = [SettingsSource("Bitnami's variables", own)]
        if environment.get("KAFKA_TLS_CLIENT_AUTH"):
            for stronger in self._own:
                refuse_overridden_protection(found[0], stronger)
        if with_tls:
            found.append(SettingsSource("the secrets files", self._secrets()))
        if with_sasl and jaas_path:
            found.append(
                SettingsSource(jaas_path, jaas_file_settings(jaas_path, with_sasl, own | given))
            )
        return found

    def _own_sources(self) -> list[SettingsSource]:
        """The mounted file and Bitnami's settings, which `KAFKA_*` variables override."""
        environment, sources = self._environment, []
        if environment.is_container and os.path.lexists(path := environment.path(_MOUNTED_FILE)):
            values = read_properties(path)
            sources.append(SettingsSource(path, values, OnUnknown.WARN))
            if _LISTENERS in self._variables.values:
                refuse_overridden_protection(sources[0], self._variables)
                values.pop(_LISTENERS, None)  # So that the file's advertised addresses still hold.
        if isinstance(environment, Bitnami):
            sources.append(self._bitnami_source(environment))
        return sources

    def _bitnami_source(self, environment: Bitnami) -> SettingsSource:
        values = {n: v for n, v in environment.settings().items() if v or n != _LISTENERS}
        variables = SettingsSource(f"the {bitnami.PREFIX}* variables", values, OnUnknown.WARN)
        if not (path := environment.mounted("server.properties")):
            return variables
        mounted = SettingsSource(path, read_properties(path), OnUnknown.WARN)
        refuse_overridden_protection(variables, mounted, replaces_all=True)
        self._skips_bitnami_variables = True
        if values:
            logger.warning("%s is used in place of %s", path, variables.label)
        return mounted

    def _check_overrides(self, sources: Sequence[SettingsSource]) -> None:
        """A flag may override anything, and a `KAFKA_*` variable may override `--config`."""
        for weaker, stronger in combinations(sources, 2):
            if stronger in self._own or (stronger is self._variables and weaker in self._own):
                refuse_overridden_protection(weaker, stronger)

    def _bitnami_security(
        self, with_tls: Sequence[Listener], with_sasl: Sequence[Listener], given: Mapping[str, str]
    ) -> dict[str, str]:
        environment = self._environment
        if not isinstance(environment, Bitnami):
            return {}
        values: dict[str, str] = {}
        # The image ignores these variables beside a mounted file, but spelled out they are a wish.
        if with_tls and (
            environment.matching(bitnami.CLIENT_AUTH) or not self._skips_bitnami_variables
        ):
            values |= environment.tls_settings(with_tls)
        if with_sasl and not (
            self._skips_bitnami_variables or environment.mounted("kafka_jaas.conf")
        ):
            values |= environment.sasl_settings(with_sasl, given)
        return values

    def _data_dir(self) -> str:
        """Each image has its volume in another place. Data that is there already is kept in use."""
        usual = self._environment.path(_DATA_DIR)
        if isinstance(self._environment, Bitnami) and not (
            os.path.isdir(usual) and os.listdir(usual)
        ):
            return self._environment.path(bitnami.DATA_DIR)
        return usual

    def _secrets(self) -> dict[str, str]:
        environment, values = self._environment, {}
        for variable, name in (_STORES | _PASSWORD_FILES).items():
            if file_name := environment.get(variable):
                path = os.path.join(environment.path(_SECRETS), file_name)
                if variable in _STORES:
                    values[name] = path
                elif os.path.exists(path):
                    values[name] = read_text(path, variable)
                else:  # The value is not shown, since it may be the password itself.
                    raise ConfigError(f"{variable} must name a file in {_SECRETS}, and does not")
        return values


def _secures_controller(given: Mapping[str, str]) -> bool:
    names = split_list(given.get("controller.listener.names", "CONTROLLER").upper())
    entries = split_list(given.get("listener.security.protocol.map", "").upper())
    pairs = (each.partition(":") for each in entries)
    return any(name in names and protocol != "PLAINTEXT" for name, _, protocol in pairs)
