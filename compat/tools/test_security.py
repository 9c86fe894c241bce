"""Kafka's own tools, and so the Java client, against a broker with TLS, SASL and ACLs."""

import pytest

from compat.harness.kafka_jars import run_tool
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.secured import secured_settings
from tests.support.secured import java_settings, properties_file

TOOLS = "org.apache.kafka.tools"


def test_a_user_is_made_given_rights_and_served(tmp_path):
    settings, authority = secured_settings(tmp_path)
    settings |= {"group.initial.rebalance.delay.ms": 0, "connections.max.reauth.ms": 60_000}
    with KbrokerProcess(settings) as broker:

        def run(tool, *arguments, user="admin", mechanism="PLAIN", **options):
            file = properties_file(
                tmp_path / "client.txt", java_settings(user, authority, mechanism)
            )
            address = "--bootstrap-server", broker.bootstrap_servers, "--command-config", file
            return run_tool(tool, *address, *arguments, **options)

        for mechanism in "SCRAM-SHA-256", "SCRAM-SHA-512":
            credential = f"{mechanism}=[password=ann-secret]"
            run(f"{TOOLS}.ConfigCommand", "--alter", "--user", "ann", "--add-config", credential)
        rights = "--producer", "--consumer", "--topic", "t", "--group", "g"
        run(f"{TOOLS}.AclCommand", "--add", "--allow-principal", "User:ann", *rights)
        as_ann = {"user": "ann", "mechanism": "SCRAM-SHA-256"}
        run(f"{TOOLS}.ConsoleProducer", "--topic", "t", stdin="first\n", **as_ann)
        reading = "--topic", "t", "--group", "g", "--from-beginning", "--max-messages", 1
        as_ann["mechanism"] = "SCRAM-SHA-512"
        assert "first\n" in run(f"{TOOLS}.consumer.ConsoleConsumer", *reading, **as_ann)
        with pytest.raises(RuntimeError, match="TopicAuthorizationException"):
            run(f"{TOOLS}.TopicCommand", "--delete", "--topic", "t", **as_ann)
