"""The HTTP API decodes and encodes records by their schemas."""

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.schemas.schema import SchemaSource, SchemaType
from kbroker.security.acls import Operation, Permission, Resource
from kbroker.testing import EmbeddedBroker
from tests.support.http import WITH_HTTP, Http
from tests.support.node import RunningNode
from tests.support.schema_records import ORDER, Stock
from tests.support.secured import SecuredNode, add_acls, allowing

RECORDS = "/v1/topics/t/records"
TEA = {"id": 2**62 + 1, "item": "thé"}


def test_records_are_decoded_and_encoded(kafka_broker):
    stock, api = Stock(kafka_broker), Http(kafka_broker.http_url)
    stock.write("t", ("ann", TEA), key_by=stock.avro('"string"'), value_by=stock.avro(ORDER))
    records = [{"key": "ann", "value": TEA}, {"key": "ann", "value": None}]
    api("POST", RECORDS, {"records": records, "key_schema": {}, "value_schema": {"version": 1}})
    api.produce("t", {"value": "plain"}, {"value": "\0\0\0\0\x09unknown"})

    theirs, ours, gone, plain, unknown = api.get(RECORDS)["records"]
    assert (theirs["key_decoded"], theirs["value_decoded"]) == ("ann", TEA)
    assert theirs["value_schema_id"] == 2
    assert ours | {"offset": 0, "timestamp": 0} == theirs | {"timestamp": 0}
    assert gone["value"] is None and "value_decoded" not in gone
    stored = {"key", "value", "headers", "key_size", "value_size"}
    assert plain.keys() == {"topic", "partition", "offset", "timestamp"} | stored
    assert unknown["value_decode_error"] == "the registry has no schema 9"


def test_a_record_that_could_be_an_integer_is_decoded_on_request(kafka_broker):
    Stock(kafka_broker).register("other-value", '"string"')
    api = Http(kafka_broker.http_url)
    api.produce("t", {"value": "\0\0\0\0\x01\x04hi"})
    assert "trust_schema_ids=true" in api.get(RECORDS)["records"][0]["value_decode_error"]
    [record] = api.get(RECORDS, newest="true", trust_schema_ids="true")["records"]
    assert record["value_decoded"] == "hi"


def test_a_misfit_refuses_the_whole_request(kafka_broker):
    Stock(kafka_broker).register("orders", ORDER)
    api = Http(kafka_broker.http_url)
    kafka_broker.create_topic("t")

    def refusal(choice, *records):
        return api.error("POST", RECORDS, {"records": records, "value_schema": choice})

    status, error = refusal({"subject": "orders"}, {"value": TEA}, {"value": TEA | {"item": 5}})
    assert status == 400 and error.startswith("record 1: the value does not fit")
    assert "item" in error
    assert refusal({}, {"value": TEA}) == (404, "the schema registry has no subject 't-value'")
    assert refusal({"subject": "orders"}, {"value_base64": "AA=="})[0] == 400
    assert refusal({"subject": "orders", "message": "M"}, {"value": TEA})[0] == 400
    assert api.values("t") == []


def test_a_broker_without_schemas_adds_no_field(api):
    api.produce("t", {"value": "\0\0\0\0\x01looks framed"})
    [record] = api.get(RECORDS)["records"]
    assert [name for name in record if name.startswith("value_")] == ["value_size"]


def test_a_user_needs_the_right_to_read_the_subject(tmp_path):
    with SecuredNode(tmp_path, WITH_HTTP | {"schema.registry.listener": "127.0.0.1:0"}) as node:
        login = {"basic.auth.user.info": "admin:admin-secret"}
        registry = SchemaRegistryClient(f"{node.web.url}/v1/registry", login)
        registry.register("t-value", SchemaSource(SchemaType.AVRO, ORDER))
        body = {"records": [{"value": TEA}], "value_schema": {}}
        Http(node.web.url, "admin")("POST", RECORDS, body)
        node.new_user("ann", allowing("ann", Operation.ALL, Resource.TOPIC, "t"))
        ann = Http(node.web.url, "ann")

        [record] = ann.get(RECORDS)["records"]
        assert "value_decoded" not in record
        assert record["value_decode_error"] == "this user may not read schema 1"
        assert ann.error("POST", RECORDS, body)[0] == 403
        add_acls(node.admin, allowing("ann", Operation.READ, Resource.TOPIC, "@t-value"))
        ann("POST", RECORDS, body)
        assert [each["value_decoded"] for each in ann.get(RECORDS)["records"]] == [TEA, TEA]
        hidden = allowing("ann", Operation.DESCRIBE, Resource.TOPIC, "@t-value")
        add_acls(node.admin, hidden._replace(permission=Permission.DENY))
        assert "value_decoded" not in ann.get(RECORDS)["records"][0]


def test_an_outside_registry_and_its_loss(tmp_path):
    with EmbeddedBroker() as outside:
        stock = Stock(outside)
        stock.register("t-value", ORDER)
        url = stock.url.replace("//", "//ann:s3cret@")
        node = RunningNode(tmp_path, WITH_HTTP | {"http.schema.registry.url": url})
        node.start()
        api, body = Http(node.web.url), {"records": [{"value": TEA}], "value_schema": {}}
        try:
            api("POST", RECORDS, body)
            assert api.get(RECORDS)["records"][0]["value_decoded"] == TEA
            outside.stop()
            api.produce("t", {"value": "\0\0\0\0\x02not cached"})
            cached, other = api.get(RECORDS)["records"]
            status, error = api.error("POST", RECORDS, body)
        finally:
            node.stop()
    assert cached["value_decoded"] == TEA and status == 503
    assert error == other["value_decode_error"]
    assert error.startswith(f"cannot reach the schema registry at {stock.url} (")
