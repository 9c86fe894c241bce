"""The records of `_schemas`: what is written, and what other registries have left there."""

import asyncio
import base64
import hashlib
import json
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kbroker.extensions.registry.decisions import decide
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.records import Key, KeyType
from kbroker.extensions.registry.state import RegistryState
from kbroker.schemas.schema import InvalidSchemaError
from kbroker.schemas.workers import run_inline


class Log:
    def __init__(self, records=()):
        self.state, self.records = RegistryState(), []
        self.append(records)

    def append(self, records):
        for record in records:
            self.records.append(record)
            self.state.apply(*record)

    def __call__(self, operation, subject=None, **fields):
        command = {"operation": operation, "subject": subject, **fields}
        decision = asyncio.run(decide(self.state, command, run_inline))
        self.append(decision.records)
        return decision.reply

    def erase(self, subject):
        self("delete_subject", subject)
        self("delete_subject", subject, permanent=True)

    def compacted(self):
        """As it is once the tombstones have gone too."""
        last = {key: index for index, (key, _) in enumerate(self.records)}
        kept = (self.records[index] for index in sorted(last.values()))
        return Log(record for record in kept if record[1] is not None)

    def view(self):
        state = self.state
        return (
            {subject: state.versions(subject, deleted=True) for subject in state.subjects()},
            {context: state.highest_id(context) for context in (".", ".c")},
            (state.contexts, state.settings.configs, state.settings.modes),
        )


def record(key, value):
    return json.dumps(key, separators=(",", ":")).encode(), value and json.dumps(value).encode()


def schema(subject, version, schema_id, text, **more):
    key = {"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1}
    value = {"subject": subject, "version": version, "id": schema_id, "schema": text}
    return record(key, value | more)


def about(key_type, subject, **value):
    key = {"keytype": key_type, "subject": subject, "magic": 0}
    return record(key, {"subject": subject, **value})


def test_keys_have_confluents_bytes():
    log = Log()
    log("set_config", config={"compatibility": "none"})
    log("set_mode", "é😀", mode="readonly")
    log("register", ":.c:s", schema='"int"')
    log("delete_subject", ":.c:s")
    assert [(key.decode(), value.decode()) for key, value in log.records] == [
        ('{"keytype":"CONFIG","magic":0}', '{"compatibilityLevel":"NONE"}'),
        (
            '{"keytype":"MODE","subject":"é\\uD83D\\uDE00","magic":0}',
            '{"subject":"é\\uD83D\\uDE00","mode":"READONLY"}',
        ),
        (
            '{"keytype":"CONTEXT","tenant":"default","context":".c","magic":0}',
            '{"tenant":"default","context":".c"}',
        ),
        (
            '{"keytype":"SCHEMA","subject":":.c:s","version":1,"magic":1}',
            '{"subject":":.c:s","version":1,"id":1,"schemaType":"AVRO",'
            '"schema":"\\"int\\"","deleted":false}',
        ),
        (
            '{"keytype":"DELETE_SUBJECT","subject":":.c:s","magic":0}',
            '{"subject":":.c:s","version":1}',
        ),
    ]


def test_a_guid_covers_the_text_references_metadata_and_rules():
    more = {
        "references": [{"name": "n", "subject": "r", "version": 2}],
        "metadata": {"properties": {"k": "v", "a": "b"}, "tags": {"f": ["y", "x"]}},
        "ruleSet": {"domainRules": [{"name": "r", "type": "CEL", "expr": "e", "disabled": True}]},
    }
    state = Log([schema("s", 1, 1, '"int"', **more)]).state
    hashed = b'"int"nr\0\0\0\2' + b"\1fxyabkv" + b"\1rTRANSFORMWRITEREADCELe\1"
    guid = UUID(bytes=hashlib.md5(hashed).digest())
    assert state.latest("s").guid == str(guid)
    assert state.is_of_subject(guid, "s") and not state.is_of_subject(guid, "r")


def test_a_stored_digest_outlasts_a_soft_delete():
    log = Log([schema("s", 1, 1, '"int"', md5=base64.b64encode(bytes(range(16))).decode())])
    log("delete_version", "s", version=1)
    assert log.compacted().state.subjects_of(UUID(bytes=bytes(range(16)))) == ["s"]


@pytest.mark.parametrize(
    "foreign",
    [
        (None, b"{}"),
        (b"\xff", b"{}"),
        (b"[]", None),
        (b"[" * 100_000, None),
        record({"keytype": ["SCHEMA"]}, {"id": 1}),
        record({"keytype": "ASSOC", "subject": "s"}, {"guid": "g"}),
        record({"keytype": "NOOP", "magic": 0}, None),
        (schema("s", 1, 1, "")[0], b"{"),
        schema("s", 1, "one", '"long"'),
        schema("s", 2, 2, '"long"', references=[{"name": "n"}]),
        schema("s", 2, 2, '"long"', md5="AAAA"),
        schema("s", 2, 2, '"long"', metadata={"tags": {"f": 1}}),
        schema("other", 1, 1, '"long"'),
        about("CONFIG", "s", compatibilityLevel="SIDEWAYS"),
        about("MODE", "s", mode=None),
        about("DELETE_SUBJECT", "s", version=[1]),
    ],
    ids=lambda each: str(each)[-40:],
)
def test_a_damaged_or_unknown_record_changes_nothing(foreign):
    sound = schema("s", 1, 1, '"int"')
    assert Log([sound, foreign]).view() == Log([sound]).view()


def test_keys_in_another_spelling_are_read_and_stay_deleted():
    key = {"subject": "s", "version": 1, "magic": 1, "keytype": "SCHEMA"}
    log = Log(
        [
            record(key, {"subject": "s", "version": 1, "id": 7, "schema": '"int"'}),
            about("CONFIG", None, compatibilityLevel="FULL"),
        ]
    )
    assert (log.state.latest("s").id, log("delete_config")) == (7, {"compatibilityLevel": "FULL"})
    log.erase("s")
    after = log.compacted()
    assert (after.state.subjects(), after.state.settings.configs) == ([], {})
    assert after("register", "t", schema='"int"')["id"] == 8


def test_versions_that_were_cleared_without_tombstones_do_not_come_back():
    old = [schema("s", 1, 1, '"int"'), schema("s", 2, 2, '"long"')]
    log = Log([*old, about("DELETE_SUBJECT", "s", version=2), about("CLEAR_SUBJECT", "s")])
    assert log.state.subjects() == []
    log("register", "s", schema='"string"')
    log("delete_subject", "s")
    assert log.compacted().view() == log.view()


def test_a_schema_in_another_registrys_form_is_not_registered_again():
    theirs = '{"fields": [{"name": "a", "type": "int"}], "name": "R", "type": "record"}'
    ours = '{"type":"record","name":"R","fields":[{"name":"a","type":{"type":"int"}}]}'
    log = Log([schema("s", 1, 5, theirs), schema("t", 1, 5, theirs.replace(" ", ""))])
    for subject, text in ("s", theirs), ("s", ours), ("t", ours):
        assert log("register", subject, schema=text)["id"] == 5
    assert len(log.records) == 2
    assert log("register", "u", schema=theirs)["id"] == 5
    log("delete_subject", "s")
    assert log("register", "s", schema=ours)["id"] == 5


def test_schemas_of_two_types_with_one_guid_get_two_ids():
    log, text = Log(), '{"type":"array","items":{"type":"map","values":"int"}}'
    log.append([schema("json", 1, 1, text, schemaType="JSON")])
    assert log("register", "avro", schema=text)["id"] == 2


def test_references_that_circle_or_run_too_deep_are_refused():
    def link(number, target):
        references = [{"name": f"n{target}", "subject": f"s{target}", "version": 1}]
        return schema(f"s{number}", 1, number, '"int"', references=references)

    with pytest.raises(InvalidSchemaError, match="leads back to itself"):
        Log([link(1, 2), link(2, 1)]).state.source_of(1)
    with pytest.raises(InvalidSchemaError, match="over 100 deep"):
        Log(link(number, number + 1) for number in range(1, 200)).state.source_of(1)


def test_the_last_id_is_not_followed_by_one_that_no_frame_can_hold():
    with pytest.raises(RegistryError, match="No id or version"):
        Log([schema("s", 1, 2**31 - 1, '"int"')])("register", "t", schema='"long"')


def test_a_key_reads_back():
    key = Key(KeyType.SCHEMA, 'a"\\/😀', 3)
    assert Key.read(key.encode()) == key


SUBJECTS = st.sampled_from(["a", "b", ":.c:a"])
TEXTS = st.sampled_from(['"int"', '"long"', '"float"', '"double"'])
NUMBERS = st.integers(1, 3)


def commands(operation, subject=SUBJECTS, **fields):
    return st.fixed_dictionaries({"operation": st.just(operation), "subject": subject, **fields})


COMMANDS = st.one_of(
    commands("register", schema=TEXTS, force=st.booleans()),
    commands("register", schema=TEXTS, id=NUMBERS, version=NUMBERS),
    commands("delete_version", version=NUMBERS, permanent=st.booleans()),
    commands("delete_subject", permanent=st.booleans()),
    commands(
        "set_mode",
        SUBJECTS | st.none(),
        mode=st.sampled_from(["IMPORT", "READWRITE"]),
        force=st.booleans(),
    ),
    commands("set_config", config=st.just({"compatibility": "NONE"})),
    commands("delete_context", context=st.just(".c")),
)


@settings(max_examples=60, deadline=None)
@given(st.lists(COMMANDS, min_size=25, max_size=40))
def test_compaction_never_changes_the_state(sequence):
    log = Log()
    for command in sequence:
        try:
            log(**command)
        except RegistryError:
            continue
        assert log.compacted().view() == log.view()
