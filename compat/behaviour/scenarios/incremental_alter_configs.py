from compat.behaviour import differences
from compat.behaviour.admin_requests import (
    APPEND,
    BROKER,
    DELETE,
    SET,
    SUBTRACT,
    TOPIC,
    UNUSUAL,
    Admin,
)
from compat.behaviour.scenario import scenario
from kbroker.protocol.apis import Api

VERSIONS = Api.INCREMENTAL_ALTER_CONFIGS.versions
POLICY = "cleanup.policy"


@scenario(version=VERSIONS)
def merges(client, version):
    admin, topic = Admin(client), (TOPIC, client.topic(1, {"segment.ms": 5, "flush.ms": 6}))
    changes = [("retention.ms", SET, "7"), ("flush.ms", DELETE, "x"), ("nonsense", DELETE, None)]
    for validate_only in True, False:
        admin.change((topic, changes), version=version, validate_only=validate_only)
        admin.catch_up()
        admin.describe(topic, keys=["retention.ms", "segment.ms", "flush.ms"])


@scenario(start=["", "compact, delete"], operation=[APPEND, SUBTRACT])
def lists(client, start, operation):
    admin = Admin(client)
    values = ["compact", "delete", "delete,compact", " delete", "compact,", "", "nonsense"]
    topics = [(TOPIC, client.topic(1, {POLICY: start} if start else {})) for _ in values]
    for topic, value in zip(topics, values, strict=True):
        admin.change((topic, [(POLICY, operation, value)]))
    admin.catch_up()
    admin.describe(*topics, keys=[POLICY])


@scenario(version=VERSIONS)
def refusals(client, version):
    admin, topic, good = Admin(client), (TOPIC, client.topic()), [("retention.ms", SET, "7")]
    for changes in (
        [("retention.ms", SET, None)],
        [(POLICY, APPEND, None)],
        [("retention.ms", SET, "x")],
        [("retention.ms", APPEND, "7")],
        [("nonsense", SET, "1")],
        [("nonsense", SUBTRACT, "1")],
        [*good, ("retention.ms", DELETE, None)],
        [("min.compaction.lag.ms", SET, "9"), ("max.compaction.lag.ms", SET, "8")],
        [],
    ):
        admin.change((topic, changes), version=version)
        admin.change(((TOPIC, client.name()), changes), version=version)
    for resource in (TOPIC, ""), (TOPIC, "a b"), (BROKER, "99"), (BROKER, "x"), (0, "a"), (99, "a"):
        admin.change((resource, good), version=version)
    admin.change((topic, good), ((TOPIC, client.name()), good), (topic, []), version=version)


@scenario
def unknown_operation(client):
    admin, topic, changes = Admin(client), (TOPIC, client.topic()), [("retention.ms", 9, "7")]
    admin.change(((BROKER, ""), changes), validate_only=True)
    with client.differs(differences.NO_UNKNOWN_SERVER_ERROR):
        admin.change((topic, changes))


@scenario
def value_too_long(client):
    change = (
        "leader.replication.throttled.replicas",
        APPEND,
        ",".join(f"{n}:1" for n in range(3000)),
    )
    more = *change[:2], change[2].replace(":1", ":2")
    admin, topic = Admin(client), (TOPIC, client.topic())
    admin.change((topic, [change]))
    admin.change((topic, [more]))


@scenario(name=["", "1"], tuned=True)
def what_a_broker_takes(client, name):
    for change in (
        ("log.retention.ms", SET, "x"),
        ("log.retention.ms", SET, "0"),
        ("log.retention.ms", SET, "-5"),
        ("log.retention.ms", APPEND, "1"),
        ("log.retention.hours", SET, "1"),
        ("log.retention.hours", DELETE, None),
        ("log.segment.bytes", SET, "1"),
        ("log.cleanup.policy", APPEND, "compact"),
        ("log.cleanup.policy", SET, "nonsense"),
        ("min.insync.replicas", SET, "1"),
        ("min.insync.replicas", DELETE, None),
        ("node.id", SET, "1"),
        ("auto.create.topics.enable", SET, "false"),
        ("nonsense", SET, "1"),
        ("nonsense", APPEND, "1"),
    ):
        Admin(client).change(((BROKER, name), [change]), validate_only=True)


@scenario(settings=UNUSUAL, name=["", "1"])
def throttled_rates(client, name):
    admin, broker = Admin(client), (BROKER, name)
    rates = [f"{side}.replication.throttled.rate" for side in ("leader", "follower")]
    for operation, value in (SET, "x"), (SET, "-1"), (SET, "0"), (SET, "1000"), (DELETE, None):
        admin.change((broker, [(rate, operation, value) for rate in rates]))
        admin.catch_up_with_broker_settings()
        admin.describe(broker, keys=rates)


@scenario(settings=UNUSUAL)
def layers_of_defaults(client):
    admin, topic = Admin(client), (TOPIC, client.topic())
    cluster, broker = (BROKER, ""), (BROKER, str(admin.node_id))
    names = ["log.retention.ms", "log.segment.bytes", "nonsense"]
    for resource, operation, value in (
        (cluster, SET, "2000000"),
        (broker, SET, "3000000"),
        (cluster, DELETE, None),
        (broker, DELETE, None),
    ):
        admin.change((resource, [(name, operation, value) for name in names]))
        admin.catch_up_with_broker_settings()
        admin.describe(topic, keys=["retention.ms", "segment.bytes"])
        admin.describe(cluster, broker, keys=[*names, "log.retention.hours"])
