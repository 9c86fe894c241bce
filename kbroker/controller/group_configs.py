"""Group configs (KIP-848), parsed once after each change."""

from kbroker.config.broker import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.controller.image import MetadataImage
from kbroker.protocol.resources import ResourceType


class GroupConfigs:
    def __init__(self, image: MetadataImage, config: BrokerConfig) -> None:
        self._image = image
        self._config = config
        self._default = GroupConfig({}, config)
        self._parsed: dict[str, GroupConfig] = {}

    def of(self, group_id: str) -> GroupConfig:
        if not (overrides := self._image.configs_of(ResourceType.GROUP, group_id)):
            self._parsed.pop(group_id, None)
            return self._default
        parsed = self._parsed.get(group_id)
        if parsed is None or parsed.overrides is not overrides:
            parsed = self._parsed[group_id] = GroupConfig(overrides, self._config)
        return parsed
