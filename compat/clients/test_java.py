from pathlib import Path

from compat.harness.kafka_jars import run_tool

PROGRAM = Path(__file__).with_name("programs") / "JavaClient.java"


def test_producer_consumer_and_admin(broker, topic):
    assert run_tool(PROGRAM, broker.bootstrap_servers, topic).splitlines() == [
        "created twice: TopicExistsException",
        "partitions: 3",
        "retention.ms: -1 DYNAMIC_TOPIC_CONFIG",
        "sent: 0",
        "sent: 1",
        "read: [key none 7, key gzip 7]",
        "sent: 2",
        "sent: 3",
        "sent: 4",
        "read: [key snappy 7, key lz4 7, key zstd 7]",
        "nodes: 1",
        "group: Empty",
        "committed: 5",
        "producers: 5",
        "earliest: 3",
        "groups left: []",
        "topics left: []",
    ]


def test_producers_go_on_in_a_topic_that_was_created_again(broker, topic):
    program = PROGRAM.with_name("JavaRecreation.java")
    assert run_tool(program, broker.bootstrap_servers, topic).splitlines() == [
        "idempotent: 0 0 1",
        "transactional: 0 0 2",
    ]
