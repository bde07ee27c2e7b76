"""The Schema Registry API, through confluent-kafka's client, serializers and deserializers."""

import json
import os

import httpx
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from support import wait_until
from support.cluster import Cluster
from support.formats import proto_classes, read_rows, without_metadata
from support.programs import background
from support.tables import LocalTable

KEY, VALUE = (SerializationContext("t", part) for part in (MessageField.KEY, MessageField.VALUE))


def client(lake):
    """A new one, with nothing cached."""
    return SchemaRegistryClient({"url": f"http://{lake.http}"})


def avro(name="Trip", **types):
    """A record whose fields after the first have defaults."""
    fields = [{"name": field, "type": of, "default": 0} for field, of in types.items()]
    del fields[0]["default"]
    return json.dumps({"type": "record", "name": name, "fields": fields})


def failure(call, *arguments, **options):
    with pytest.raises(SchemaRegistryError) as caught:
        call(*arguments, **options)
    return caught.value.error_code


def send(lake, *values):
    Cluster(lake.bootstrap).produce("t", [(None, value) for value in values])


def refusal(lake, value):
    with pytest.raises(AssertionError, match="INVALID_RECORD"):
        send(lake, value)
    return json.loads(lake.run("status", "t", "--json"))["topics"][0]["refusals"][-1]["reason"]


def printed(lake):
    return [record["value"] for record in json.loads(lake.run("cat", "consume", "t"))]


def rows(lake):
    lake.flush()
    return without_metadata(read_rows(lake.table("t")))


def test_avro_keys_and_two_alternating_versions_land_in_one_file(lake):
    cluster = Cluster(lake.bootstrap)
    cluster.topic(name="t")
    key = AvroSerializer(client(lake), avro("Cab", cab="int"))({"cab": 7}, KEY)
    versions = [avro(id="long"), avro(id="long", fare="double")]
    serializers = [AvroSerializer(client(lake), version) for version in versions]
    trips = [{"id": n, "fare": n / 2} if n % 2 else {"id": n} for n in range(1000)]
    cluster.produce("t", [(key, serializers[n % 2](trip, VALUE)) for n, trip in enumerate(trips)])

    assert rows(lake) == [{"fare": None, **trip} for trip in trips]
    assert len(list(lake.table("t").glob("*/*"))) == 1
    assert LocalTable(lake.table("t")).query("SELECT DISTINCT _kafka.key.cab FROM lake") == [(7,)]
    lake.crash()
    assert printed(lake) == trips
    lake.run("cat", "produce", "t", stdin=b'{"key": {"cab": 1}, "value": {"id": -1}}')
    read = AvroDeserializer(client(lake))
    values = [read(message.value(), VALUE) for message in cluster.read("t")]
    assert values == [*trips, {"id": -1, "fare": 0.0}]


def test_unknown_or_foreign_id_missing_prefix_and_bad_payload_are_refused(lake):
    good = AvroSerializer(client(lake), avro(id="long"))({"id": 1}, VALUE)
    foreign = client(lake).register_schema("other-value", Schema(avro("Other", id="long"), "AVRO"))
    send(lake, good)
    for unknown in (foreign, 999):
        assert f"schema id {unknown}" in refusal(lake, b"\0" + unknown.to_bytes(4) + good[5:])
    assert "lacks Confluent's prefix" in refusal(lake, good[5:])
    assert "follow the end" in refusal(lake, good + b"\0")
    assert rows(lake) == [{"id": 1}]


def test_protobuf_with_imports_and_several_messages(lake):
    (lake.folder / "money.proto").write_text(
        "syntax = 'proto3'; message Money { int64 cents = 1; }"
    )
    (lake.folder / "shop.proto").write_text("""syntax = 'proto3'; package shop;
        import 'money.proto'; import 'google/protobuf/timestamp.proto';
        message Sale { Money price = 1; map<string, int32> tags = 2; }
        message Refund { string reason = 1; google.protobuf.Timestamp at = 2; }""")
    classes = proto_classes(lake.folder, "shop.proto")
    messages = [classes["shop.Sale"](price={"cents": 5}), classes["shop.Refund"](reason="late")]
    values = [ProtobufSerializer(type(one), client(lake))(one, VALUE) for one in messages]
    send(lake, *values, messages[0].SerializeToString())

    sale = {"price": {"cents": 5}, "tags": {}, "reason": None, "at": None}
    assert rows(lake) == [sale, {"price": None, "tags": None, "reason": "late", "at": None}, sale]
    assert printed(lake)[:2] == [{"price": {"cents": "5"}}, {"reason": "late"}]
    lake.run("cat", "produce", "t", stdin=b'{"price": {"cents": 5}}')
    stored = [message.value() for message in Cluster(lake.bootstrap).read("t")]
    assert stored[3] == values[0]
    for message, value in zip(messages, stored, strict=False):
        assert ProtobufDeserializer(type(message), None, client(lake))(value, VALUE) == message
    latest = client(lake).get_latest_version("t-value").schema
    assert "message Refund {" in latest.schema_str
    assert client(lake).lookup_schema("t-value", latest).version == 1


def test_json_with_a_reference_is_read_bare_and_prefixed(lake):
    place = json.dumps({"type": "object", "properties": {"zip": {"type": "integer"}}})
    client(lake).register_schema("place", Schema(place, "JSON"))
    text = json.dumps(
        {"title": "T", "type": "object", "properties": {"to": {"$ref": "place.json"}}}
    )
    schema = Schema(text, "JSON", [SchemaReference("place.json", "place", 1)])
    value = JSONSerializer(schema, client(lake))({"to": {"zip": 1}}, VALUE)
    send(lake, value, value[5:])

    assert rows(lake) == printed(lake) == [{"to": {"zip": 1}}] * 2
    assert JSONDeserializer(None, None, client(lake))(value, VALUE) == {"to": {"zip": 1}}
    assert "/to/zip" in refusal(lake, value[:5] + b'{"to": {"zip": "x"}}')
    assert client(lake).get_referenced_by("place", 1) == [int.from_bytes(value[1:5])]
    assert failure(client(lake).delete_subject, "place") == 42206


def test_levels_decide_what_may_follow_and_a_column_keeps_its_type(lake):
    registry = client(lake)
    first, added, widened = (avro(id="int"), avro(id="int", n="int"), avro(id="long"))
    other = avro(n="int")

    def fits(text):
        return registry.test_compatibility_all_versions("s", Schema(text, "AVRO"))

    for subject in ("s", "t-value"):
        registry.register_schema(subject, Schema(first, "AVRO"))
    assert registry.get_compatibility() == "BACKWARD"
    for level, verdicts in {
        "BACKWARD": [True, True, False],
        "FORWARD": [True, False, False],
        "FULL": [True, False, False],
        "NONE": [True, True, True],
    }.items():
        registry.set_compatibility("s", level)
        assert [fits(text) for text in (added, widened, other)] == verdicts, level
    registry.register_schema("s", Schema(added, "AVRO"))
    for level, verdict in {"BACKWARD": True, "BACKWARD_TRANSITIVE": False}.items():
        registry.set_compatibility("s", level)
        assert fits(other) == verdict
    assert failure(registry.register_schema, "s", Schema(other, "AVRO")) == 409
    assert failure(registry.set_compatibility, "s", "SIDEWAYS") == 42203

    lake.run("cat", "produce", "t", stdin=b'{"id": 1}')
    assert not registry.test_compatibility("t-value", Schema(widened, "AVRO"))
    with pytest.raises(SchemaRegistryError, match="column id would change from int32 to int64"):
        registry.register_schema("t-value", Schema(widened, "AVRO"))
    lake.run("topic", "alter", "t", "--config", "lake.enabled=false")
    lake.run("rebuild", "t")
    registry.delete_subject("t-value")
    registry.register_schema("t-value", Schema(widened, "AVRO"))
    lake.run("topic", "alter", "t", "--delete-config", "lake.enabled")
    lake.run("cat", "produce", "t", stdin=b'{"id": 4294967296}')
    assert rows(lake) == [{"id": 2**32}]
    assert len(read_rows(lake.table("t@rejected"))) == 1


def test_versions_ids_and_deletions_survive_a_kill(lake):
    schemas = [Schema(avro(id="int"), "AVRO"), Schema(avro(id="int", n="int"), "AVRO")]
    ids = [client(lake).register_schema("a/b c", schema) for schema in schemas]
    respaced = Schema(json.dumps(json.loads(avro(id="int")), indent=2), "AVRO")
    assert [client(lake).register_schema(name, respaced) for name in ("a/b c", "b")] == [ids[0]] * 2
    assert failure(client(lake).delete_version, "a/b c", 2, permanent=True) == 40407
    assert client(lake).delete_version("a/b c", 2) == 2
    lake.crash()

    registry = client(lake)
    assert registry.get_versions("a/b c") == [1]
    assert registry.get_versions("a/b c", deleted=True) == [1, 2]
    assert registry.get_schema(ids[1]).schema_str == schemas[1].schema_str
    assert registry.get_subjects_by_schema_id(ids[0]) == ["a/b c", "b"]
    assert failure(registry.get_version, "a/b c", 2) == 40402
    assert failure(registry.lookup_schema, "b", schemas[1]) == 40403
    assert registry.delete_subject("a/b c") == [1]
    assert registry.delete_subject("a/b c", permanent=True) == [1, 2]
    lake.stop()
    registry = client(lake.start())
    assert failure(registry.get_versions, "a/b c", deleted=True) == 40401
    assert failure(registry.get_schema, ids[1]) == 40403
    assert registry.register_schema("b", schemas[1]) > ids[1]


def test_schema_files_are_read_only_subjects_that_serializers_can_use(new_lake):
    lake = new_lake()
    versions = [avro(id="long"), avro(id="long", fare="double")]
    (lake.schemas / "t.avsc").write_text(versions[0])
    registry = client(lake.start())
    assert {"observation-key", "orders-value", "taxi-value"} <= set(registry.get_subjects())
    assert failure(registry.register_schema, "t-value", Schema(versions[1], "AVRO")) == 42205
    assert failure(registry.delete_subject, "t-value") == 42205

    old = AvroSerializer(registry, versions[0])({"id": 1}, VALUE)
    assert "schema.framing" in refusal(lake, old)
    lake.run("topic", "alter", "t", "--config", "schema.framing=confluent")
    (lake.schemas / "t.avsc").write_text(versions[1])
    wait_until("the second version", lambda: registry.get_versions("t-value") == [1, 2])
    lake.crash()
    send(lake, old, AvroSerializer(client(lake), versions[1])({"id": 2, "fare": 0.5}, VALUE))
    assert rows(lake) == [{"id": 1, "fare": None}, {"id": 2, "fare": 0.5}]
    assert registry.get_versions("t-value") == [1, 2]

    taxi = proto_classes(lake.schemas, "taxi.proto")["Value"]
    context = SerializationContext("taxi", MessageField.VALUE)
    value = ProtobufSerializer(taxi, registry)(taxi(trip_id=3), context)
    Cluster(lake.bootstrap).produce("taxi", [(None, value)])
    assert json.loads(lake.run("cat", "consume", "taxi"))[0]["value"] == {"tripId": "3"}


def test_follower_prints_records_of_a_schema_that_is_newer_than_it(lake):
    Cluster(lake.bootstrap).topic(name="t")
    send(lake, b'"plain"')
    command = [os.environ["LAKE"], "cat", "consume", "t", "--follow", "--format", "values"]
    with background([*command, "--broker", lake.bootstrap], lake.folder) as follower:
        wait_until("the first record", follower.lines)
        send(lake, AvroSerializer(client(lake), avro(id="long"))({"id": 1}, VALUE))
        wait_until("the second record", lambda: len(follower.lines()) == 2)
        assert follower.lines()[1] == '{"id":1}'


def test_bad_requests_get_an_error_that_names_the_cause(lake):
    def post(body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        answer = http.post("/subjects/s/versions", content=body, headers=headers).json()
        return answer["error_code"], answer["message"]

    dangling = [{"name": "n", "subject": "none", "version": 1}]
    with httpx.Client(base_url=f"http://{lake.http}", trust_env=False) as http:
        for (code, message), (expected, cause) in [
            (post(b"{"), (400, "EOF")),
            (post({}), (400, "missing field `schema`")),
            (post({"schema": '"lng"'}), (42201, "no type lng")),
            (post({"schema": "", "schemaType": "XML"}), (42201, "schemaType")),
            (post({"schema": "message {", "schemaType": "PROTOBUF"}), (42201, "line 1")),
            (post({"schema": '{"$ref": "other.json"}', "schemaType": "JSON"}), (42201, "other")),
            (post({"schema": '"int"', "references": dangling}), (42201, "'none' not found")),
            (post({"schema": '"int"' + " " * 2**20}), (42201, "more than 1 MiB")),
            (post(b" " * (2**22 + 1)), (413, "at most 4 MiB")),
            (post({"schema": '"int"'}, origin="http://localhost"), (403, "web pages")),
        ]:
            assert code == expected and cause in message, message
        assert http.get("/subjects/orders-value/versions/0").json()["error_code"] == 42202
        assert http.get("/nothing").status_code == 404
        assert http.get("/health").json()["status"] == "ok"


def thing(required=(), **types):
    properties = {name: {"type": of} for name, of in types.items()}
    properties["next"] = {"anyOf": [{"$ref": "#"}, {"type": "null"}]}
    return json.dumps({"type": "object", "properties": properties, "required": required})


@pytest.mark.parametrize(
    ("kind", "first", "good", "bad"),
    [
        (
            "JSON",
            thing(["a"], a="integer"),
            [thing(a="number"), thing(["a"], a=["integer", "null"], b="string")],
            [thing(["a"], a="string"), thing(["a", "b"], a="integer", b="string")],
        ),
        (
            "PROTOBUF",
            "message M { optional int32 a = 1; optional string b = 2; }",
            ["message M { optional int64 renamed = 1; optional M c = 3; }"],
            [
                "message M { optional string a = 1; }",
                "message N { optional int32 a = 1; }",
                "message M { required int32 a = 1; }",
                "message M { oneof o { int32 a = 1; string b = 2; } }",
            ],
        ),
    ],
    ids=["json", "protobuf"],
)
def test_backward_compatibility_of_the_other_formats(lake, kind, first, good, bad):
    registry = client(lake)
    registry.register_schema("s", Schema(first, kind))
    texts = [first, *good, *bad]
    assert [t for t in texts if not registry.test_compatibility("s", Schema(t, kind))] == bad
