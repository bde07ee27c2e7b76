"""Schema files in each format: what outside libraries encode, DuckDB and pyarrow read back."""

import enum
import json
import random
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow.parquet
import pydantic
import pytest

from services.lake import REPOSITORY
from support import unique, wait_until
from support.cluster import Cluster
from support.formats import avro_bytes, proto_classes, read_rows, without_metadata
from support.orders import steady_orders
from support.tables import LocalTable, S3Table

DATA = REPOSITORY / "etc" / "data"
RANDOM_SCHEMAS = 20


def land(lake, topic, values):
    Cluster(lake.bootstrap).produce(topic, [(None, value) for value in values])
    lake.flush()
    return read_rows(lake.table(topic))


def test_taxi_trips_go_from_json_to_parquet_in_s3_and_back(new_lake, minio):
    prefix = unique("run")
    lake = new_lake(**minio.env)
    env = f"DATA_LAKE=s3://lake/{prefix}/\nSCHEMA_REGISTRY=file://./etc/schema\n"
    (lake.folder / ".env").write_text(f"STORAGE_ENGINE=s3://lake/{prefix}-log/\n{env}")
    lake.start().run("cat", "produce", "taxi", DATA / "trips.json")

    table = S3Table(minio, f"{prefix}/taxi")
    columns = table.query("SELECT column_name, column_type FROM (DESCRIBE lake)")
    assert columns[:-1] == [
        ("vendor_id", "BIGINT"),
        ("trip_id", "BIGINT"),
        ("trip_distance", "FLOAT"),
        ("fare_amount", "DOUBLE"),
        ("store_and_fwd", "INTEGER"),
    ]
    assert columns[-1][0] == "_kafka"
    assert table.query("SELECT trip_id, fare_amount, store_and_fwd FROM lake") == [
        (1000371, 15.32, 0),
        (1000372, 22.15, 0),
        (1000373, 9.01, 0),
        (1000374, 42.13, 1),
    ]
    assert table.query(f"SELECT count(*) FROM glob('s3://lake/{prefix}/taxi/*/*')") == [(1,)]
    trips = [
        {"fareAmount": 15.32, "tripDistance": 1.8, "tripId": "1000371", "vendorId": "1"},
        {"fareAmount": 22.15, "tripDistance": 2.5, "tripId": "1000372", "vendorId": "2"},
        {"fareAmount": 9.01, "tripDistance": 0.9, "tripId": "1000373", "vendorId": "2"},
        {"fareAmount": 42.13, "tripDistance": 8.4, "tripId": "1000374", "vendorId": "1"},
    ]
    trips[3]["storeAndFwd"] = "Y"
    consumed = json.loads(lake.run("cat", "consume", "taxi"))
    assert consumed == [{"key": None, "value": trip} for trip in trips]


def test_schemas_in_s3_are_read_with_their_imports_and_followed(new_lake, minio):
    prefix = unique("schemas")
    files = minio.filesystem()

    def put(path, text):
        with files.open_output_stream(f"lake/{prefix}/{path}") as out:
            out.write(f"syntax = 'proto3'; {text}".encode())

    put("t.proto", "import 'lib/money.proto'; message Value { Money price = 1; }")
    put("lib/money.proto", "message Money { int64 cents = 1; }")
    lake = new_lake(SCHEMA_REGISTRY=f"s3://lake/{prefix}", **minio.env).start()
    lake.run("cat", "produce", "t", stdin=b'{"price": {"cents": 5}}')
    put("lib/money.proto", "message Money { int64 cents = 1; string currency = 2; }")
    wait_until("the change", lambda: "topic t now has" in lake.log())
    lake.run("cat", "produce", "t", stdin=b'{"price": {"currency": "EUR"}}')
    prices = [row["price"] for row in read_rows(lake.table("t"))]
    assert prices == [{"cents": 5}, {"cents": 0, "currency": "EUR"}]


@pytest.mark.parametrize("topic", ["observation", "person"])
def test_sample_data_lands_and_is_printed_as_it_was_read(lake, topic):
    file = DATA / f"{topic}s.json"
    sent = json.loads(file.read_text())
    lake.run("cat", "produce", topic, file)
    assert json.loads(lake.run("cat", "consume", topic)) == sent
    keys = LocalTable(lake.table(topic)).query("SELECT _kafka.key FROM lake")
    assert keys == [(record["key"],) for record in sent]


def test_bare_avro_under_an_older_schema_lands_and_prints_after_a_restart(new_lake):
    def save(*names):
        fields = [{"name": name, "type": "long"} for name in names]
        schema = {"type": "record", "name": "R", "fields": fields}
        (lake.schemas / "t.avsc").write_text(json.dumps(schema))

    lake = new_lake()
    save("id")
    lake.start()
    lake.table("t").parent.mkdir(exist_ok=True)
    lake.table("t").write_text("keeps the lake down")
    lake.run("cat", "produce", "t", "--no-wait", stdin=b'{"id": 1}')
    lake.kill()
    lake.table("t").unlink()
    save("size", "id")
    lake.start().run("cat", "produce", "t", stdin=b'{"size": 9, "id": 2}')
    rows = LocalTable(lake.table("t")).query("SELECT id, size FROM lake")
    assert rows == [(1, None), (2, 9)]
    printed = [record["value"] for record in json.loads(lake.run("cat", "consume", "t"))]
    assert printed == [{"id": 1}, {"size": 9, "id": 2}]


def test_avros_logical_types_are_typed_in_duckdb(new_lake):
    def logical(of, kind, **more):
        return {"type": of, "logicalType": kind, **more}

    moment, identifier = datetime(1969, 7, 20, 20, 17, 40, 250000), uuid.UUID(int=7)
    cases = [
        (logical("bytes", "decimal", precision=38, scale=2), Decimal("-0.05"), "DECIMAL(38,2)", "-0.05"),
        (logical("fixed", "decimal", name="D", size=4, precision=9), Decimal(-3), "DECIMAL(9,0)", "-3"),
        (logical("bytes", "decimal", precision=50), Decimal(10**45), "VARCHAR", str(10**45)),
        (logical("string", "uuid"), identifier, "VARCHAR", str(identifier)),
        (logical("int", "date"), date(1, 1, 1), "DATE", "0001-01-01"),
        (logical("int", "time-millis"), time(23, 59, 59, 999000), "TIME", "23:59:59.999"),
        (logical("long", "time-micros"), time(0, 0, 0, 1), "TIME", "00:00:00.000001"),
        (logical("long", "local-timestamp-millis"), moment, "TIMESTAMP", "1969-07-20 20:17:40.25"),
        (logical("long", "local-timestamp-nanos"), 1, "TIMESTAMP_NS", "1970-01-01 00:00:00.000000001"),
        (["null", "long", "string"], "text", "VARCHAR", '"text"'),
    ]  # fmt: skip
    fields = [{"name": f"f{at}", "type": case[0]} for at, case in enumerate(cases)]
    schema = {"type": "record", "name": "R", "fields": fields}
    lake = new_lake()
    (lake.schemas / "t.avsc").write_text(json.dumps(schema))
    value = {f"f{at}": case[1] for at, case in enumerate(cases)}
    land(lake.start(), "t", [avro_bytes(schema, value)])
    table = LocalTable(lake.table("t"))
    found = [table.query(f"SELECT typeof({name}), {name}::VARCHAR FROM lake")[0] for name in value]
    assert found == [case[2:] for case in cases]


def test_protobufs_well_known_types_unknown_fields_and_empty_values(new_lake):
    text = """syntax = "proto3";
        import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
        enum Size { SMALL = 0; LARGE = 1; }
        message Value {
          google.protobuf.Timestamp placed = 1; google.protobuf.UInt64Value count = 2;
          Size size = 3; string later = 9;
        }"""
    lake = new_lake()
    (lake.folder / "newer.proto").write_text(text)
    (lake.schemas / "t.proto").write_text(text.replace("string later = 9;", ""))
    newer = proto_classes(lake.folder, "newer.proto")["Value"]
    value = newer(placed={"seconds": -1, "nanos": 5000}, count={"value": 2**64 - 1}, later="x")
    rows = land(lake.start(), "t", [value.SerializeToString(), b"", None])

    placed = datetime(1969, 12, 31, 23, 59, 59, 5, tzinfo=UTC)
    assert without_metadata(rows) == [
        {"placed": placed, "count": 2**64 - 1, "size": 0},
        {"placed": None, "count": None, "size": 0},
        {"placed": None, "count": None, "size": None},
    ]
    query = "SELECT from_base64(_kafka.unknown_fields->>'9'), _kafka.tombstone FROM lake"
    (unknown, _), *others = LocalTable(lake.table("t")).query(query)
    assert (newer.FromString(unknown).later, others) == ("x", [(None, False), (None, True)])
    schema = pyarrow.parquet.read_schema(next(lake.table("t").glob("*/*")))
    assert b"LARGE" in b"".join(schema.field("size").metadata.values())


def test_schema_from_pydantic_gives_typed_columns(new_lake):
    class Tier(enum.StrEnum):
        GOLD = "gold"

    class Line(pydantic.BaseModel):
        sku: str
        count: int = pydantic.Field(gt=0)

    class Order(pydantic.BaseModel):
        placed: datetime
        due: date | None = None
        tier: Tier
        lines: list[Line]
        gift: Line | None
        rates: dict[str, float]

    order = Order(
        placed=datetime(2026, 3, 1, tzinfo=UTC),
        tier=Tier.GOLD,
        lines=[Line(sku="a", count=2)],
        gift=None,
        rates={"vat": 0.2},
    )
    lake = new_lake()
    (lake.schemas / "t.json").write_text(json.dumps(Order.model_json_schema()))
    rows = land(lake.start(), "t", [order.model_dump_json()])
    assert without_metadata(rows) == [order.model_dump()]
    query = "SELECT lines[1].count, rates['vat'], typeof(due), gift.sku FROM lake"
    assert LocalTable(lake.table("t")).query(query) == [(2, 0.2, "DATE", None)]


class Dice(random.Random):
    """Random values, which favour the ends of their ranges."""

    def integer(self, bits, signed=True):
        low = -(2 ** (bits - 1)) if signed else 0
        high = low + 2**bits - 1
        return self.choice([low, high, 0, self.randint(0, 300), self.randint(low, high)])

    def single(self):
        return struct.unpack("f", struct.pack("f", self.double() % 1e30))[0]

    def double(self):
        return self.choice([0.0, -1.5, self.uniform(-1, 1) * 10.0 ** self.randint(-300, 300)])

    def text(self):
        return "".join(self.choices('ab"\0\né😀', k=self.choice([0, 1, 5, 200])))

    def few(self, make):
        return [make() for _ in range(self.choice([0, 1, 3]))]

    def name(self):
        return f"N{self.getrandbits(40):x}"


def avro_type(dice, depth, kinds=("scalar",) * 3 + ("record", "array", "map", "union")):
    """A type, and a maker of its values."""
    kind = dice.choice(kinds) if depth < 4 else "scalar"
    if kind == "record":
        members = {f"f{at}": avro_type(dice, depth + 1) for at in range(dice.randint(1, 6))}
        fields = [{"name": name, "type": of} for name, (of, _) in members.items()]
        schema = {"type": "record", "name": dice.name(), "fields": fields}
        return schema, lambda: {name: make() for name, (_, make) in members.items()}
    if kind == "union":
        of, make = avro_type(dice, depth + 1, ("scalar", "record", "array", "map"))
        return dice.sample(["null", of], 2), lambda: dice.choice([None, make()])
    if kind == "array":
        of, make = avro_type(dice, depth + 1)
        return {"type": "array", "items": of}, lambda: dice.few(make)
    if kind == "map":
        of, make = avro_type(dice, depth + 1)
        return {"type": "map", "values": of}, lambda: {key: make() for key in dice.few(dice.text)}
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    return dice.choice([
        ("boolean", lambda: dice.random() < 0.5),
        ("int", lambda: dice.integer(32)),
        ("long", lambda: dice.integer(64)),
        ("float", dice.single),
        ("double", dice.double),
        ("string", dice.text),
        ("bytes", lambda: dice.randbytes(dice.randint(0, 3))),
        ({"type": "fixed", "name": dice.name(), "size": 3}, lambda: dice.randbytes(3)),
        ({"type": "enum", "name": dice.name(), "symbols": ["A", "B"]}, lambda: dice.choice("AB")),
        ({"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 3},
         lambda: Decimal(dice.integer(64)).scaleb(-3)),
        ({"type": "long", "logicalType": "timestamp-micros"},
         lambda: epoch + timedelta(microseconds=dice.integer(56))),
        ({"type": "long", "logicalType": "timestamp-millis"},
         lambda: epoch + timedelta(milliseconds=dice.integer(46))),
    ])  # fmt: skip


def proto_message(dice, name, depth, proto2):
    """A message's declaration, and a maker of its values."""
    scalars = {
        "bool": lambda: dice.random() < 0.5,
        "string": dice.text,
        **{f"{kind}{bits}": lambda kind=kind, bits=bits: dice.integer(bits, kind[0] in "is")
           for kind in ("int", "sint", "sfixed", "uint", "fixed") for bits in (32, 64)},
    }  # fmt: skip
    keys = list(scalars)
    scalars |= {"float": dice.single, "double": dice.double, "bytes": lambda: dice.randbytes(2)}
    lines, makers = [], {}
    for number in dice.sample([1, 2, 3, 15, 16, 2047, 2048, 2**29 - 1], dice.randint(1, 6)):
        field, of = f"f{number}", dice.choice(list(scalars))
        make = scalars[of]
        if depth < 3 and dice.random() < 0.3:
            of = dice.name()
            declaration, make = proto_message(dice, of, depth + 1, proto2)
            lines.append(declaration)
        key = dice.choice(keys)
        label, makers[field] = dice.choice([
            (f"{'required' if proto2 else ''} {of}", make),
            (f"optional {of}", lambda make=make: dice.choice([None, make()])),
            (f"repeated {of}", lambda make=make: dice.few(make)),
            (f"map<{key}, {of}>", lambda make=make, key=key: {k: make() for k in dice.few(scalars[key])}),
        ])  # fmt: skip
        lines.append(f"{label} {field} = {number};")
    declaration = f"message {name} {{ {' '.join(lines)} }}"
    return declaration, lambda: {field: make() for field, make in makers.items()}


def assert_round_trips(lake, cases):
    """Each topic's values land equal, and again once `lake cat` has printed and encoded them."""
    for topic, (values, encoded) in cases.items():
        assert without_metadata(land(lake, topic, encoded)) == values, topic
        printed = lake.run("cat", "consume", topic).encode()
        lake.run("cat", "produce", topic, stdin=printed)
        assert without_metadata(read_rows(lake.table(topic))) == values * 2, topic
        assert LocalTable(lake.table(topic)).query("SELECT count(lake::VARCHAR) FROM lake") == [
            (len(values) * 2,)
        ]


def test_random_avro_from_fastavro_reads_back_equal(new_lake):
    lake, cases = new_lake(), {}
    for seed in range(RANDOM_SCHEMAS):
        schema, make = avro_type(Dice(seed), 0, ("record",))
        (lake.schemas / f"seed{seed}.avsc").write_text(json.dumps(schema))
        values = [make() for _ in range(20)]
        cases[f"seed{seed}"] = values, [avro_bytes(schema, value) for value in values]
    assert_round_trips(lake.start(), cases)


def test_random_protobuf_from_googles_library_reads_back_equal(new_lake):
    lake, makers, cases = new_lake(), {}, {}
    for seed in range(RANDOM_SCHEMAS):
        topic, syntax = f"seed{seed}", 2 + seed % 2
        declaration, makers[topic] = proto_message(Dice(seed), "Value", 0, syntax == 2)
        text = f"syntax = 'proto{syntax}'; package {topic}; {declaration}"
        (lake.schemas / f"{topic}.proto").write_text(text)
    classes = proto_classes(lake.schemas, *(f"{topic}.proto" for topic in makers))
    for topic, make in makers.items():
        values = [make() for _ in range(20)]
        messages = [classes[f"{topic}.Value"](**value) for value in values]
        cases[topic] = values, [message.SerializeToString() for message in messages]
    assert_round_trips(lake.start(), cases)


def test_under_load_an_added_field_applies_and_broken_or_retyped_files_do_not(lake):
    def problem():
        return json.loads(lake.run("status", "orders", "--json"))["topics"][0]["schema_error"] or ""

    cluster, file = Cluster(lake.bootstrap), lake.schemas / "orders.json"
    schema = json.loads(file.read_text())
    cluster.topic(name="orders")
    with steady_orders(cluster, "orders") as orders:
        schema["properties"]["coupon"] = {"type": "string"}
        file.write_text(json.dumps(schema))
        wait_until("the added field", lambda: "topic orders now has" in lake.log())
        file.write_text("{")
        wait_until("the broken file's report", lambda: "line 1" in problem())
        schema["properties"]["quantity"] = {"type": "string"}
        file.write_text(json.dumps(schema))
        wait_until("the retyped file's report", lambda: "column quantity" in problem())
    lake.flush()
    rows = read_rows(lake.table("orders"))
    assert [row["quantity"] for row in rows] == [order["quantity"] for order in orders]
    assert "coupon" in rows[-1]
