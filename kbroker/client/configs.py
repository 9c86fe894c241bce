"""DescribeConfigs and IncrementalAlterConfigs, for topics and groups."""

from collections.abc import Iterable, Mapping

from kbroker.config.setting import quote, suggestion
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribedConfig,
    WantedConfigs,
)
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.messages.list_config_resources import ListConfigResourcesRequest
from kbroker.protocol.resources import AlterConfigOp, ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError, check

_RESOURCES_PER_REQUEST = 200


async def describe(
    cluster: ClusterClient, kind: ResourceType, names: Iterable[str]
) -> dict[str, list[DescribedConfig]]:
    wanted, found = [WantedConfigs(kind, name, None) for name in names], {}
    for first in range(0, len(wanted), _RESOURCES_PER_REQUEST):
        request = DescribeConfigsRequest(wanted[first : first + _RESOURCES_PER_REQUEST])
        for each in (await cluster.call(request)).results:
            doing = f"read the settings of {each.resource_name!r}"
            check(each.error_code, doing, each.error_message)
            found[each.resource_name] = sorted(each.configs, key=lambda config: config.name)
    return found


async def alter(
    cluster: ClusterClient, kind: ResourceType, name: str, values: Mapping[str, str | None]
) -> None:
    """A value of None resets the config to its default."""
    changes = [
        ConfigChange(key, AlterConfigOp.DELETE if value is None else AlterConfigOp.SET, value)
        for key, value in values.items()
    ]
    request = IncrementalAlterConfigsRequest([ResourceChanges(kind, name, changes)])
    (outcome,) = (await cluster.call(request)).responses
    check(outcome.error_code, f"change the settings of {name!r}", outcome.error_message)


async def alter_known(
    cluster: ClusterClient, kind: ResourceType, name: str, values: Mapping[str, str | None]
) -> None:
    """For names that a person typed. Like Kafka, the broker resets a name that it does not know."""
    if reset := {key for key, value in values.items() if value is None}:
        known = {each.name for each in (await describe(cluster, kind, [name]))[name]}
        if unknown := sorted(reset - known):
            cause = f"{quote(unknown[0])} is not a {kind.name.lower()} setting"
            hint = suggestion(unknown[0], known)
            raise ClientError(f"cannot change the settings of {name!r}: {cause}{hint}")
    await alter(cluster, kind, name, values)


async def groups_with_settings(cluster: ClusterClient) -> list[str]:
    """Returns none for a broker before Kafka 4.1, which cannot list them."""
    broker = await cluster.any_broker()
    if not broker.versions.get(Api.LIST_CONFIG_RESOURCES):
        return []
    reply = await broker.call(ListConfigResourcesRequest([ResourceType.GROUP]))
    check(reply.error_code, "list the groups' settings")
    return sorted(each.resource_name for each in reply.config_resources)
