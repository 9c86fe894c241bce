"""The ACLs that a share group's dead-letter settings require, for both AlterConfigs APIs.

The broker copies records on behalf of the user who names the topic or enables copies. So that user
needs READ on the group's topics, and WRITE on the dead-letter topic, with CREATE if it is absent.
A group may subscribe to other topics later, so the user is stored with the settings, and
`share.dead_letters` checks the same ACLs before each write.
"""

from collections.abc import Sequence

from kbroker.api.call import Call
from kbroker.config.group import DEAD_LETTER_COPY, DEAD_LETTER_TOPIC, DEAD_LETTERS_SET_BY
from kbroker.config.value_types import trim
from kbroker.controller.config_manager import ConfigManager
from kbroker.controller.config_rules import ConfigAlteration, ConfigChange
from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.controller.records import ConfigRecord, MetadataVersion
from kbroker.protocol import resources
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    WantedShareGroup,
)
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.errors import ClientError, check
from kbroker.rpc.retry import retry
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import filter_in_steps, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced

_SET, _DELETE = resources.AlterConfigOp.SET, resources.AlterConfigOp.DELETE
_NAMES = DEAD_LETTER_TOPIC, DEAD_LETTER_COPY, DEAD_LETTERS_SET_BY
COORDINATOR_DELAYS_MS = 20, 100, 500, 1000, 2000


async def alter_if_allowed(
    alterations: Sequence[ConfigAlteration], call: Call, *, validate_only: bool
) -> list[ConfigRecord | ApiError]:
    """Returns one outcome for each alteration."""
    allowed, pacer = [], Pacer()
    errors: list[ApiError | None] = []
    for alteration in alterations:
        try:
            is_of_group = alteration.resource_type == ResourceType.GROUP
            allowed.append(await _authorized(alteration, call) if is_of_group else alteration)
            errors.append(None)
        except ApiError as error:
            errors.append(error.with_traceback(None))
        await pacer.breathe()
    outcomes = iter(
        await ConfigManager(call.controller, call.config, call.listener_stores).alter(
            allowed, validate_only=validate_only
        )
    )
    return await paced(list_in_steps(error or next(outcomes) for error in errors))


async def _authorized(alteration: ConfigAlteration, call: Call) -> ConfigAlteration:
    """Returns the alteration with the change that it implies for the stored user."""
    image, authorizer, group_id = call.image, call.authorizer, alteration.resource_name
    given = {
        change.name: "" if change.operation == _DELETE else trim(change.value or "")
        for change in await paced(filter_in_steps(lambda c: c.name in _NAMES, alteration.changes))
    }
    if not given:
        return alteration
    # AlterConfigs may send the stored user back as described, and replaces it with the rest.
    if DEAD_LETTERS_SET_BY in given and not alteration.replaces_all:
        message = f"The broker sets {DEAD_LETTERS_SET_BY}, when {DEAD_LETTER_TOPIC} is set."
        raise ApiError(Error.INVALID_CONFIG, message)
    turns_copies_on = given.get(DEAD_LETTER_COPY, "").lower() == "true"
    if not (DEAD_LETTER_TOPIC in given or turns_copies_on or alteration.replaces_all):
        return alteration
    kept = {} if alteration.replaces_all else image.configs_of(ResourceType.GROUP, group_id)
    target = given.get(DEAD_LETTER_TOPIC, trim(kept.get(DEAD_LETTER_TOPIC, "")))
    set_by = ConfigChange(DEAD_LETTERS_SET_BY, _DELETE, None)
    if authorizer.is_checked and target:
        await _check_acls(group_id, target, call)
    can_store = image.metadata_version >= MetadataVersion.V0_2
    if authorizer.is_checked and can_store and (target or turns_copies_on):
        set_by = ConfigChange(DEAD_LETTERS_SET_BY, _SET, f"{authorizer.user}@{authorizer.host}")
    others = filter_in_steps(lambda change: change.name != DEAD_LETTERS_SET_BY, alteration.changes)
    return alteration._replace(changes=[*await paced(others), set_by])


async def _check_acls(group_id: str, target: str, call: Call) -> None:
    authorizer, pacer = call.authorizer, Pacer()
    authorizer.require(Operation.WRITE, Resource.TOPIC, target)
    is_created = call.config.creates_dead_letter_topics and target not in call.image.topics
    if is_created and not authorizer.may(Operation.CREATE, Resource.CLUSTER):
        authorizer.require(Operation.CREATE, Resource.TOPIC, target)
    for source in await _topics_of(group_id, call):
        authorizer.require(Operation.READ, Resource.TOPIC, source)
        await pacer.breathe()


async def _topics_of(group_id: str, call: Call) -> list[str]:
    """The topics in which the group has offsets. The broker asks with its own principal."""
    if OFFSETS_TOPIC not in call.image.topics:
        return []
    request = DescribeShareGroupOffsetsRequest([WantedShareGroup(group_id, None)])
    brokers = call.brokers

    async def attempt() -> list[str]:
        (found,) = (await brokers.ask_coordinator(OFFSETS_TOPIC, group_id, request)).groups
        check(found.error_code, "find the group's topics", found.error_message)
        return [topic.topic_name for topic in found.topics]

    try:
        return await retry(attempt, COORDINATOR_DELAYS_MS)
    except ClientError as error:
        message = f"The rights to the group's topics cannot be checked now: {error}"
        raise ApiError(Error.COORDINATOR_NOT_AVAILABLE, message) from None
