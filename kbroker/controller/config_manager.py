"""Dynamic configs (KIP-226): changing topic, broker and group settings at run time."""

import logging
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from kbroker.config.broker import TOPIC_DEFAULTS, BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.config.limits import ConnectionLimits
from kbroker.config.setting import Setting, quote
from kbroker.config.topic import TopicConfig
from kbroker.controller.config_rules import ConfigAlteration, plan_alteration
from kbroker.controller.controller import Controller
from kbroker.controller.image import MetadataImage
from kbroker.controller.records import ConfigRecord
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.system.bulk import count_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_DECLARED: dict[ResourceType, Mapping[str, Setting[Any]]] = {
    ResourceType.TOPIC: TopicConfig.declared,
    ResourceType.BROKER: ChainMap(TOPIC_DEFAULTS, ConnectionLimits.declared),
    ResourceType.GROUP: GroupConfig.declared,
}


class ConfigManager:
    def __init__(self, controller: Controller, config: BrokerConfig) -> None:
        self._controller = controller
        self._config = config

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
            return plan_alteration(alteration, image, planned, self._config)

        outcomes = await self._controller.commit_each(
            alterations, plan, lambda record: [] if validate_only else [record]
        )
        pacer = Pacer()
        for outcome in outcomes:
            await pacer.breathe()
            if isinstance(outcome, ConfigRecord) and not validate_only:
                log_settings(outcome)
        return outcomes


def log_settings(record: ConfigRecord) -> None:
    """Logs only the names, because the value of an unknown setting may be a secret."""
    kind = ResourceType(record.resource_type)
    declared = _DECLARED[kind]
    names = [
        quote(name) + ("" if name in declared and declared[name].help else " (no effect)")
        for name in record.configs
    ]
    resource = f"{kind.name.lower()} {quote(record.name)}"
    logger.info("%s overrides: %s", resource, ", ".join(names) or "nothing")
