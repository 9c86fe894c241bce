from compat.behaviour import differences
from compat.behaviour.admin_requests import (
    BROKER,
    BROKER_LOGGER,
    CLIENT_METRICS,
    OWN_TOPIC_SETTINGS,
    TOPIC,
    UNUSUAL,
    Admin,
)
from compat.behaviour.group_requests import Group
from compat.behaviour.scenario import scenario
from kbroker.config.broker import TOPIC_DEFAULTS, BrokerConfig
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs

OWN_BROKER_SETTINGS = {
    *OWN_TOPIC_SETTINGS,
    *(
        name
        for name in BrokerConfig.declared
        if name.startswith(("etcd.", "http.", "audit.", "channels.", "schema.registry."))
    ),
    *(name for name in BrokerConfig.declared if name.endswith(".max.count")),
    "allow.everyone.if.no.acl.found",  # Kafka leaves these two to its authorizer.
    "super.users",
    "connection.handshake.timeout.ms",
    "delay.max.waiting.records",
    "log.journal.bytes",
    "log.reserved.disk.bytes",
    "replication.factor.cap.enable",
    "sasl.oauthbearer.header.urlencode",  # Kafka lists it only for clients.
    "sasl.scram.initial.users",
}
OWN_DEFAULTS = {
    "authorizer.class.name",  # Null, where Kafka's is empty.
    "broker.session.timeout.ms",
    "group.consumer.max.size",
    "group.max.size",
    "queued.max.request.bytes",
    "sasl.enabled.mechanisms",
    "sasl.login.connect.timeout.ms",  # Kafka waits without a bound.
    "sasl.login.read.timeout.ms",
    "sasl.mechanism.inter.broker.protocol",
    "ssl.keystore.type",
    "ssl.truststore.type",
}
# The harness gives these to Kafka alone, or with an address or a folder.
OF_THE_PROCESS = {
    "advertised.listeners",
    "controller.listener.names",
    "listener.security.protocol.map",
    "listeners",
    "log.dirs",
    "node.id",
    "offsets.topic.replication.factor",
    "transaction.state.log.min.isr",
    "transaction.state.log.replication.factor",
}
DYNAMIC_IN_KAFKA = {
    "errors.deadletterqueue.auto.create.topics.enable",
    "errors.deadletterqueue.topic.name.prefix",
    "group.consumer.assignment.interval.ms",
    "log.cleaner.backoff.ms",
    "log.cleaner.dedupe.buffer.size",
    "producer.id.expiration.ms",
    "sasl.jaas.config",
    "sasl.login.refresh.window.factor",
    "ssl.client.auth",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    *(name for name in BrokerConfig.declared if name.startswith(("ssl.key", "ssl.truststore"))),
}
SHARED = {*BrokerConfig.declared, *TOPIC_DEFAULTS} - OWN_BROKER_SETTINGS - OF_THE_PROCESS


@scenario(tuned=True, version=Api.DESCRIBE_CONFIGS.versions)
def every_topic_setting(client, version):
    topic = TOPIC, client.topic(1, {"retention.ms": " +05 ", "cleanup.policy": "compact, delete"})
    for synonyms in True, False:
        Admin(client).describe(topic, (TOPIC, client.topic()), version=version, synonyms=synonyms)


@scenario(settings=UNUSUAL)
def static_defaults(client):
    admin = Admin(client)
    admin.describe((TOPIC, client.topic()), (TOPIC, client.topic(1, {"segment.ms": 5})))
    admin.describe((BROKER, str(admin.node_id)), keys=sorted(set(UNUSUAL) & set(TOPIC_DEFAULTS)))


@scenario
def chosen_keys(client):
    topic = TOPIC, client.topic()
    for keys in [], ["nonsense"], ["segment.ms", "flush.ms", "segment.ms", "log.roll.ms"]:
        Admin(client).describe(topic, topic, keys=keys)


@scenario
def documentation(client):
    request = DescribeConfigsRequest([WantedConfigs(TOPIC, client.topic(), ["retention.ms"])])
    request.include_documentation = True
    client.call(request, view=lambda reply: bool(reply.results[0].configs[0].documentation))


@scenario
def offsets_topic(client):
    Group(client)
    Admin(client).describe((TOPIC, "__consumer_offsets"))


@scenario(version=[1, 4])
def refusals(client, version):
    for resource in (
        (TOPIC, client.name()),
        (TOPIC, ""),
        (TOPIC, "a b"),
        (BROKER, "99"),
        (BROKER, "one"),
        (0, "a"),
        (99, "a"),
    ):
        Admin(client).describe(resource, version=version)
    Admin(client).describe(version=version)


@scenario(tuned=True, name=sorted(SHARED))
def broker_setting(client, name):
    admin = Admin(client)
    difference = (
        differences.OWN_DEFAULTS if name in OWN_DEFAULTS else differences.FEWER_BROKER_SETTINGS
    )
    with client.differs(difference, when=name in DYNAMIC_IN_KAFKA | OWN_DEFAULTS):
        admin.describe((BROKER, str(admin.node_id)), keys=[name])


@scenario(tuned=True)
def cluster_defaults(client):
    Admin(client).describe((BROKER, ""))


@scenario
def own_settings(client):
    broker = WantedConfigs(BROKER, str(Admin(client).node_id), sorted(OWN_BROKER_SETTINGS))
    for wanted in WantedConfigs(TOPIC, client.topic(), sorted(OWN_TOPIC_SETTINGS)), broker:
        with client.differs(differences.OWN_SETTINGS):
            client.call(DescribeConfigsRequest([wanted]))


@scenario
def setting_of_an_absent_part(client):
    admin = Admin(client)
    with client.differs(differences.FEWER_BROKER_SETTINGS):
        admin.describe((BROKER, str(admin.node_id)), keys=["num.io.threads"])


@scenario
def loggers_and_client_metrics(client):
    admin = Admin(client)
    for resource in (BROKER_LOGGER, str(admin.node_id)), (CLIENT_METRICS, client.name()):
        with client.differs(differences.NO_LOGGERS_OR_CLIENT_METRICS):
            admin.describe(resource, keys=["nonsense"])
