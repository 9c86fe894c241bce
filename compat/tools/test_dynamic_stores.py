"""A listener's stores, changed with kafka-configs, and the same changes on real Kafka."""

import pytest
from cryptography import x509

from compat.harness.broker_process import HOST
from compat.harness.kafka_jars import run_tool
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from compat.harness.real_kafka import ShortLivedKafka
from kbroker.protocol.errors import Error
from tests.support.certificates import Authority, certificate_in, pkcs12_of, trusting
from tests.support.secured import of_listener, properties_file, shown_certificate
from tests.support.settings import ALL_BROKERS, THIS_BROKER, alter, described
from tests.support.waiting import wait_until
from tests.support.wire import Wire

PASSWORD = "store-secret"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def stores(authority):
    return {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": pkcs12_of(authority.issue("broker"), PASSWORD),
        "ssl.keystore.password": PASSWORD,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.path,
    }


def test_a_renewal_hook(authority, stores, tmp_path):
    client = properties_file(tmp_path / "client.txt", {"security.protocol": "SSL", **stores})
    renewed = authority.issue("renewed", "CN=broker")
    values = of_listener(
        "ssl", keystore_location=pkcs12_of(renewed, "hush"), keystore_password="hush"
    )
    with KbrokerProcess({"listeners": f"SSL://{HOST}:0", **stores}) as broker:
        run_tool(
            "org.apache.kafka.tools.ConfigCommand",
            *("--bootstrap-server", broker.bootstrap_servers, "--command-config", client),
            *("--alter", "--broker", 1, "--add-config"),
            ",".join(f"{name}={value}" for name, value in values.items()),
        )
        shown = shown_certificate(broker.bootstrap_servers, trusting(authority))
        assert shown == certificate_in(renewed)
        assert "hush" not in broker.log()


@pytest.mark.release
def test_kafka_accepts_refuses_and_describes_the_same(authority, stores, tmp_path):
    def keystore(pem, listener="ssl", **others):
        return of_listener(listener, keystore_location=pkcs12_of(pem, PASSWORD), **others)

    renewed, other = authority.issue("renewed", "CN=broker"), Authority(tmp_path, "other")
    good = keystore(renewed, keystore_password=PASSWORD)
    faults = {
        "absent": of_listener("ssl", keystore_location=tmp_path / "absent"),
        "password": keystore(renewed, keystore_password="wrong"),
        "key password": keystore(renewed, key_password="wrong"),
        "subject": keystore(authority.issue("stranger")),
        "names": keystore(authority.issue("a", "CN=broker", hosts=[x509.DNSName("localhost")])),
        "authority": keystore(other.issue("b", "CN=broker")),
        "truststore": of_listener("ssl", truststore_location=other.path),
        "no listener": {"ssl.keystore.location": renewed.with_suffix(".p12")},
    }

    def story(broker):
        address, tls = broker.bootstrap_servers, trusting(authority)
        with Wire(address, tls=tls) as wire:
            codes = {name: alter(wire, THIS_BROKER, values) for name, values in faults.items()}
            codes["cluster"] = alter(wire, ALL_BROKERS, good)
            assert [alter(wire, THIS_BROKER, good) for _ in range(2)] == [Error.NONE] * 2
            wait_until(lambda: shown_certificate(address, tls) == certificate_in(renewed))
            wait_until(lambda: good.keys() <= described(wire, THIS_BROKER).keys(), pause_s=0.1)
            configs = described(wire, THIS_BROKER)
        return codes, [configs[name] for name in good]

    port, controller = free_ports(2)
    kafka = ShortLivedKafka(
        {
            "listeners": f"SSL://{HOST}:{port},CONTROLLER://{HOST}:{controller}",
            "advertised.listeners": f"SSL://{HOST}:{port}",
            "listener.security.protocol.map": "SSL:SSL,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "SSL",
            **stores,
        }
    )
    kafka.port, kafka.controller_port = port, controller
    with kafka, KbrokerProcess({"listeners": f"SSL://{HOST}:0", **stores}) as broker:
        assert story(broker) == story(kafka)
