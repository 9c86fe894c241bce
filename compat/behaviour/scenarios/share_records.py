"""ShareFetch and ShareAcknowledge."""

from compat.behaviour import differences
from compat.behaviour.data import Topic, batch
from compat.behaviour.scenario import scenario
from compat.behaviour.share_requests import BRIEF_MS, WAIT_MS, ShareGroup
from compat.behaviour.txn_requests import ABORT, COMMIT, Producer
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.consumer_group_heartbeat import PartitionsOfTopic
from tests.support.requests import read_all
from tests.support.sharing import (
    ACCEPT,
    EXACT,
    FROM_THE_START,
    GAP,
    REJECT,
    RELEASE,
    RENEW,
    runs_in,
)

VERSIONS = Api.SHARE_FETCH.versions
SURE, BRIEF = {"max_wait_ms": WAIT_MS}, {"max_wait_ms": BRIEF_MS}
NOTHING = {"max_bytes": 0, "min_bytes": 0, "max_records": 0}


@scenario(tuned=True, version=VERSIONS)
def accept_release_and_reject(client, version):
    group = ShareGroup(client, version=version)
    ann, bob = group.worker("ann"), group.worker("bob")
    group.fill(5, 3)
    ann.fetch(max_records=2, **SURE)
    bob.fetch(**SURE)
    ann.acknowledge((0, 4, ACCEPT, RELEASE, RELEASE, REJECT, GAP))
    bob.fetch((5, 7, ACCEPT), **SURE)
    bob.fetch((1, 1, ACCEPT), (2, 2, REJECT), **BRIEF)
    ann.fetch(**BRIEF)


@scenario(tuned=True)
def no_bytes_and_one_byte(client):
    group = ShareGroup(client)
    ann = group.worker("ann")
    group.fill(2, 2, 2)
    ann.fetch(max_bytes=1, **SURE)
    ann.fetch(max_bytes=0, **BRIEF)
    ann.fetch(max_bytes=1, **SURE)


@scenario(tuned=True, most=[1, 3, 4, 7, 100], run_length=[0, 1, 100], mode=[0, 1])
def record_limits(client, most, run_length, mode):
    group = ShareGroup(client)
    ann = group.worker("ann")
    group.fill(3, 3, 3, 3)
    limits = {"max_records": most, "batch_size": run_length or most, "share_acquire_mode": mode}
    ann.fetch(**limits, **SURE)
    with client.differs(differences.JOINED_RUNS, when=mode and most in (4, 7)):
        ann.fetch(**limits, **BRIEF if most == 100 else SURE)


@scenario(tuned=True)
def byte_limits(client):
    group = ShareGroup(client)
    ann = group.worker("ann")
    group.fill(3, 3, 3)
    ann.fetch(max_bytes=1, **SURE)
    ann.fetch(min_bytes=10_000, **BRIEF)


@scenario(tuned=True, limit=[2, 3, 5])
def deliveries_shrink_and_end(client, limit):
    group = ShareGroup(client, FROM_THE_START | {"share.delivery.count.limit": limit})
    ann = group.worker("ann")
    group.fill(8)
    runs = runs_in(ann.fetch(**SURE))
    while runs:
        ann.acknowledge(*((first, last, RELEASE) for first, last, _ in runs))
        runs = runs_in(ann.fetch(**BRIEF))


@scenario(tuned=True)
def window_of_locks(client):
    group = ShareGroup(client, FROM_THE_START | {"share.partition.max.record.locks": 100})
    ann = group.worker("ann")
    group.fill(60, 60, 60)
    ann.fetch(**SURE)
    ann.acknowledge((1, 119, ACCEPT))
    ann.fetch(**BRIEF)
    ann.acknowledge((0, 0, ACCEPT))
    ann.fetch(**SURE)


@scenario(tuned=True, version=VERSIONS)
def faulty_acknowledgements(client, version):
    group = ShareGroup(client, version=version)
    ann, bob = group.worker("ann"), group.worker("bob")
    group.fill(4, 4)
    ann.fetch(max_records=1, **SURE)
    bob.fetch(**SURE)
    for batches in (
        [(2, 1, ACCEPT)],
        [(2, 3, ACCEPT), (0, 1, ACCEPT)],
        [(0, 1, ACCEPT), (1, 2, ACCEPT)],
        [(0, 3)],
        [(0, 3, ACCEPT, ACCEPT)],
        [(0, 3, 5)],
        [(0, 3, -1)],
        [(0, 4, ACCEPT)],
        [(0, 8, ACCEPT)],
        [(20, 21, ACCEPT)],
        [(2, 2, ACCEPT)],
        [(2, 2, ACCEPT)],
        [(0, 1, ACCEPT), (3, 3, ACCEPT)],
        [(0, 3, RELEASE)],
    ):
        ann.acknowledge(*batches)
    bob.acknowledge((4, 7, RENEW), is_renew_ack=False)
    bob.fetch((4, 8, ACCEPT), **BRIEF)
    bob.acknowledge((4, 7, ACCEPT))
    bob.acknowledge((8, 8, ACCEPT))
    bob.acknowledge(topics=bob.topics((0, 0, ACCEPT), index=7))
    bob.topic_id = Topic.unknown(client).id
    bob.acknowledge((0, 0, ACCEPT))


@scenario(tuned=True, is_allowed=["true", "false"])
def renewal(client, is_allowed):
    group = ShareGroup(client, FROM_THE_START | {"share.renew.acknowledge.enable": is_allowed})
    ann = group.worker("ann")
    group.fill(3, 1)
    ann.fetch(max_records=1, **SURE)
    ann.acknowledge((0, 2, RENEW, ACCEPT, RENEW))
    ann.fetch((0, 0, RENEW), is_renew_ack=True)
    ann.fetch((0, 0, RENEW), is_renew_ack=True, **NOTHING)
    ann.acknowledge((0, 0, ACCEPT))


@scenario(tuned=True)
def lock_runs_out(client):
    group = ShareGroup(client, FROM_THE_START | {"share.record.lock.duration.ms": 1000})
    ann, bob = group.worker("ann"), group.worker("bob")
    group.fill(2)
    ann.fetch(**SURE)
    bob.fetch(**SURE)
    ann.acknowledge((0, 1, ACCEPT))
    bob.acknowledge((0, 1, ACCEPT))


@scenario(tuned=True, how=["fetch", "acknowledge", "hang-up"])
def closing_a_session_releases_its_records(client, how):
    group = ShareGroup(client)
    ann, bob = group.worker("ann"), group.worker("bob")
    group.fill(3)
    ann.fetch(**SURE)
    with client.unrecorded():
        bob.fetch(**BRIEF)
    if how == "hang-up":
        ann.wire.close()
    else:
        getattr(ann, how)((0, 0, ACCEPT), share_session_epoch=-1)
    bob.fetch(**SURE)
    ann.acknowledge((1, 1, ACCEPT), share_session_epoch=2)


@scenario(tuned=True, version=VERSIONS)
def sessions(client, version):
    group = ShareGroup(client, version=version)
    ann = group.worker("ann")
    for epoch in 1, -1, -2:
        ann.fetch(share_session_epoch=epoch)
        ann.acknowledge(share_session_epoch=epoch)
    ann.acknowledge((0, 0, ACCEPT))
    ann.fetch((0, 0, ACCEPT))
    for fields in {"group_id": None}, {"member_id": None}, {"member_id": ""}:
        ann.fetch(**fields)
        ann.acknowledge(**fields)
    group.fill(1, 1)
    ann.fetch(max_records=1, **SURE)
    ann.fetch(share_session_epoch=5)
    ann.acknowledge(share_session_epoch=5)
    forgotten = [PartitionsOfTopic(group.topic.id, [0])]
    ann.fetch(topics=[], forgotten_topics_data=forgotten, **BRIEF)
    ann.fetch(topics=[], **BRIEF)
    ann.fetch(**SURE)
    ann.fetch(topics=[], **BRIEF)


@scenario(tuned=True)
def unknown_partitions(client):
    ann = ShareGroup(client).worker("ann")
    ann.fetch(topics=ann.topics(index=7), **BRIEF)
    ann.topic_id = Topic.unknown(client).id
    ann.fetch(share_session_epoch=0, **BRIEF)


@scenario(tuned=True, reset=["latest", "earliest", "by_duration:PT1M", "by_duration:PT1H"])
def first_offset(client, reset):
    group = ShareGroup(client, {"share.auto.offset.reset": reset})
    group.fill(2)
    ann, sees_old = group.worker("ann"), reset in ("earliest", "by_duration:PT1H")
    with client.unrecorded():
        if not sees_old:
            group.topic.produce(batch(client, 1, after_ms=15 * 60_000))
        runs = runs_in(ann.fetch(**BRIEF if reset == "latest" else SURE))
    client.note("runs", runs)


@scenario(tuned=True, level=["read_uncommitted", "read_committed"])
def transactions(client, level):
    group = ShareGroup(client, FROM_THE_START | {"share.isolation.level": level})
    ann, producer = group.worker("ann"), Producer.started(client)
    with client.unrecorded():
        for outcome in ABORT, COMMIT:
            producer.send(group.topic, count=2)
            producer.end(outcome)
        group.topic.await_end(6)
        Producer.started(client).send(group.topic)
        runs = runs_in(ann.fetch(**SURE))
    client.note("runs", runs)


@scenario(tuned=True)
def deleted_records_are_passed(client):
    group = ShareGroup(client)
    ann = group.worker("ann")
    group.fill(2, 2, 2)
    ann.fetch(max_records=1, **SURE)
    ann.acknowledge((0, 1, RELEASE))
    group.topic.delete_before(4)
    client.note("runs", client.until(lambda: runs_in(ann.fetch(**BRIEF))))


def _without_topic_id(letter):
    headers = [each for each in letter.headers if each[0] != b"__dlq.errors.topic.id"]
    return letter._replace(headers=type(letter.headers)(headers))


@scenario(tuned=True, copies=["false", "true"], verdict=[REJECT, RELEASE])
def dead_letters(client, copies, verdict):
    letters = client.topic(configs={"errors.deadletterqueue.group.enable": "true"})
    settings = {
        "errors.deadletterqueue.topic.name": letters,
        "errors.deadletterqueue.copy.record.enable": copies,
        "share.delivery.count.limit": 2,
    }
    group = ShareGroup(client, FROM_THE_START | settings)
    ann = group.worker("ann")
    group.fill(3)
    for _ in range(2 if verdict == RELEASE else 1):
        ann.fetch(max_records=2, **EXACT, **SURE)
        ann.acknowledge((0, 1, verdict))
    found = client.until(lambda: (found := read_all(client, letters))[1:] and found)
    client.note("letters", [_without_topic_id(each) for each in found])
    with client.differs(differences.DEAD_LETTER_TOPIC_ID, when=copies == "false"):
        client.note("topic ids", {"count": sum(_without_topic_id(each) != each for each in found)})
    ann.fetch(**SURE)
