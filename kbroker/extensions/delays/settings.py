"""The settings of delay topics, and the rules for a topic that has them."""

from kbroker.config.setting import Setting
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import TEXT, integer, one_of, trim
from kbroker.controller.image import INTERNAL_TOPICS, MetadataImage
from kbroker.controller.topic_names import check_name
from kbroker.controller.topic_policies import PlannedConfigs
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.security.acls import Operation, Resource
from kbroker.security.authorizer import Authorizer

# fmt: off
TARGET = Setting(
    "delay.target.topic", TEXT, "",
    "Each record is appended to that topic when its header `deliver-at-ms` or "
    "`deliver-after-ms` says so.")
PARTITIONER = Setting(
    "delay.partitioner", one_of("murmur2", "crc32"), "murmur2",
    "How a key picks its partition there: as in Java, or with `crc32` as in librdkafka.")
MAX_WAITING_RECORDS = Setting(
    "delay.max.waiting.records", integer(1), 20_000_000,
    "While this many wait on one broker, at 16 bytes each, its delay topics refuse writes.")
# fmt: on


def force_checks(config: TopicConfig) -> None:
    """Each record's headers are checked, and its delay counts from the broker's time, since a
    producer's timestamp may be anything."""
    if config[TARGET]:
        config.forces_decoding = config.forces_append_time = True


def check_target(
    name: str, config: TopicConfig, image: MetadataImage, planned: PlannedConfigs
) -> None:
    """Follows the chain of targets, which must end in an ordinary topic."""
    if not (target := config[TARGET]):
        return
    if config.is_compacted:
        raise _invalid(f"a topic with {TARGET.name} must not be compacted")
    chain, others = {name}, planned()
    while target:
        try:
            check_name(target)
        except ApiError as error:
            raise _invalid(f"{TARGET.name}: {error.message}") from None
        if target in INTERNAL_TOPICS:
            raise _invalid(f"{TARGET.name} must not be internal.")
        if target in chain:
            raise _invalid(f"{TARGET.name} would make a loop.")
        chain.add(target)
        configs = others.get(target, image.configs_of(ResourceType.TOPIC, target))
        target = trim(configs.get(TARGET.name, ""))
    if name in INTERNAL_TOPICS:
        raise _invalid(f"An internal topic has no {TARGET.name}.")


def check_target_acls(source: str, target: str, authorizer: Authorizer) -> None:
    """The broker will copy records from the source to the target on this user's behalf."""
    if target:
        authorizer.require(Operation.WRITE, Resource.TOPIC, target)
        authorizer.require(Operation.READ, Resource.TOPIC, source)


def _invalid(message: str) -> ApiError:
    return ApiError(Error.INVALID_CONFIG, message)
