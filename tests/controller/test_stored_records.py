"""The stored form of every metadata record, as text. Stores and backups hold these strings."""

import json
from dataclasses import fields
from typing import get_args

import pytest

from kbroker.controller import records
from kbroker.controller.record_serde import decode_records, encode_records
from kbroker.system.steps import unpaced
from kbroker.transfer.contents import GroupOffset, PartitionExtent, SourceMetadata, TopicEntry

PARTITION = {"topic_id": "id", "index": 7, "replicas": [1, 2, 3], "isr": [2], "leader": 2}
# Every optional field is set.
FULL = {
    '{"type":"ClusterCreated","cluster_id":"c","history":"h"}': records.ClusterRecord(
        cluster_id="c", history="h"
    ),
    '{"type":"MetadataVersionSet","version":2}': records.FeatureLevelRecord(version=2),
    '{"type":"BrokerRegistered","node_id":1,"rack":"r","endpoints":{"SSL":["host",9093]},'
    '"incarnation":"i","session":"s","epoch":5}': records.RegisterBrokerRecord(
        node_id=1,
        rack="r",
        endpoints={"SSL": ["host", 9093]},
        incarnation="i",
        session="s",
        epoch=5,
    ),
    '{"type":"BrokerFenced","node_id":1}': records.FenceBrokerRecord(node_id=1),
    '{"type":"BrokerUnregistered","node_id":1}': records.UnregisterBrokerRecord(node_id=1),
    '{"type":"ControllerElected","node_id":1}': records.ActiveControllerRecord(node_id=1),
    '{"type":"WorkersSet","node_ids":[1,2]}': records.WorkersRecord(node_ids=[1, 2]),
    '{"type":"LeadershipRenewed","node_id":1}': records.LeaderEpochBumpRecord(node_id=1),
    '{"type":"TopicCreated","topic_id":"id","name":"t","configs":{"a":"b"}}': records.TopicRecord(
        topic_id="id", name="t", configs={"a": "b"}
    ),
    '{"type":"PartitionSet","topic_id":"id","index":7,"replicas":[1,2,3],"isr":[2],"leader":2,'
    '"leader_epoch":9,"adding":[3],"removing":[1],"eligible":[4],"doubtful":[5],'
    '"log_ends":[[5,8,100]]}': records.PartitionRecord(
        **PARTITION,
        leader_epoch=9,
        adding_replicas=[3],
        removing_replicas=[1],
        elr=[4],
        last_known_elr=[5],
        log_ends=[[5, 8, 100]],
    ),
    '{"type":"TopicDeleted","topic_id":"id"}': records.RemoveTopicRecord(topic_id="id"),
    '{"type":"ConfigsSet","resource_type":2,"name":"t","configs":{"a":"b"}}': records.ConfigRecord(
        resource_type=2, name="t", configs={"a": "b"}
    ),
    '{"type":"ProducerIdsReserved","next_id":1000}': records.ProducerIdsRecord(
        next_producer_id=1000
    ),
    '{"type":"AclSet","rule":[2,"t",3,"User:ann","*",3,3],"is_present":true}': (
        records.AccessControlEntryRecord(acl=[2, "t", 3, "User:ann", "*", 3, 3], is_present=True)
    ),
    '{"type":"CredentialSet","user":"ann","mechanism":"SCRAM-SHA-256","keys":"k"}': (
        records.UserScramCredentialRecord(user="ann", mechanism="SCRAM-SHA-256", keys="k")
    ),
    '{"type":"QuotasSet","entity":{"user":null},"rates":{"producer_byte_rate":1.0}}': (
        records.ClientQuotaRecord(entity={"user": None}, rates={"producer_byte_rate": 1.0})
    ),
}
# No optional field is set. A required field is stored even when it is empty.
BARE = {
    '{"type":"ClusterCreated","cluster_id":""}': records.ClusterRecord(""),
    '{"type":"BrokerRegistered","node_id":0,"rack":null,"endpoints":{}}': (
        records.RegisterBrokerRecord(0, None, {})
    ),
    '{"type":"PartitionSet","topic_id":"id","index":7,"replicas":[1,2,3],"isr":[2],"leader":2,'
    '"leader_epoch":0}': records.PartitionRecord(**PARTITION, leader_epoch=0),
}


def test_every_record_type_is_pinned_with_all_its_fields():
    assert {type(record) for record in FULL.values()} == set(get_args(records.MetadataRecord))
    for record in FULL.values():
        assert all(getattr(record, field.name) for field in fields(record))


@pytest.mark.parametrize(("text", "record"), (FULL | BARE).items())
def test_a_record_is_stored_as_its_pinned_text(text, record):
    assert unpaced(encode_records([record])).decode() == f"[{text}]"
    assert unpaced(decode_records(f"[{text}]")) == [record]


def test_the_metadata_of_a_backup_is_stored_as_its_pinned_text():
    acl = {"type": "AclSet", "rule": [2, "t", 3, "User:ann", "*", 3, 3], "is_present": True}
    text = (
        '{"cluster_id": "c", "topics": {"t": ["id", {"a": "b"}, [[1, 2, 3]]]}, '
        '"topic_defaults": {"d": "e"}, "group_configs": {"g": {"f": "h"}}, '
        f'"offsets": [["g", "t", 0, 4, "m"]], "rights": [{json.dumps(acl)}], '
        '"queue_starts": [["q", "t", 0, 5, ""]]}'
    )
    metadata = SourceMetadata(
        "c",
        {"t": TopicEntry("id", {"a": "b"}, [PartitionExtent(start=1, end=2, leader_epoch=3)])},
        {"d": "e"},
        {"g": {"f": "h"}},
        [GroupOffset(group="g", topic="t", partition=0, offset=4, metadata="m")],
        [acl],
        [],
        [GroupOffset("q", "t", 0, 5, "")],
    )
    assert metadata.encode().decode() == text
    assert SourceMetadata.decode(text.encode()) == metadata
