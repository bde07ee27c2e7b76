use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::testing::*;
use crate::{Document, Format, Part, TopicSchema};

fn record(fields: Value) -> Value {
    let fields = fields.as_object().unwrap().iter();
    let fields = fields.map(|(name, of)| json!({"name": name, "type": of}));
    json!({"type": "record", "name": "R", "fields": Vec::from_iter(fields)})
}

fn avro(schema: Value) -> TopicSchema {
    topic(&[("t-value.avsc", &schema.to_string())])
}

#[test]
fn explicit_null_stays_null_whatever_the_default() {
    let field = json!({"name": "s", "type": ["string", "null"], "default": "none"});
    let schema = avro(json!({"type": "record", "name": "R", "fields": [field]}));
    assert_eq!(
        land_bytes(&schema, &encode(&schema, &json!({"s": null}))),
        json!({"s": null})
    );
    assert_eq!(
        land_bytes(&schema, &encode(&schema, &json!({}))),
        json!({"s": "none"})
    );
}

#[test]
fn bare_record_that_starts_with_a_zero_byte_is_not_taken_for_a_prefixed_one() {
    let schema = avro(record(json!({"id": "long", "fare": "float"})));
    assert_eq!(land_bytes(&schema, &[0; 5]), json!({"id": 0, "fare": 0.0}));
}

#[test]
fn malformed_bytes_are_refused_with_their_field() {
    let logical = |of, name| json!({"type": of, "logicalType": name, "precision": 2});
    for (of, bytes, reason) in [
        (json!("int"), &b"\x02\x00"[..], "value: 1 byte(s) follow"),
        (json!("int"), b"", "at /f: the bytes end"),
        (json!("int"), b"\x80\x80\x80\x80\x20", "is no int"),
        (json!("boolean"), b"\x02", "2 is no boolean"),
        (
            json!("string"),
            b"\x02\xff",
            "at /f: the string is not valid UTF-8",
        ),
        (json!("bytes"), b"\x01", "-1 is no length"),
        (json!(["null", "int"]), b"\x04", "the union has no index 2"),
        (
            json!({"type": "map", "values": "null"}),
            b"\x04\x02k\x02k\x00",
            "at /f/k: the map has this key twice",
        ),
        (
            json!({"type": "array", "items": "null"}),
            b"\xfe\xff\xff\xff\x7f\x00",
            "expands to more than",
        ),
        (logical("string", "uuid"), b"\x02a", "no UUID"),
        (
            logical("int", "date"),
            b"\xfe\xff\xff\x7f",
            "outside the years",
        ),
        (logical("int", "time-millis"), b"\x01", "no time of day"),
        (logical("bytes", "decimal"), b"\x02\x64", "at /f: "),
    ] {
        let refusal = refusal_of_bytes(&avro(record(json!({"f": of}))), bytes);
        assert!(refusal.contains(reason), "{of}: {refusal}");
    }
}

#[test]
fn named_types_come_from_other_files_and_faults_name_their_line() {
    let main = format!("\u{feff}{:#}", record(json!({"unit": "lib.Unit"}))).replace('\n', "\r\n");
    let unit = r#"{"type": "enum", "name": "lib.Unit", "symbols": ["KG"]}"#;
    let schema = topic(&[("t.asvc", &main), ("lib/unit.avsc", unit)]);
    assert_eq!(land_bytes(&schema, &[0]), json!({"unit": "KG"}));
    let error = folder(&[("t.avsc", &main)]).unwrap_err();
    assert_eq!((error.file(), error.line()), ("t.avsc", Some(7)));
}

#[test]
fn reader_follows_avros_rules_of_resolution() {
    let reads = |reader: Value, writer: Value| {
        let [reader, writer] =
            [reader, writer].map(|one| Document::new(Format::Avro, &one.to_string(), []));
        reader.cannot_read(&writer).unwrap().is_empty()
    };
    assert!(reads(json!("long"), json!("int")) && !reads(json!("int"), json!("long")));
    assert!(
        reads(json!(["null", "int"]), json!("int")) && !reads(json!("int"), json!(["null", "int"]))
    );
    let (narrow, mut wide) = (
        record(json!({"a": "int"})),
        record(json!({"a": "int", "b": "int"})),
    );
    assert!(reads(narrow.clone(), wide.clone()) && !reads(wide.clone(), narrow.clone()));
    wide["fields"][1]["default"] = 0.into();
    assert!(reads(wide, narrow));
}

static RICH: LazyLock<(TopicSchema, Value)> = LazyLock::new(|| {
    let schema = avro(record(json!({
        "tags": {"type": "map", "values": {"type": "array", "items": ["null", "string"]}},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "big": {"type": "bytes", "logicalType": "big-decimal"},
        "id": {"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"},
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "either": ["int", "long", "boolean"],
        "more": {"type": "array", "items": {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}},
    })));
    let sample = json!({"tags": {"a": ["é", null], "b": []}, "price": "-12.50", "big": "0.001",
        "id": "0b8f6c1e-52d4-4a57-9c0e-7d3a41f2b690", "at": "1969-07-20T20:17:40.250Z",
        "either": {"long": 1}, "more": [{"next": {"next": null}}]});
    (schema, sample)
});

#[test]
fn json_comes_back_as_it_was_encoded() {
    let (schema, sample) = &*RICH;
    let bytes = encode(schema, sample);
    let json = schema.decode_to_json(Part::Value, &bytes).unwrap().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&json).unwrap(), *sample);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_record_lands_just_if_it_is_accepted(damage in any_damage()) {
        assert_damage_is_contained(&RICH.0, &encode(&RICH.0, &RICH.1), damage);
    }
}
