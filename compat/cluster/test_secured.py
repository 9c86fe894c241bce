"""Three brokers that log in to one another over TLS, on a listener of their own."""

import ssl
from contextlib import closing

from compat.harness.broker_process import HOST
from compat.harness.kbroker_cluster import KbrokerCluster
from compat.harness.secured import secured_settings
from kbroker.protocol.errors import Error
from tests.support import requests, stock
from tests.support.commands import Commands
from tests.support.secured import jaas, java_settings, log_in, properties_file
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.support.wire import Wire


def test_it_replicates_and_no_client_poses_as_a_broker(etcd, tmp_path):
    settings, authority = secured_settings(tmp_path)
    settings |= {
        "listener.security.protocol.map": "PEER:SASL_SSL",
        "inter.broker.listener.name": "PEER",
        "listener.name.peer.ssl.client.auth": "required",
        "listener.name.peer.scram-sha-512.sasl.jaas.config": jaas(
            "scram.Scram", username="broker", password="b"
        ),
        "super.users": "User:admin;User:broker",
        "default.replication.factor": 3,
        "min.insync.replicas": 2,
    }
    login = (
        "--command-config",
        properties_file(tmp_path / "admin.txt", java_settings("admin", authority)),
    )
    with closing(KbrokerCluster(etcd, settings)) as cluster:
        for broker in cluster.nodes.values():
            broker.settings["listeners"] = f"SASL_SSL://{broker.bootstrap_servers},PEER://{HOST}:0"
        Commands()("users", "set", "broker", "--data-dir", cluster[1].data_dir, stdin=b"b\n")
        cluster.start(1)
        cluster.start()
        kbroker = Commands(cluster.bootstrap_servers)
        kbroker("topics", "create", "t", "--partitions", 3, *login)
        librdkafka = {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "PLAIN",
            "ssl_ca_location": str(authority.path),
        }
        librdkafka |= {"sasl_username": "admin", "sasl_password": "admin-secret"}
        writer = stock.producer(cluster.bootstrap_servers, transactional_id="x", **librdkafka)
        writer.init_transactions(TIMEOUT_S)
        writer.begin_transaction()
        for index in range(3):
            writer.produce("t", b"x" * 100_000, partition=index)
        writer.commit_transaction(TIMEOUT_S)
        with Wire(
            cluster[1].bootstrap_servers, tls=ssl.create_default_context(cafile=authority.path)
        ) as wire:
            log_in(wire, "admin")
            assert (
                requests.fetch(wire, "t", 0, replica_id=2).error_code
                == Error.TOPIC_AUTHORIZATION_FAILED
            )
        cluster.kill(1)
        wait_until(lambda: len(kbroker.records("t", *login)) == 3)
