from kbroker.extensions.registry.reader import SchemaLogReader
from kbroker.protocol.errors import Error
from kbroker.schemas.framing import frame
from tests.support.cluster import Replicated
from tests.support.schema_store import Stores
from tests.support.waiting import wait_until

SETTINGS = {"durability": "os", "min.insync.replicas": 1, "offsets.topic.replication.factor": 1}


def test_a_node_asks_the_registrys_leader_before_it_calls_an_id_unknown(tmp_path, monkeypatch):
    with Replicated(tmp_path, 2, SETTINGS) as cluster:
        stores = Stores(cluster)
        stores.register("t-value", "first")
        holder = cluster.leader("_schemas")
        cluster.create([3 - holder], {"confluent.value.schema.validation": "true"})

        def attempt(schema_id):
            return Error(cluster.attempt(frame(schema_id, b"\2")).error_code)

        for number in range(5):
            assert attempt(stores.register("t-value", f"v{number}", holder)) == Error.NONE
        assert attempt(99) == Error.INVALID_RECORD

        newest = stores.register("t-value", "newest", holder)
        with monkeypatch.context() as patch:
            patch.setattr(SchemaLogReader, "patience_s", 0.05)
            cluster.kill_node(holder)
            assert (attempt(1), attempt(99)) == (Error.NONE, Error.NOT_ENOUGH_REPLICAS)
        cluster.start_node(holder)
        wait_until(lambda: attempt(99) == Error.INVALID_RECORD)
        assert attempt(newest) == Error.NONE
