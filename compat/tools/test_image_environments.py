"""Java's programs judge how kbroker takes a container's environment."""

import os
import re
import shlex
import subprocess

import pytest

from compat.harness.kafka_jars import java_command
from compat.harness.programs import require
from kbroker.config.properties import read_properties
from kbroker.containers.sources import EnvironmentSources
from tests.support import stock
from tests.support.image_examples import (
    EXAMPLES,
    PLAIN,
    STORE_PASSWORD,
    Container,
    client_settings,
)
from tests.support.waiting import TIMEOUT_S

AWKWARD = {
    "KAFKA_A_B__C___D____E_____F": "1",
    "KAFKA_KAFKA_Mixed-Case": "a=b: #c",
    "KAFKA_LISTENER_NAME_A__B_PLAIN_SASL_JAAS_CONFIG": f'{PLAIN} \\\n  a="1" \\\r\n\tb="2";',
    "KAFKA_FOLDED": 'required \\ a="1" \\ b="2";',
    "KAFKA_ESCAPES": r"  a\\b\=c\nd\u00e9\w",
    "KAFKA_EMPTY": "",
    "KAFKA_NUM_PARTITIONS": "3",
}


def test_kafkas_docker_wrapper_arrives_at_the_same_settings(tmp_path):
    variables = EXAMPLES["apache-plaintext"].variables | AWKWARD
    variables["KAFKA_LOG_DIRS"] = str(tmp_path / "data")
    mounted, final = tmp_path / "mnt/shared/config", tmp_path / "final"
    mounted.mkdir(parents=True)
    final.mkdir()
    (mounted / "server.properties").write_text("num.partitions=2\nbroker.rack=mounted")
    folders = "-D", mounted, "-M", mounted, "-F", final
    command = java_command("kafka.docker.KafkaDockerWrapper", "setup", *folders)
    subprocess.run(command, env={"PATH": os.environ["PATH"]} | variables, check=True)
    kafkas = read_properties(str(final / "server.properties"))
    sources = EnvironmentSources(variables | {"KBROKER_CONTAINER_ROOT": str(tmp_path)}).given
    ours = {name: value for each in sources for name, value in each.values.items()}
    assert ours == kafkas | {"cluster.id": variables["CLUSTER_ID"]}


def keytool(command):
    """Answers each of its questions with the stores' password."""
    assert command[0] == "keytool"
    subprocess.run(
        [require("keytool"), "-J-XX:TieredStopAtLevel=1", *map(str, command[1:])],
        input=f"{STORE_PASSWORD}\n" * 3,
        text=True,
        capture_output=True,
        check=True,
        start_new_session=True,  # Away from the terminal, it reads its standard input.
    )


@pytest.mark.parametrize(
    "name",
    [
        "apache-ssl",
        pytest.param("confluent-ssl", marks=pytest.mark.release),
        pytest.param("bitnami-sasl-ssl", marks=pytest.mark.release),
    ],
)
def test_an_example_with_jks_stores_starts_after_the_printed_conversion(name, tmp_path):
    example = EXAMPLES[name]
    container = Container(tmp_path, example.variables)
    keystore, truststore = tmp_path / "key.jks", tmp_path / "trust.jks"
    source = "-srckeystore", tmp_path / "broker.p12", "-srcstorepass", STORE_PASSWORD
    target = "-destkeystore", keystore, "-deststoretype", "JKS"
    keytool(["keytool", "-importkeystore", *source, *target])
    target = "-keystore", truststore, "-storetype", "JKS"
    keytool(["keytool", "-importcert", "-noprompt", "-file", container.authority.path, *target])
    container.mount_stores(keystore, truststore)
    # A SASL_SSL listener asks for no certificate, so it opens no truststore.
    for store in ["KEYSTORE"] if example.login else ["KEYSTORE", "TRUSTSTORE"]:
        ended = container.run("serve")
        assert ended.returncode == 2
        keytool(command := shlex.split(re.search(r"run: (keytool .*)", ended.stderr)[1]))
        converted = command[command.index("-destkeystore") + 1]
        container.environment[f"KAFKA_SSL_{store}_LOCATION"] = converted
    with container.running():
        settings = client_settings(container, example)
        client = stock.producer(container.address(example.port), **settings)
        assert client.list_topics(timeout=TIMEOUT_S).brokers
