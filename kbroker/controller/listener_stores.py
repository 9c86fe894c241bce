"""Dynamic key and trust stores of a broker's listeners (KIP-226)."""

import logging
import os
from collections.abc import Iterable, Mapping

from kbroker.config.broker import BrokerConfig
from kbroker.config.security import ListenerSettings, is_store_setting, store_values
from kbroker.config.setting import quote
from kbroker.config.unsupported import is_for_controller
from kbroker.controller.config_rules import ConfigAlteration
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.records import ConfigRecord
from kbroker.errors import ConfigError
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.security.listeners import ListenerSecurity

logger = logging.getLogger(__name__)

_FILES_AND_TEXTS = {
    "ssl.keystore.location": "ssl.keystore.key",
    "ssl.truststore.location": "ssl.truststore.certificates",
}


class ListenerStores:
    """Checks a change before it is stored, and keeps the listeners on what is stored."""

    def __init__(
        self,
        listeners: Mapping[str, ListenerSecurity],
        controller: Controller,
        config: BrokerConfig,
    ) -> None:
        self._certificates = {
            name.lower(): each.certificates for name, each in listeners.items() if each.certificates
        }
        self._controller, self._image, self._config = controller, controller.image, config
        self._applied = self._stored()

    def load(self) -> None:
        """Raises `ConfigError`. The static stores are no fallback: they may trust more."""
        for listener, certificates in self._certificates.items():
            values = store_values(self._applied, listener)
            try:
                if values or not certificates.is_loaded:
                    certificates.reconfigure(certificates.settings_with(values))
            except ConfigError as error:
                origin = f" ({', '.join(values)} came from kafka-configs)" if values else ""
                raise ConfigError(f"listener {listener.upper()}: {error}{origin}") from None

    def check(self, alteration: ConfigAlteration, configs: Mapping[str, str]) -> None:
        """`configs` are this broker's dynamic settings after the alteration."""
        names = [change.name for change in alteration.changes] + [
            name for name in self._stored() if name not in configs
        ]
        for listener, name in {n.split(".")[2]: n for n in names if is_store_setting(n)}.items():
            values = store_values(configs, listener)
            try:
                if listener in self._certificates:
                    self._check_listener(listener, values)
                elif values and not is_for_controller(name, self._config.controller_listener_names):
                    known = ", ".join(self._certificates) or "none"
                    raise ConfigError(f"it is not one of this broker's TLS listeners: {known}")
            except ConfigError as error:
                message = f"The stores of listener {quote(listener)} stay as they are: {error}"
                raise ApiError(Error.INVALID_REQUEST, message) from None

    def _check_listener(self, listener: str, values: Mapping[str, str]) -> None:
        from kbroker.security.store_replacement import check_brokers_connect, load_replacement

        old = self._certificates[listener]
        settings = old.settings_with(values)
        _check_sources(settings, values)
        new = load_replacement(old, settings)
        if listener.upper() == self._config.peer_listener:
            host = self._image.brokers[self._config.node_id].endpoints[listener.upper()][0]
            check_brokers_connect(old, new, host, has_peers=self._controller.has_shared_store)

    async def on_metadata_changed(self, _: object) -> None:
        # Each record brings a new mapping, so setting the same path again reads the file again.
        before, self._applied = self._applied, self._stored()
        if before is self._applied or not (before or self._applied):
            return
        for listener, certificates in self._certificates.items():
            values = store_values(self._applied, listener)
            if values or store_values(before, listener):
                try:
                    certificates.reconfigure(certificates.settings_with(values))
                    logger.info("listener %s has loaded its stores", listener.upper())
                except ConfigError as error:
                    logger.error("listener %s keeps its old stores: %s", listener.upper(), error)

    def _stored(self) -> Mapping[str, str]:
        return self._image.configs_of(ResourceType.BROKER, str(self._config.node_id))


def share_stores(
    source: Mapping[str, str], image: MetadataImage, workers: Iterable[int]
) -> list[ConfigRecord]:
    """Gives each worker the stores of `source`, since all of them serve the same listeners."""
    stores = {name: value for name, value in source.items() if is_store_setting(name)}
    records = []
    for worker in map(str, workers):
        configs = image.configs_of(ResourceType.BROKER, worker)
        others = {name: value for name, value in configs.items() if not is_store_setting(name)}
        if stores or others != configs:
            records.append(ConfigRecord(ResourceType.BROKER, worker, others | stores))
    return records


def _check_sources(settings: ListenerSettings, changed: Mapping[str, str]) -> None:
    for location, text in _FILES_AND_TEXTS.items():
        path = settings.text_of(location)
        if path and settings.text_of(text) and changed.keys() & {location, text}:
            raise ConfigError(f"both {location} and {text} are set; make one of them empty")
        if path and not os.path.isfile(path):  # Opening a pipe would block the broker.
            raise ConfigError(f"{location} names no file on this broker: {quote(path)}")
