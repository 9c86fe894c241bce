from compat.behaviour import differences
from compat.behaviour.admin_requests import APPEND, DELETE, GROUP, SET, UNUSUAL, Admin
from compat.behaviour.consumer_requests import ConsumerGroup, known_topic
from compat.behaviour.scenario import scenario
from kbroker.config.group import DEAD_LETTER_TOPIC, GroupConfig
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.list_config_resources import ListConfigResourcesRequest

# The harness gives the first to Kafka alone, and the others are kbroker's own.
LEFT_OUT = {
    "share.assignment.interval.ms",
    "errors.deadletterqueue.set.by",
    "share.acquire.mode",
    "share.filter.tags",
    "share.retry.backoff.ms",
}
KEYS = sorted(GroupConfig.declared.keys() - LEFT_OUT)
SESSION, HEARTBEAT = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"


def _is_listed(client, name):
    def view(reply):
        return [each for each in reply.config_resources if each.resource_name == name]

    client.call(ListConfigResourcesRequest([GROUP]), view=view)


@scenario(tuned=True, version=Api.DESCRIBE_CONFIGS.versions)
def set_and_delete(client, version):
    group, admin = ConsumerGroup(client), Admin(client)
    resource, ann = (GROUP, group.id), group.consumer("ann", known_topic(client))
    for change in (
        lambda: admin.change((resource, [(SESSION, SET, "50000")]), validate_only=True),
        lambda: admin.change((resource, [(SESSION, SET, "50000"), (HEARTBEAT, SET, "7000")])),
        lambda: admin.change((resource, [(HEARTBEAT, DELETE, None)])),
        lambda: admin.replace((resource, [(HEARTBEAT, "6000")])),
        lambda: admin.replace((resource, [])),
    ):
        change()
        admin.catch_up_with_broker_settings()
        admin.describe(resource, keys=KEYS, version=version)
        _is_listed(client, group.id)
        ann.join()


@scenario(tuned=True, key=KEYS)
def values(client, key):
    for value in [
        *map(str, [-1, 0, 2, 9, 10, 11, 99, 100, 5000, 5001, 15000, 15001, 60001, 1.5]),
        *["true", "read_committed", "earliest", "__dlq", "by_duration:", "by_duration:P1DT0.5S"],
        "compat-dlq",
        "",
        None,
    ]:
        differs = key == DEAD_LETTER_TOPIC and value not in ("__dlq", "compat-dlq", "", None)
        with client.differs(differences.UNUSABLE_DEAD_LETTER_TOPIC, when=differs):
            Admin(client).change(((GROUP, client.name()), [(key, SET, value)]), validate_only=True)


@scenario(tuned=True)
def refusals(client):
    admin, resource = Admin(client), (GROUP, client.name())
    for changes in (
        [("nonsense", SET, "1")],
        [("nonsense", DELETE, None)],
        [(f"group.{SESSION}", SET, "50000")],
        [(SESSION, APPEND, "50000")],
        [(SESSION, SET, "50000"), (SESSION, SET, "50000")],
        [(SESSION, SET, "7000"), (HEARTBEAT, SET, "7000")],
    ):
        admin.change((resource, changes))
    admin.change(((GROUP, ""), [(SESSION, SET, "50000")]))
    admin.replace(((GROUP, ""), [(SESSION, "50000")]))
    admin.describe((GROUP, ""), keys=KEYS)


@scenario
def streams_groups(client):
    key = "streams.session.timeout.ms"
    admin, resource = Admin(client), (GROUP, client.name())
    with client.differs(differences.FEWER_GROUP_SETTINGS):
        admin.describe(resource, keys=[key])
    with client.differs(differences.FEWER_GROUP_SETTINGS):
        admin.change((resource, [(key, SET, "50000")]), validate_only=True)


@scenario(settings=UNUSUAL)
def static_defaults(client):
    Admin(client).describe((GROUP, client.name()), keys=KEYS)
