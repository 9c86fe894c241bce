"""Dynamic configs (KIP-226): changing topic, broker and group settings at run time."""

import logging
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from kbroker.config.broker import TOPIC_DEFAULTS, BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.config.limits import ConnectionLimits
from kbroker.config.replication_rates import ReplicationRates
from kbroker.config.security import is_store_setting
from kbroker.config.setting import Setting, quote
from kbroker.config.topic import TopicConfig
from kbroker.controller.config_rules import CLUSTER, ConfigAlteration, plan_alteration
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.listener_stores import ListenerStores, share_stores
from kbroker.controller.records import ConfigRecord
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.system.bulk import count_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_DECLARED: dict[ResourceType, Mapping[str, Setting[Any]]] = {
    ResourceType.TOPIC: TopicConfig.declared,
    ResourceType.BROKER: ChainMap(
        TOPIC_DEFAULTS, ConnectionLimits.declared, ReplicationRates.declared
    ),
    ResourceType.GROUP: GroupConfig.declared,
}


class ConfigManager:
    def __init__(
        self, controller: Controller, config: BrokerConfig, stores: ListenerStores
    ) -> None:
        self._controller = controller
        self._config = config
        self._stores = stores

    async def alter(
        self, alterations: Sequence[ConfigAlteration], *, validate_only: bool
    ) -> list[ConfigRecord | ApiError]:
        """Returns one outcome per alteration, once all are in effect."""
        counts = await paced(count_in_steps(alteration[:2] for alteration in alterations))

        def plan(
            alteration: ConfigAlteration, image: MetadataImage, planned: list[ConfigRecord]
        ) -> ConfigRecord:
            if counts[alteration[:2]] > 1:
                raise ApiError(Error.INVALID_REQUEST, "The request names this resource twice.")
            record = plan_alteration(alteration, image, planned, self._config)
            if _is_of_one_broker(record):
                self._stores.check(alteration, record.configs)
            return record

        outcomes = await self._controller.commit_each(
            alterations, plan, lambda record: [] if validate_only else self._records_for(record)
        )
        pacer = Pacer()
        for outcome in outcomes:
            await pacer.breathe()
            if isinstance(outcome, ConfigRecord) and not validate_only:
                log_settings(outcome)
        return outcomes

    def _records_for(self, record: ConfigRecord) -> list[ConfigRecord]:
        if not _is_of_one_broker(record):
            return [record]
        image = self._controller.image
        others = (worker for worker in image.workers if worker != self._config.node_id)
        return [record, *share_stores(record.configs, image, others)]


def _is_of_one_broker(record: ConfigRecord) -> bool:
    return record.resource_type == ResourceType.BROKER and record.name != CLUSTER


def log_settings(record: ConfigRecord) -> None:
    """Logs only the names, because the value of an unknown setting may be a secret."""
    kind = ResourceType(record.resource_type)
    declared = _DECLARED[kind]

    def has_effect(name: str) -> bool:
        return bool(declared[name].help) if name in declared else is_store_setting(name)

    names = [quote(name) + ("" if has_effect(name) else " (no effect)") for name in record.configs]
    resource = f"{kind.name.lower()} {quote(record.name)}"
    logger.info("%s overrides: %s", resource, ", ".join(names) or "nothing")
