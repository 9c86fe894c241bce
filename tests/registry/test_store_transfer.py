"""Schemas keep their ids through a backup and a restore, and through an import."""

import json

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import ResourceType
from kbroker.schemas.framing import frame
from kbroker.testing import EmbeddedBroker
from tests.support import requests
from tests.support.commands import Commands
from tests.support.schema_store import Stores, deletion, record_schema, registration
from tests.support.settings import alter
from tests.support.wire import Wire

COMPACTED = {"cleanup.policy": "compact"}


def confluent_records(subject, version, schema_id, name):
    noop = b'{"keytype":"NOOP","magic":0}', None
    key = {"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1}
    value = {"subject": subject, "version": version, "id": schema_id}
    value |= {"schema": record_schema(name), "deleted": False}
    return [noop, (_compact(key), _compact(value))]


def karapace_records(subject, version, schema_id, name):
    """Its older releases order a key's fields differently."""
    key = {"subject": subject, "version": version, "magic": 1, "keytype": "SCHEMA"}
    value = {"deleted": False, "id": schema_id, "schema": record_schema(name)}
    return [(_compact(key), _compact(value | {"subject": subject, "version": version}))]


def _compact(fields):
    return json.dumps(fields, separators=(",", ":")).encode()


def fill(source, records):
    for key, value in records:
        source.produce("_schemas", value, key=key)


@pytest.mark.parametrize("form", [confluent_records, karapace_records])
def test_an_import_keeps_the_ids_of_another_registry(tmp_path, form):
    folder = tmp_path / "copy"
    with EmbeddedBroker() as source:
        source.create_topic("_schemas", 1, COMPACTED)
        fill(source, [*form("s", 1, 21, "a"), *form("t", 1, 7, "b"), *form("gone", 1, 30, "c")])
        fill(source, [(form("gone", 1, 30, "c")[-1][0], None)])
        Commands(source.bootstrap_servers)("import-kafka", "--data-dir", folder)
        with EmbeddedBroker(data_dir=folder) as copy:  # Reading does not stop the next run.
            assert Stores(copy).versions() == {("s", 1): 21, ("t", 1): 7}
            assert Stores(copy).register("s", "a") == 21
        fill(source, form("s", 2, 31, "d"))
        Commands(source.bootstrap_servers)("import-kafka", "--data-dir", folder)
    with EmbeddedBroker(data_dir=folder) as copy:
        assert Stores(copy).register("s", "new") == 32
        assert Stores(copy).versions() == {("s", 1): 21, ("s", 2): 31, ("s", 3): 32, ("t", 1): 7}


@pytest.mark.parametrize(
    ("first_topic", "refusal"),
    [
        ("_schemas", "_schemas-0 was written to since it was copied"),
        ("t", "topic '_schemas' here is not the one that the source has"),
    ],
)
def test_an_import_never_mixes_two_registries(tmp_path, first_topic, refusal):
    folder = tmp_path / "copy"
    with EmbeddedBroker(topics=["t"]) as source:
        commands = Commands(source.bootstrap_servers)
        Stores(source).register("s", "a")
        commands("import-kafka", "--data-dir", folder, "--topics", first_topic)
        with EmbeddedBroker(data_dir=folder) as copy:
            Stores(copy).register("own", "own")
            before = Stores(copy).versions()
        Stores(source).register("s", "b")
        assert refusal in commands.run("import-kafka", "--data-dir", folder).stderr.decode()
    with EmbeddedBroker(data_dir=folder) as copy:
        assert Stores(copy).versions() == before


def test_a_restored_backup_has_the_same_ids_and_settings(tmp_path):
    folder, file = tmp_path / "copy", tmp_path / "all.kbackup"
    with EmbeddedBroker() as source:
        stores = Stores(source)
        assert [stores.register(name, name) for name in ("s", "t", "gone")] == [1, 2, 3]
        assert stores.submit(deletion("gone")) == stores.submit(deletion("gone", True)) == [1]
        config = {"compatibility": "NONE"}
        assert isinstance(stores.submit({"operation": "set_config", "config": config}), dict)
        Commands(source.bootstrap_servers)("backup", file)
    Commands()("restore", file, "--data-dir", folder)
    with EmbeddedBroker(data_dir=folder) as copy:
        assert Stores(copy).versions() == {("s", 1): 1, ("t", 1): 2}
        assert Stores(copy).submit(registration("s", "changed", "string"))["id"] == 4


@pytest.mark.parametrize("how", ["restore", "import-kafka"])
def test_a_validated_topic_is_copied_whole_and_goes_on_validating(tmp_path, how):
    def produce(broker, value):
        with Wire(broker.bootstrap_servers) as wire:
            return requests.produce(wire, "T", build_batch([Record(None, value)])).error_code

    folder, file, valid = tmp_path / "copy", tmp_path / "all.kbackup", frame(1, b"\2")
    with EmbeddedBroker(topics=["T"]) as source:  # Its name sorts before that of `_schemas`.
        online = Commands(source.bootstrap_servers)
        assert not produce(source, b"from before the setting")
        Stores(source).register("T-value", "a")
        with Wire(source.bootstrap_servers) as wire:
            alter(wire, (ResourceType.TOPIC, "T"), {"confluent.value.schema.validation": "true"})
        assert not produce(source, valid)
        if how == "restore":
            online("backup", file)
            Commands()("restore", file, "--data-dir", folder)
        else:
            online("import-kafka", "--data-dir", folder)
    with EmbeddedBroker(data_dir=folder) as copy:
        assert [each.value for each in copy.read("T")] == [b"from before the setting", valid]
        assert (produce(copy, valid), produce(copy, frame(2, b"\2"))) == (0, Error.INVALID_RECORD)
