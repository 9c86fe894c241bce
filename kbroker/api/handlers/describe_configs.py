"""DescribeConfigs lists the configs of topics, brokers and groups (KIP-133)."""

from collections.abc import Hashable, Iterator
from functools import partial

from kbroker.api.acl_rules import on_config_resource, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.config.description import (
    ConfigEntry,
    describe_broker,
    describe_cluster,
    describe_group,
    describe_topic,
)
from kbroker.config.value_types import ConfigType
from kbroker.controller.config_rules import (
    CLUSTER,
    broker_layers,
    check_broker_name,
    check_group_name,
)
from kbroker.controller.topic_names import check_name
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_configs import (
    ConfigSynonym,
    DescribeConfigsRequest,
    DescribeConfigsResponse,
    DescribedConfig,
    DescribedResource,
    WantedConfigs,
)
from kbroker.protocol.resources import CREDENTIALS, ResourceType
from kbroker.security.acls import Operation
from kbroker.system.bulk import filter_in_steps, list_in_steps
from kbroker.system.steps import Steps

MAX_DESCRIBED_GROUP_CONFIGS = 1000

_MANY_RESOURCES = 50


def handle(request: DescribeConfigsRequest, call: Call) -> Steps[DescribeConfigsResponse]:
    if len(request.resources) > _MANY_RESOURCES:
        yield from call.take_large_reply_permit()
    results = []
    for wanted in request.resources:
        try:
            configs = yield from _describe(wanted, request, call)
            resource = wanted.resource_type, wanted.resource_name
            results.append(DescribedResource(Error.NONE, "", *resource, configs))
        except ApiError as error:
            results.append(_error_result(wanted, error))
        yield None
    return DescribeConfigsResponse(results=results)


def error_response(
    request: DescribeConfigsRequest, error: ApiError, call: Call
) -> Steps[DescribeConfigsResponse]:
    results = yield from list_in_steps(map(partial(_error_result, error=error), request.resources))
    return DescribeConfigsResponse(results=results)


def _describe(
    wanted: WantedConfigs, request: DescribeConfigsRequest, call: Call
) -> Steps[list[DescribedConfig]]:
    if wanted.resource_type == CREDENTIALS:
        settings = yield from _credentials(call)
    else:
        settings = _settings_of(wanted, call)
    if wanted.configuration_keys:
        is_asked = dict((yield from list_in_steps((each.name, False) for each in settings)))
        for key in wanted.configuration_keys:
            if key in is_asked:
                is_asked[key] = True
            yield None
        settings = yield from filter_in_steps(lambda each: is_asked[each.name], settings)
    return (yield from list_in_steps(map(partial(_to_wire, request=request), settings)))


def _credentials(call: Call) -> Steps[list[ConfigEntry]]:
    if call.authorizer.is_checked:
        raise ApiError(Error.CLUSTER_AUTHORIZATION_FAILED, "This takes a super user.")
    stored = call.image.security.credentials.copy()
    return list_in_steps(
        ConfigEntry(f"{key[1]} {key[0]}", stored[key], [], ConfigType.PASSWORD, None)
        for key in stored
    )


def _settings_of(wanted: WantedConfigs, call: Call) -> list[ConfigEntry]:
    image, config, name = call.image, call.config, wanted.resource_name
    layers = broker_layers(image, config)
    if wanted.resource_type == ResourceType.TOPIC:
        check_name(name)
        if name not in image.topics:
            raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, "")
        return describe_topic(image.topics[name].configs, layers)
    if wanted.resource_type == ResourceType.BROKER:
        check_broker_name(name, config)
        return describe_cluster(layers) if name == CLUSTER else describe_broker(layers)
    if wanted.resource_type == ResourceType.GROUP:
        check_group_name(name)
        return describe_group(image.configs_of(ResourceType.GROUP, name), config, layers)
    message = f"Resources of type {wanted.resource_type} have no settings."
    raise ApiError(Error.INVALID_REQUEST, message)


def _to_wire(setting: ConfigEntry, request: DescribeConfigsRequest) -> DescribedConfig:
    return DescribedConfig(
        setting.name,
        setting.value,
        setting.is_read_only,
        setting.origin,
        setting.is_sensitive,
        [ConfigSynonym(*each) for each in setting.synonyms if request.include_synonyms],
        setting.type,
        setting.help if request.include_documentation else None,
    )


def _error_result(wanted: WantedConfigs, error: ApiError) -> DescribedResource:
    return DescribedResource(error.code, error.message, wanted.resource_type, wanted.resource_name)


def _duplicate_keys(request: DescribeConfigsRequest) -> Iterator[Hashable]:
    """Any name has a group's configs, so groups need a bound even without duplicates."""
    groups = 0
    for each in request.resources:
        groups += each.resource_type == ResourceType.GROUP
        if groups > MAX_DESCRIBED_GROUP_CONFIGS:
            message = f"A request may name {MAX_DESCRIBED_GROUP_CONFIGS} groups."
            raise ApiError(Error.INVALID_REQUEST, message)
        yield each.resource_type, each.resource_name


HANDLER = ApiHandler[DescribeConfigsRequest, DescribeConfigsResponse](
    handle,
    error_response,
    acl=per_item(
        error_response,
        lambda r: r.resources,
        lambda r: r.results,
        on_config_resource(Operation.DESCRIBE_CONFIGS),
    ),
    duplicate_keys=_duplicate_keys,
)
