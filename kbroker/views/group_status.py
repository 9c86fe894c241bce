"""Groups with their members and their lag, as JSON."""

from collections import defaultdict
from typing import Any, NamedTuple

from kbroker.client import groups
from kbroker.client.delay_topics import DELAY_PREFIX
from kbroker.client.groups import GroupDescription
from kbroker.client.lag import Lag, lags
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.list_groups import ListedGroup
from kbroker.protocol.resources import REDRIVE_PREFIX
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError
from kbroker.rpc.router import TopicPartition

Json = dict[str, Any]

# The causes in `unknown_lag`.
NO_LEADER, NOT_AUTHORIZED = "no_leader", "not_authorized"


class GroupStatus(NamedTuple):
    group: GroupDescription | None
    partitions: list[Lag]
    has_hidden_topics: bool
    has_hidden_members: bool

    def lag_fields(self) -> Json:
        """With `unknown_lag`, `lag` is a lower bound, and None instead of 0."""
        rows = self.partitions
        causes = [NO_LEADER] * any(each.end is None for each in rows)
        causes += [NOT_AUTHORIZED] * self.has_hidden_topics
        lag = sum(each.lag for each in rows)
        fields: Json = {"lag": lag or None, "unknown_lag": causes} if causes else {"lag": lag}
        if uncommitted := sum(each.lag for each in rows if each.committed is None):
            fields["uncommitted_lag"] = uncommitted
        return fields


async def find(cluster: ClusterClient, name: str) -> GroupStatus:
    has_hidden_members = False
    try:
        group = await groups.describe(cluster, name)
    except BrokerError as error:
        if error.code != Error.TOPIC_AUTHORIZATION_FAILED:
            raise
        # KIP-848 and share groups show no member while one has a topic that the user may not see.
        group, has_hidden_members = await _as_listed(cluster, name), True
    rows = await lags(cluster, name, group)
    if group is None and not rows:
        raise BrokerError(Error.GROUP_ID_NOT_FOUND, f"describe group {name!r}")
    has_hidden_topics = has_hidden_members or await groups.has_hidden_topics(cluster, name)
    return GroupStatus(group, rows, has_hidden_topics, has_hidden_members)


async def group_list(cluster: ClusterClient, *, shared: bool = False) -> list[Json]:
    """The groups that commit offsets or, with `shared`, the share groups."""
    return [
        await _summary(cluster, each)
        for each in await groups.list_all(cluster, shared=shared)
        if not each.group_id.startswith((DELAY_PREFIX, REDRIVE_PREFIX))  # Shown with the queues.
    ]


async def group_detail(cluster: ClusterClient, name: str) -> Json:
    status = await find(cluster, name)
    state, protocol, members = status.group or ("Unknown", "unknown", [])
    # A classic member's assignment also names topics that the user may not describe.
    visible = {each.topic for each in status.partitions}
    members = [
        each._replace(partitions=[key for key in each.partitions if key[0] in visible])
        for each in members
    ]
    readers = defaultdict[TopicPartition, list[groups.MemberDescription]](list)
    for member in members:
        for key in member.partitions:
            readers[key].append(member)  # In a share group, a partition may have several.
    known, others = list[Json](), list[Json]()
    for each in status.partitions:
        row, own = each._asdict(), readers[each.topic, each.partition]
        del row["member"]
        row["lag"] = None if each.end is None else each.lag
        row["client"] = ",".join(dict.fromkeys(m.client_id for m in own)) if own else None
        row["host"] = ",".join(dict.fromkeys(m.host for m in own)) if own else None
        is_known = own or each.committed is not None or protocol == groups.SHARE
        (known if is_known else others).append(row)
    return {
        "group": name,
        "state": state,
        "protocol": protocol,
        **status.lag_fields(),
        "members": [each._asdict() for each in members],
        **({"hidden_members": True} if status.has_hidden_members else {}),
        "partitions": known,
        **({"other_partitions": others} if others else {}),
    }


async def _summary(cluster: ClusterClient, listed: ListedGroup) -> Json:
    row: Json = {"group": listed.group_id, "state": listed.group_state, "members": None}
    try:
        status = await find(cluster, listed.group_id)
    except BrokerError as error:
        if error.code == Error.GROUP_ID_NOT_FOUND:  # Deleted meanwhile, or of an unknown type.
            return row | {"lag": 0, "topics": []}
        if error.code != Error.GROUP_AUTHORIZATION_FAILED:
            raise
        # Describe on the cluster lists every group.
        return row | {"lag": None, "unknown_lag": [NOT_AUTHORIZED], "topics": []}
    if status.group and not status.has_hidden_members:
        row |= {"state": status.group.state, "members": len(status.group.members)}
    return row | status.lag_fields() | {"topics": sorted({p.topic for p in status.partitions})}


async def _as_listed(cluster: ClusterClient, name: str) -> GroupDescription | None:
    listed = [*await groups.list_all(cluster), *await groups.list_all(cluster, shared=True)]
    found = next((each for each in listed if each.group_id == name), None)
    return GroupDescription(found.group_state, found.group_type.lower(), []) if found else None
