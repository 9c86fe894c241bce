"""DescribeConfigs: the settings of topics, brokers and groups, with their sources."""

from kbroker.protocol.schema import Int8, Int16, Int32, struct, wire


@struct
class WantedConfigs:
    resource_type: Int8 = 0
    resource_name: str = ""
    configuration_keys: list[str] | None = wire()


@struct
class DescribeConfigsRequest:
    resources: list[WantedConfigs] = wire()
    include_synonyms: bool = False
    include_documentation: bool = wire(False, since=3)


@struct
class ConfigSynonym:
    name: str = ""
    value: str | None = ""
    source: Int8 = 0


@struct
class DescribedConfig:
    name: str = ""
    value: str | None = ""
    read_only: bool = False
    config_source: Int8 = -1
    is_sensitive: bool = False
    synonyms: list[ConfigSynonym] = wire()
    config_type: Int8 = wire(0, since=3)
    documentation: str | None = wire("", since=3)


@struct
class DescribedResource:
    error_code: Int16 = 0
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[DescribedConfig] = wire()


@struct
class DescribeConfigsResponse:
    throttle_time_ms: Int32 = 0
    results: list[DescribedResource] = wire()
