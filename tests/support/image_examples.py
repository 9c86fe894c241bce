"""The variables of the three images' documented examples, and a kbroker that runs with them."""

import json
import os
import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.certificates import Authority, pkcs12_of
from tests.support.commands import PROGRAM, TIMEOUT_S

CONTAINERFILE = (Path(__file__).parents[2] / "Containerfile").read_text()
STORE_PASSWORD = "certificatePassword123"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
_SECRETS, _CERTS = "etc/kafka/secrets", "opt/bitnami/kafka/config/certs"
_ADDRESS = re.compile(r"(?<=[/@])(?:[\w.]*):(\d{4,5})\b")


class Example(NamedTuple):
    variables: dict[str, str]
    port: int  # For clients.
    protocol: str = "PLAINTEXT"
    login: tuple[str, str] | None = None
    needs_certificate: bool = False


def _variables(text, prefix="KAFKA_"):
    return {prefix + name: value for name, value in re.findall(r"(\w+)=(\S*)", text)}


_KRAFT = {"CLUSTER_ID": "4L6g3nShT-eMCtK--X86sw"} | _variables("""
    NODE_ID=1 PROCESS_ROLES=broker,controller CONTROLLER_QUORUM_VOTERS=1@broker:29093""")
_APACHE = _KRAFT | _variables("""
    CONTROLLER_LISTENER_NAMES=CONTROLLER LOG_DIRS=/tmp/kraft-combined-logs
    OFFSETS_TOPIC_REPLICATION_FACTOR=1 GROUP_INITIAL_REBALANCE_DELAY_MS=0
    TRANSACTION_STATE_LOG_MIN_ISR=1 TRANSACTION_STATE_LOG_REPLICATION_FACTOR=1
    SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR=1 SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR=1""")
_STORES = _variables("""
    SSL_KEYSTORE_FILENAME=kafka.keystore.jks SSL_TRUSTSTORE_FILENAME=kafka.truststore.jks
    SSL_KEYSTORE_CREDENTIALS=creds SSL_KEY_CREDENTIALS=creds SSL_TRUSTSTORE_CREDENTIALS=creds""")
_JAAS_FILE = {"KAFKA_OPTS": f"-Djava.security.auth.login.config=/{_SECRETS}/broker_jaas.conf"}
_PLAIN_ONLY = _variables("SASL_ENABLED_MECHANISMS=PLAIN SASL_MECHANISM_INTER_BROKER_PROTOCOL=PLAIN")
_ALICE = "alice", "alice-secret"
_BITNAMI = _variables(
    """NODE_ID=0 PROCESS_ROLES=controller,broker CONTROLLER_QUORUM_VOTERS=0@kafka:9093
    CONTROLLER_LISTENER_NAMES=CONTROLLER""",
    "KAFKA_CFG_",
)
_BITNAMI_SECURED = _BITNAMI | _variables("""
    CFG_LISTENERS=SASL_SSL://:9092,CONTROLLER://:9093 CFG_ADVERTISED_LISTENERS=SASL_SSL://:9092
    CFG_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
    CFG_INTER_BROKER_LISTENER_NAME=SASL_SSL CLIENT_LISTENER_NAME=SASL_SSL
    CFG_SASL_MECHANISM_CONTROLLER_PROTOCOL=PLAIN CFG_SASL_MECHANISM_INTER_BROKER_PROTOCOL=PLAIN
    CONTROLLER_USER=controller_user CONTROLLER_PASSWORD=controller_password
    INTER_BROKER_USER=interbroker_user INTER_BROKER_PASSWORD=interbroker_password
    CLIENT_USERS=user CLIENT_PASSWORDS=password
    TLS_TYPE=JKS CERTIFICATE_PASSWORD=certificatePassword123""")

# fmt: off
# confluentinc/kafka-images has only this example with SASL, and kbroker has no Kerberos.
CONFLUENT_KERBEROS = _STORES | _JAAS_FILE | _variables("""
    BROKER_ID=1 ZOOKEEPER_CONNECT=zookeeper:22181 ADVERTISED_LISTENERS=SASL_SSL://localhost:19094
    SECURITY_INTER_BROKER_PROTOCOL=SASL_SSL SASL_MECHANISM_INTER_BROKER_PROTOCOL=GSSAPI
    SASL_ENABLED_MECHANISMS=GSSAPI SASL_KERBEROS_SERVICE_NAME=kafka LOG4J_ROOT_LOGLEVEL=DEBUG""")

EXAMPLES = {
    # docker/examples/docker-compose-files/single-node in apache/kafka.
    "apache-plaintext": Example(_APACHE | _variables("""
        LISTENERS=CONTROLLER://:29093,PLAINTEXT_HOST://:9092,PLAINTEXT://:19092
        ADVERTISED_LISTENERS=PLAINTEXT_HOST://localhost:9092,PLAINTEXT://broker:19092
        LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,\
PLAINTEXT_HOST:PLAINTEXT INTER_BROKER_LISTENER_NAME=PLAINTEXT"""), 9092),
    "apache-sasl": Example(_APACHE | _JAAS_FILE | _PLAIN_ONLY | _variables("""
        LISTENERS=CONTROLLER://:29093,SASL_PLAINTEXT_HOST://:9094,SASL_PLAINTEXT://:19094
        ADVERTISED_LISTENERS=SASL_PLAINTEXT_HOST://localhost:9094,SASL_PLAINTEXT://broker:19094
        LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,\
SASL_PLAINTEXT_HOST:SASL_PLAINTEXT INTER_BROKER_LISTENER_NAME=SASL_PLAINTEXT"""),
        9094, "SASL_PLAINTEXT", _ALICE),
    "apache-ssl": Example(_APACHE | _STORES | _variables("""
        LISTENERS=SSL://:9093,CONTROLLER://:29093,SSL-INTERNAL://:19093
        ADVERTISED_LISTENERS=SSL://localhost:9093,SSL-INTERNAL://broker:19093
        LISTENER_SECURITY_PROTOCOL_MAP=SSL:SSL,CONTROLLER:PLAINTEXT,SSL-INTERNAL:SSL
        INTER_BROKER_LISTENER_NAME=SSL-INTERNAL SSL_CLIENT_AUTH=required
        SSL_ENDPOINT_IDENTIFICATION_ALGORITHM="""), 9093, "SSL", needs_certificate=True),
    "apache-file-input": Example(_KRAFT | _variables("""
        LISTENERS=PLAINTEXT_HOST://:9092,SSL://:9093,CONTROLLER://:29093,PLAINTEXT://:19092"""),
        9093, "SSL", needs_certificate=True),
    # examples/kafka-single-node, and one broker of examples/kafka-cluster-ssl.
    "confluent-single-node": Example(_variables("""
        BROKER_ID=1 ZOOKEEPER_CONNECT=zookeeper:2181 OFFSETS_TOPIC_REPLICATION_FACTOR=1
        ADVERTISED_LISTENERS=PLAINTEXT://kafka:29092,PLAINTEXT_HOST://localhost:9092
        LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
        INTER_BROKER_LISTENER_NAME=PLAINTEXT"""), 9092),
    "confluent-ssl": Example(_KRAFT | _STORES | _variables("""
        NODE_ID=4 PROCESS_ROLES=broker CONTROLLER_LISTENER_NAMES=CONTROLLER
        LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:SSL,SSL:SSL INTER_BROKER_LISTENER_NAME=SSL
        ADVERTISED_LISTENERS=SSL://localhost:19092 SSL_CLIENT_AUTH=requested
        LISTENER_NAME_SSL_SSL_CLIENT_AUTH=requested""")
        | {"KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM": " "}, 19092, "SSL"),
    # The Kerberos example with the two forms of PLAIN that Confluent's manual gives.
    "confluent-sasl-file": Example(CONFLUENT_KERBEROS | _PLAIN_ONLY, 19094, "SASL_SSL", _ALICE),
    "confluent-sasl-inline": Example(CONFLUENT_KERBEROS | _PLAIN_ONLY | {
        "KAFKA_LISTENER_NAME_SASL__SSL_PLAIN_SASL_JAAS_CONFIG":
        f'{PLAIN} \\\n  username="admin" \\\n  password="a" \\\n  user_bob="bob-secret";\n'},
        19094, "SASL_SSL", ("bob", "bob-secret")),
    # The README of bitnami/kafka.
    "bitnami-development": Example(_BITNAMI | _variables("""
        CFG_LISTENERS=PLAINTEXT://:9092,CONTROLLER://:9093
        CFG_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT"""), 9092),
    "bitnami-sasl-ssl": Example(_BITNAMI_SECURED, 9092, "SASL_SSL", ("user", "password")),
    "bitnami-sasl-ssl-pem": Example(
        _BITNAMI_SECURED | {"KAFKA_TLS_TYPE": "PEM"}, 9092, "SASL_SSL", ("user", "password")),
}
# fmt: on
_MOUNTED_FILE = f"""
advertised.listeners=PLAINTEXT_HOST://localhost:9092,SSL://localhost:9093,PLAINTEXT://broker:19092
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT,\
PLAINTEXT_HOST:PLAINTEXT
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
log.dirs=/tmp/kraft-combined-logs
process.roles=broker
ssl.client.auth=required
ssl.keystore.location=/{_SECRETS}/kafka.keystore.jks
ssl.truststore.location=/{_SECRETS}/kafka.truststore.jks
ssl.key.password={STORE_PASSWORD}
ssl.keystore.password={STORE_PASSWORD}
ssl.truststore.password={STORE_PASSWORD}
"""


class Container:
    """A folder stands for the container's files, and free ports on loopback for its addresses."""

    def __init__(self, root, variables):
        self.root, self.authority, self._ports = root, Authority(root), {}
        self._has_bitnami_folder = "KAFKA_TLS_TYPE" in variables
        self._mount_files()
        with ExitStack() as self._held_ports:
            given = {name: self._localise(value) for name, value in variables.items()}
            if variables is EXAMPLES["apache-file-input"].variables:
                self.write("mnt/shared/config/server.properties", self._localise(_MOUNTED_FILE))
        if given.keys() & {"KAFKA_LISTENERS", "KAFKA_CFG_LISTENERS"}:
            given["KBROKER_CONTAINER_ROOT"] = str(root)
        else:  # In a container, derived listeners would reach beyond loopback.
            given |= {name: f"{root}/{_SECRETS}/{given[name]}" for name in given.keys() & _STORES}
        own = ("KAFKA_", "KBROKER_BOOTSTRAP", "KBROKER_COMMAND_CONFIG")
        self.environment = {n: v for n, v in os.environ.items() if not n.startswith(own)} | given

    def address(self, port):
        return f"127.0.0.1:{self._ports[port]}"

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def mount_stores(self, keystore, truststore):
        folder = _CERTS if self._has_bitnami_folder else _SECRETS
        self.write(f"{folder}/kafka.keystore.jks", keystore.read_bytes())
        self.write(f"{folder}/kafka.truststore.jks", truststore.read_bytes())

    @contextmanager
    def running(self):
        options = {"env": self.environment, "cwd": self.root, "stdout": subprocess.PIPE}
        with subprocess.Popen([*PROGRAM, *instruction("CMD")], **options) as broker:
            try:
                assert broker.stdout.readline().startswith(b"kbroker ready")
                yield
            finally:
                broker.terminate()
        assert broker.returncode == 0

    def run(self, *arguments):
        options = {"env": self.environment, "cwd": self.root, "timeout": TIMEOUT_S}
        return subprocess.run([*PROGRAM, *arguments], capture_output=True, text=True, **options)

    def check_health(self):
        return self.run(*instruction("HEALTHCHECK")[1:])

    def _mount_files(self):
        users = 'user_admin="admin-secret"\n user_alice="alice-secret"'
        entry = f'{PLAIN}\n username="admin"\n password="admin-secret"\n {users};'
        self.write(f"{_SECRETS}/broker_jaas.conf", f"// Users\nKafkaServer {{\n {entry}\n}};\n")
        self.write(f"{_SECRETS}/creds", f"{STORE_PASSWORD}\n")
        # Since Java 9, keytool writes PKCS 12 whatever the file's name.
        pems = self.authority.issue("broker"), self.authority.path
        self.mount_stores(*(pkcs12_of(each, STORE_PASSWORD) for each in pems))
        if self._has_bitnami_folder:
            locked = self.authority.issue("locked", password=STORE_PASSWORD.encode()).read_text()
            key, chain = re.split(r"(?=-----BEGIN CERTIFICATE)", locked)
            self.write(f"{_CERTS}/kafka.keystore.key", key)
            self.write(f"{_CERTS}/kafka.keystore.pem", chain)
            self.write(f"{_CERTS}/kafka.truststore.pem", self.authority.path.read_text())

    def _localise(self, text):
        text = re.sub(r"(?=/etc/kafka/|/tmp/kraft-)", str(self.root), text)
        return _ADDRESS.sub(lambda found: self._address_for(int(found[1])), text)

    def _address_for(self, port):
        if port not in self._ports:
            held = self._held_ports.enter_context(socket.create_server(("127.0.0.1", 0)))
            self._ports[port] = held.getsockname()[1]
        return self.address(port)


def instruction(name):
    return json.loads(re.findall(rf"^{name} .*?(\[.*\])$", CONTAINERFILE, re.M)[0])


def client_settings(container, example, mechanism="PLAIN"):
    """For confluent-kafka."""
    settings = {"security.protocol": example.protocol}
    if example.protocol.endswith("SSL"):
        settings["ssl.ca.location"] = str(container.authority.path)
    if example.needs_certificate:
        own = str(container.authority.issue("client"))
        settings |= {"ssl.certificate.location": own, "ssl.key.location": own}
    if example.login:
        settings["sasl.mechanism"] = mechanism
        settings["sasl.username"], settings["sasl.password"] = example.login
    return settings
