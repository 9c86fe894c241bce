"""An etcd that is set up otherwise than kbroker expects: a broker copes, or names the cause."""

import socket
import socketserver
import struct
import threading
from contextlib import closing

import pytest
from cryptography.x509 import ExtendedKeyUsageOID

from compat.cluster.test_membership import refusal_of
from compat.harness.broker_process import HOST
from compat.harness.etcd import Etcd
from compat.harness.kbroker_cluster import KbrokerCluster
from compat.harness.kbroker_process import KbrokerProcess
from tests.support.certificates import Authority
from tests.support.commands import Commands

IMPATIENT = {"initial.broker.registration.timeout.ms": 1}


def cause_at(url, settings=None):
    with closing(KbrokerProcess(IMPATIENT | (settings or {}), arguments=["--etcd", url])) as broker:
        line = refusal_of(broker)
    assert "start etcd" not in line
    return line


def test_a_restart_after_a_kill_waits_for_as_long_as_etcd_granted():
    """The broker asks for 1 s and gets 8 s. Going by its own setting, it would give up at 5 s."""
    with (
        Etcd(flags={"election-timeout": 5000}) as etcd,
        KbrokerCluster(etcd, {"broker.session.timeout.ms": 1000}, nodes=[1]) as cluster,
    ):
        cluster.kill()
        cluster.start()
        cluster.await_brokers(1)
        assert "etcd grants no session under 8 s" in cluster[1].log()


def test_a_full_database():
    with Etcd(flags={"quota-backend-bytes": 1}) as etcd:
        assert "etcdctl alarm disarm" in cause_at(etcd.urls[0])


def test_users_of_etcds_own():
    with Etcd() as etcd, KbrokerCluster(etcd, IMPATIENT, nodes=[1]) as cluster:
        etcd.call("auth/user/add", name="root", password="secret")
        etcd.call("auth/role/add", name="root")
        etcd.call("auth/user/grant", user="root", role="root")
        etcd.call("auth/enable")
        assert "etcdctl auth disable" in Commands(cluster.bootstrap_servers)("cluster", "status")
        cluster.kill()
        seed = "metadata", "seed", "--data-dir", cluster[1].data_dir, "--etcd", etcd.urls[0]
        for line in refusal_of(cluster[1]), Commands().error(*seed):
            assert "etcdctl auth disable" in line
            assert "start etcd" not in line


def test_a_server_certificate_without_client_auth(tmp_path):
    authority = Authority(tmp_path)
    server = authority.issue("etcd", usages=[ExtendedKeyUsageOID.SERVER_AUTH])
    flags = {"cert-file": server, "key-file": server, "trusted-ca-file": authority.path}
    settings = {
        "etcd.ssl.ca.location": authority.path,
        "etcd.ssl.certificate.location": authority.issue("broker"),
    }
    with Etcd(flags=flags | {"client-cert-auth": "true"}) as etcd:
        assert "must allow clientAuth" in cause_at(etcd.urls[0], settings)


class _GrpcOnlyPort(socketserver.BaseRequestHandler):
    """It stands in for the client port of an etcd that serves HTTP on another."""

    def handle(self):
        self.request.recv(1)
        self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.request.close()


@pytest.fixture
def grpc_only_url():
    with socketserver.TCPServer((HOST, 0), _GrpcOnlyPort) as server:
        serving = threading.Thread(target=server.serve_forever, args=[0.01])
        serving.start()
        yield f"http://{HOST}:{server.server_address[1]}"
        server.shutdown()
        serving.join()


def test_a_port_that_serves_only_grpc(grpc_only_url):
    assert "--listen-client-http-urls" in cause_at(grpc_only_url)
