import os
import shutil

import pytest

from kbroker.errors import StartupError
from tests.support.node import RunningNode
from tests.support.stored_topic import StoredTopic


def test_a_directory_serves_one_broker_at_a_time(tmp_path):
    with RunningNode(tmp_path), pytest.raises(StartupError, match=f"locked.*{os.getpid()}"):
        RunningNode(tmp_path).start()
    with RunningNode(tmp_path):
        pass


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"format": 5}', "has format 5"),
        ('{"format": 2, "node_id": 1}', "belongs to a cluster"),
        ('{"format": 1, "node_id": 9}', "belongs to node 9"),
        ('{"form', "is damaged"),
    ],
)
def test_a_format_file_that_does_not_fit_is_refused(tmp_path, content, complaint):
    (tmp_path / "kbroker.json").write_text(content)
    with pytest.raises(StartupError, match=complaint):
        RunningNode(tmp_path).start()


def test_kafkas_directory_is_refused_untouched(tmp_path):
    (tmp_path / "meta.properties").touch()
    with pytest.raises(StartupError, match="Apache Kafka's data"):
        RunningNode(tmp_path).start()
    assert os.listdir(tmp_path) == ["meta.properties"]


def test_lost_metadata_stops_the_start_and_costs_no_records(tmp_path):
    with StoredTopic(tmp_path) as topic:
        topic.write(b"a")
    shutil.rmtree(topic.node.data_dir / "metadata")
    with pytest.raises(StartupError, match="missing or empty"):
        RunningNode(topic.node.data_dir).start()
    assert topic.files(".log")[0].stat().st_size
