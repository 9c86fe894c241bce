"""The ways of writing that do not begin with a Kafka client."""

import base64

from tests.queues.queue_broker import TAKES_LETTERS
from tests.registry.validating_broker import ValidatingBroker, value
from tests.support.http import WITH_HTTP, Http
from tests.support.sharing import REJECT
from tests.support.waiting import wait_until

VALUES = {"confluent.value.schema.validation": "true"}


def test_http_and_a_redrive_are_refused_and_lose_nothing(tmp_path):
    with ValidatingBroker(tmp_path, WITH_HTTP) as broker:
        api = Http(broker.node.web.url)
        broker.create("dlq.t", TAKES_LETTERS)
        broker.configure({"errors.deadletterqueue.topic.name": "dlq.t"})
        broker.write(record := value(1))
        worker = broker.worker()
        wait_until(worker.take)
        worker.settle((0, 0, REJECT))
        broker.read("dlq.t", 1)
        broker.set(VALUES)

        encoded = base64.b64encode(record.value).decode()
        writes = [
            ("/v1/topics/t/records", {"records": [{"value_base64": encoded}]}),
            ("/v1/queues/g/redrive", {"execute": True}),
        ]
        for path, body in writes:
            with api.open("POST", path, body) as reply:
                assert b"not registered under subject 't-value'" in reply.read()
                assert reply.status == 400
        assert broker.register("t-value") == 1
        for path, body in writes:
            api("POST", path, body)
        assert [each.value for each in broker.read("t")] == [record.value] * 3
