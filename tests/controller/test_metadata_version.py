"""Nothing new is stored until the operator upgrades the metadata version."""

import shutil
from pathlib import Path

import pytest

from kbroker.controller.controller import Controller
from kbroker.controller.features import FeatureManager
from kbroker.controller.local_store import LocalStore
from kbroker.controller.metadata_version import LATEST, NEW_FIELDS, NEW_RECORDS, new_incarnation
from kbroker.controller.records import (
    ActiveControllerRecord,
    ClusterRecord,
    ConfigRecord,
    FenceBrokerRecord,
    MetadataVersion,
    RegisterBrokerRecord,
    TopicRecord,
    UnregisterBrokerRecord,
    WorkersRecord,
)
from kbroker.controller.shared_local_store import SharedLocalStore, SharedLocalStoreClient
from kbroker.errors import StartupError
from kbroker.protocol.crc import crc32c
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.api_versions import ApiVersionsRequest, FinalizedFeature
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.describe_metadata_version import DescribeMetadataVersionRequest
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.messages.upgrade_metadata_version import UpgradeMetadataVersionRequest
from kbroker.protocol.resources import AlterConfigOp, ResourceType
from kbroker.security import acls
from kbroker.system.ids import id_text, new_id
from kbroker.testing import EmbeddedCluster
from kbroker.testing.scratch_disk import ScratchDisk
from tests.support import requests
from tests.support.certificates import Authority, trusting
from tests.support.commands import Commands
from tests.support.node import RunningNode
from tests.support.secured import SecuredNode, allowing, tls_settings
from tests.support.settings import THIS_BROKER, alter
from tests.support.wire import Wire

RELEASES = Path(__file__).parents[1] / "releases"
COMMAND = "kbroker features upgrade"
VALIDATION = "produce.validation"
OLD_INCARNATION = id_text(new_id())


@pytest.fixture
def old_data(tmp_path):
    shutil.unpack_archive(RELEASES / "0.1.0.tar.gz", tmp_path)
    return tmp_path / "data"


def version_at(wire):
    return wire.call(DescribeMetadataVersionRequest()).finalized_version


def set_validation(wire, value):
    """On a new topic, an old one, the cluster and the broker."""
    topic = NewTopic(f"new-{value.strip()}", 1, 1, [], [NewTopicConfig(VALIDATION, value)])
    places = (ResourceType.TOPIC, "t"), (ResourceType.BROKER, ""), (ResourceType.BROKER, "1")
    change = ConfigChange(VALIDATION, AlterConfigOp.SET, value)
    request = IncrementalAlterConfigsRequest([ResourceChanges(*p, [change]) for p in places])
    return [*wire.call(CreateTopicsRequest([topic])).topics, *wire.call(request).responses]


def test_a_new_value_is_refused_until_the_upgrade(old_data):
    with RunningNode(old_data) as node:
        wire, kbroker = node.connect(), Commands(node.address)
        assert "Would upgrade" in kbroker("features", "upgrade", "--dry-run")
        assert "is 0.1, so a broker can still be rolled back" in kbroker("features", "describe")
        for refusal in set_validation(wire, " headers"):
            assert refusal.error_code == Error.INVALID_CONFIG
            assert COMMAND in refusal.error_message
        assert [each.error_code for each in set_validation(wire, "strict")] == [0] * 4
        assert kbroker.json("features", "upgrade") == {"from": "0.1", "to": "0.2"}
        assert [each.error_code for each in set_validation(wire, "headers")] == [0] * 4
        node.restart()
        assert "is 0.2 already" in Commands(node.address)("features", "upgrade")


def test_a_listeners_stores_wait_for_the_upgrade(old_data, tmp_path):
    authority = Authority(tmp_path)
    renewal = {"listener.name.ssl.ssl.keystore.location": authority.issue("new", "CN=broker")}
    with RunningNode(
        old_data, {"listeners": "SSL://127.0.0.1:0", **tls_settings(authority)}
    ) as node:
        wire = node.connect(tls=trusting(authority))
        assert alter(wire, THIS_BROKER, renewal) == Error.INVALID_CONFIG
        wire.call(UpgradeMetadataVersionRequest())
        assert alter(wire, THIS_BROKER, renewal) == Error.NONE


def test_tools_read_kafkas_version_before_and_after_the_upgrade(old_data):
    with RunningNode(old_data) as node:
        wire = node.connect()
        for own in "0.1", "0.2":
            assert version_at(wire) == own
            features = wire.call(ApiVersionsRequest("test", "1")).finalized_features
            assert FinalizedFeature("metadata.version", 33, 33) in features
            wire.call(UpgradeMetadataVersionRequest())


def test_a_static_setting_is_not_stored_and_needs_no_upgrade(old_data):
    with RunningNode(old_data, {VALIDATION: "headers"}) as node:
        requests.create_topic(wire := node.connect(), "fresh")
        assert version_at(wire) == "0.1"


def test_whatever_is_new_begins_at_the_latest_version(tmp_path):
    with RunningNode(tmp_path / "single") as node, EmbeddedCluster(1) as cluster:
        assert version_at(node.connect()) == LATEST.release
        with Wire(cluster.address_of(1)) as wire:
            assert version_at(wire) == LATEST.release
        Commands(node.address)("backup", tmp_path / "backup")
    Commands()("restore", tmp_path / "backup", "--data-dir", tmp_path / "restored")
    shown = Commands().json("metadata", "show", "--data-dir", tmp_path / "restored")
    assert shown["metadata_version"] == LATEST.release


def test_an_upgrade_takes_the_right_to_alter_the_cluster(tmp_path):
    with SecuredNode(tmp_path) as node:
        right = allowing("ann", acls.Operation.DESCRIBE, acls.Resource.CLUSTER, acls.CLUSTER_NAME)
        ann, bob = node.new_user("ann", right), node.new_user("bob")
        denied = Error.CLUSTER_AUTHORIZATION_FAILED
        assert bob.call(DescribeMetadataVersionRequest()).error_code == denied
        assert version_at(ann) == LATEST.release
        assert ann.call(UpgradeMetadataVersionRequest()).error_code == denied


async def old_cluster(folder, *records):
    shared = SharedLocalStore(LocalStore(ScratchDisk(), str(folder)))
    await shared.append(0, [ClusterRecord("c"), *records])
    await (controller := Controller(SharedLocalStoreClient(shared))).catch_up()
    return controller


@pytest.mark.asyncio
async def test_an_upgrade_waits_for_every_registered_broker(tmp_path):
    def running(node, incarnation):
        return RegisterBrokerRecord(node, None, {}, incarnation)

    async def obstacles_after(*records):
        await controller.commit(lambda _: records)
        with pytest.raises(ApiError) as refusal:
            await features.upgrade(validate_only=False)
        assert refusal.value.code == Error.FEATURE_UPDATE_FAILED
        return refusal.value.message

    controller = await old_cluster(tmp_path, *(running(n, OLD_INCARNATION) for n in (1, 2, 3)))
    features = FeatureManager(controller)
    assert "older release: 2 (0.1), 3 (0.1)." in await obstacles_after(
        running(1, new_incarnation())
    )
    upgraded = [running(node, new_incarnation()) for node in (2, 3)]
    assert "release is unknown: 3." in await obstacles_after(*upgraded, FenceBrokerRecord(3))
    rolled_back = running(2, OLD_INCARNATION)
    assert "older release: 2 (0.1)." in await obstacles_after(
        rolled_back, UnregisterBrokerRecord(3)
    )
    await controller.commit(lambda _: upgraded[:1])
    assert await features.upgrade(validate_only=False) == MetadataVersion.V0_1
    assert controller.image.metadata_version == LATEST


@pytest.mark.asyncio
async def test_workers_run_one_release_even_while_one_is_down(tmp_path):
    workers = WorkersRecord([1]), RegisterBrokerRecord(1, None, {}), FenceBrokerRecord(1)
    await FeatureManager(controller := await old_cluster(tmp_path, *workers)).upgrade(
        validate_only=False
    )
    assert controller.image.metadata_version == LATEST


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("record", "code"),
    [
        (ActiveControllerRecord(1), Error.UNSUPPORTED_VERSION),
        (ClusterRecord("c", history="h"), Error.UNSUPPORTED_VERSION),
        (TopicRecord(id_text(new_id()), "t", {VALIDATION: "headers"}), Error.INVALID_CONFIG),
        (ConfigRecord(ResourceType.GROUP, "g", {"share.acquire.mode": "x"}), Error.INVALID_CONFIG),
    ],
)
async def test_the_controller_stores_nothing_that_is_listed_as_new(
    tmp_path, monkeypatch, record, code
):
    monkeypatch.setitem(NEW_RECORDS, ActiveControllerRecord, LATEST)
    monkeypatch.setitem(NEW_FIELDS, (ClusterRecord, "history"), LATEST)
    controller = await old_cluster(tmp_path)
    await controller.commit(lambda _: [ClusterRecord("c")])  # The new field is empty here.
    with pytest.raises(ApiError, match=COMMAND) as refusal:
        await controller.commit(lambda _: [ClusterRecord("c"), record])
    assert (refusal.value.code, controller.image.position) == (code, 2)
    await FeatureManager(controller).upgrade(validate_only=False)
    await controller.commit(lambda _: [record])
    assert controller.image.position == 4


@pytest.mark.asyncio
async def test_a_snapshot_states_the_version_only_after_the_upgrade(tmp_path):
    controller = await old_cluster(tmp_path / "first")
    assert not NEW_RECORDS.keys() & set(map(type, controller.image.snapshot()))
    await FeatureManager(controller).upgrade(validate_only=False)
    reader = await old_cluster(tmp_path / "second", *controller.image.snapshot())
    assert reader.image.metadata_version == LATEST


def test_a_version_of_a_later_release_stops_the_start(old_data):
    entry = b'[{"type":"MetadataVersionSet","version":%d}]' % (LATEST + 1)
    with max((old_data / "metadata").iterdir()).open("ab") as file:
        file.write(b"%08x %s\n" % (crc32c(entry), entry))
    with pytest.raises(StartupError, match="newer release"):
        RunningNode(old_data).start()
