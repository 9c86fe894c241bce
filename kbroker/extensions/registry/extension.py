"""Wires the schema registry into a broker. Until it is used, no more of this package is loaded."""

from collections.abc import Mapping

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.extensions.registry.settings import LISTENER, registry_address
from kbroker.hooks import CoreParts, Extension


class RegistryExtension(Extension):
    @staticmethod
    def declare() -> None:
        BrokerConfig.declare(LISTENER, on_load=registry_address)

    @staticmethod
    def listen_addresses(config: BrokerConfig) -> Mapping[str, Address]:
        return {LISTENER.name: address} if (address := registry_address(config)) else {}

    def attach(self, core: CoreParts) -> None:
        self._core = core


EXTENSION = RegistryExtension
