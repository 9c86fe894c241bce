"""Real Kafka: KRaft nodes, each both broker and controller."""

import re
import uuid

from compat.harness.broker_group import NODES, BrokerGroup
from compat.harness.broker_process import HOST, BrokerProcess, setting_text
from compat.harness.kafka_jars import java_command, run_tool
from compat.harness.ports import free_ports

# What Kafka's own start script passes, less JMX and the garbage collector's log.
STOCK_JVM_FLAGS = (
    "-Xms1G",
    "-Xmx1G",
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
)

# The internal topics' defaults need three nodes.
SINGLE_NODE_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}
REPLICATED_SETTINGS = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


class RealKafka(BrokerProcess):
    """Kafka with its defaults, apart from `settings` and what a single node needs."""

    name = "Kafka"
    ready_pattern = re.compile(rb"Kafka Server started")
    jvm_flags = STOCK_JVM_FLAGS
    controller_port = 0
    cluster_id = None

    def _prepare(self):
        if not self.port:
            self.port, self.controller_port = free_ports(2)
        clients = f"PLAINTEXT://{self.bootstrap_servers}"
        controller = f"{HOST}:{self.controller_port}"
        settings = {
            **SINGLE_NODE_SETTINGS,
            "listeners": f"{clients},CONTROLLER://{controller}",
            "advertised.listeners": clients,
            "log.dirs": self.data_dir,
            **self.settings,
        }
        settings.setdefault("controller.quorum.voters", f"{settings['node.id']}@{controller}")
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{k}={setting_text(v)}\n" for k, v in settings.items()))
        if not (self.data_dir / "meta.properties").exists():
            cluster_id = self.cluster_id or _new_cluster_id()
            run_tool("kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", properties)
        return java_command("kafka.Kafka", properties, jvm_flags=self.jvm_flags, log_level="INFO")


class ShortLivedKafka(RealKafka):
    """For tests, which end before the optimising compiler has paid for itself. Never time it."""

    jvm_flags = "-Xmx1G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.awt.headless=true"


class KafkaCluster(BrokerGroup):
    """Three nodes with Kafka's defaults, apart from `settings`."""

    name = "Kafka"

    def __init__(self, settings=None):
        super().__init__()
        ports = {node: free_ports(2) for node in NODES}
        voters = ",".join(f"{node}@{HOST}:{pair[1]}" for node, pair in ports.items())
        shared = REPLICATED_SETTINGS | {"controller.quorum.voters": voters} | (settings or {})
        cluster_id = _new_cluster_id()
        for node in NODES:
            broker = self.add(node, RealKafka(shared | {"node.id": node}))
            broker.cluster_id, (broker.port, broker.controller_port) = cluster_id, ports[node]


def _new_cluster_id():
    return uuid.uuid4().hex[:21] + "A"  # 16 bytes in unpadded base64
