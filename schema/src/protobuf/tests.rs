use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::json;

use crate::testing::*;
use crate::{Document, Format, Part, SchemaSource, TopicSchema};

fn proto3(declarations: &str) -> TopicSchema {
    topic(&[("t.proto", &format!("syntax = 'proto3'; {declarations}"))])
}

#[test]
fn empty_value_is_a_row_of_defaults() {
    let schema = proto3(
        "message Value { int64 id = 1; string s = 2; optional bool b = 3; repeated int32 r = 4; }",
    );
    assert_eq!(
        land_bytes(&schema, b""),
        json!({"id": 0, "s": "", "b": null, "r": []})
    );
}

#[test]
fn descriptor_of_an_edition_is_refused_by_name() {
    let descriptor = "CgdhLnByb3RvIhIKBVZhbHVlEgkKAWEYASABKAViCGVkaXRpb25z";
    let folder =
        crate::SchemaFolder::new([("t.proto".to_owned(), descriptor.as_bytes().into())].into());
    let reason = folder.err().unwrap().to_string();
    assert!(reason.contains("not editions"), "{reason}");
}

#[test]
fn malformed_bytes_are_refused_with_their_field() {
    let schema = topic(&[(
        "t.proto",
        "message Value { required int32 id = 1; optional string name = 2; optional Value next = 3; }",
    )]);
    for (bytes, reason) in [
        (&b""[..], "at /id: the required field is missing"),
        (b"\x08\x01\x1a\x00", "at /next/id: the required field"),
        (b"\x0a\x00", "at /id: field 1 is sent as a length"),
        (
            b"\x08\x01\x12\x01\xff",
            "at /name: the string is not valid UTF-8",
        ),
        (b"\x08\x01\x12\x05a", "at /name: the bytes end"),
        (b"\x08\x01\x10", "at /name"),
        (b"\x08\x01\x00", "value: "),
        (
            b"\x08\x80\x80\x80\x80\x10",
            "at /id: 4294967296 is no int32",
        ),
        (br#"{"id": 1}"#, "value: "),
    ] {
        let refusal = refusal_of_bytes(&schema, bytes);
        assert!(refusal.contains(reason), "{bytes:?}: {refusal}");
    }
}

#[test]
fn repeated_occurrences_merge_as_in_other_decoders() {
    let schema = proto3(
        "message Pair { int32 a = 1; int32 b = 2; }
         message Value { Pair p = 1; repeated int32 r = 2; oneof o { int32 x = 3; int32 y = 4; } }",
    );
    let bytes = b"\x20\x09\x0a\x02\x08\x01\x10\x05\x18\x07\x12\x02\x06\x07\x0a\x02\x10\x02";
    assert_eq!(
        land_bytes(&schema, bytes),
        json!({"p": {"a": 1, "b": 2}, "r": [5, 6, 7], "x": 7, "y": null})
    );
}

#[test]
fn unknown_fields_are_kept_raw_under_their_paths() {
    let schema = proto3("message Value { Inner i = 1; message Inner { int32 a = 1; } }");
    let row = land_bytes(&schema, b"\x0a\x02\x10\x07\x48\x01");
    let unknown: serde_json::Value = row["_unknown"].as_str().unwrap().parse().unwrap();
    assert_eq!(unknown, json!({"i.2": "EAc=", "9": "SAE="}));
}

#[test]
fn recursion_empty_messages_structs_and_namesakes_all_land() {
    let schema = proto3(
        "import 'google/protobuf/struct.proto';
         message A { message Data { int32 n = 1; } } message B { message Data { string s = 1; } }
         message Nothing {}
         message Value { Value next = 1; Nothing none = 2; google.protobuf.Struct any = 3;
                         A.Data a = 4; B.Data b = 5; }",
    );
    let sent = json!({"next": {"a": {"n": 1}}, "none": {}, "any": {"k": [true]}, "a": {"n": 2}, "b": {"s": "x"}});
    assert_eq!(
        land_bytes(&schema, &encode(&schema, &sent)),
        json!({"next": r#"{"a":{"n":1}}"#, "none": "{}", "any": r#"{"k":[true]}"#, "a": {"n": 2}, "b": {"s": "x"}})
    );
}

#[test]
fn message_indexes_name_the_paths_that_confluent_gives_them() {
    let text =
        "syntax = 'proto3'; message A { int32 a = 1; } message B { message In { int32 b = 1; } }
                message C { int32 c = 1; }";
    let mut source = SchemaSource::default();
    let value = source.part_mut(Part::Value);
    value
        .registered
        .push((7, Document::new(Format::Protobuf, text, [])));
    value.messages.extend(["B.In".into(), "C".into()]);
    let schema = TopicSchema::compile(&source).unwrap();
    let framed = |indexes: &[u8]| [&[0, 0, 0, 0, 7], indexes, &[8, 1]].concat();
    for (indexes, column) in [
        (&[0][..], "a"),
        (&[2, 0], "a"),
        (&[2, 4], "c"),
        (&[4, 2, 0], "b"),
    ] {
        assert_eq!(land_bytes(&schema, &framed(indexes))[column], 1);
    }
    assert_eq!(land_bytes(&schema, &[8, 1])["a"], 1);
    assert!(refusal_of_bytes(&schema, &framed(&[2, 6])).contains("names no message"));
    assert!(refusal_of_bytes(&schema, &[0, 0, 0, 0, 8, 0]).contains("schema id 8"));
}

#[test]
fn imports_stay_inside_the_folder_and_faults_name_their_line() {
    let main =
        "\u{feff}syntax = 'proto3';\r\n\r\nimport 'lib/m.proto';\r\nmessage Value { M m = 1; }";
    let library = (
        "lib/m.proto",
        "syntax = 'proto3';\nmessage M { sint32 n = 1; }",
    );
    assert_eq!(
        listing(topic(&[("t.proto", main), library]).columns()),
        "m: struct<n: int32>"
    );
    for (text, line) in [
        (main.replace("lib/", "../"), 3),
        (main.replace("lib/", "/etc/"), 3),
        (main.replace("M m", "N m"), 4),
    ] {
        let error = folder(&[("t.proto", &text), library]).unwrap_err();
        assert_eq!((error.file(), error.line()), ("t.proto", Some(line)));
    }
}

#[test]
fn endless_nesting_is_refused_in_a_schema_and_in_a_record() {
    for opening in ["message M{", "message M{]/*}*/", "optional group G=1{"] {
        let text = format!("message Value{{{}", opening.repeat(200_000));
        assert!(folder(&[("t.proto", &text)]).is_err());
    }
    let option = format!("option (o) = {{{}", "a<".repeat(400_000));
    assert!(folder(&[("t.proto", &option)]).is_err());
    let schema = proto3("message Value {}");
    assert!(refusal_of_bytes(&schema, &[0x0b; 100_000]).contains("nest more than"));
}

static RICH: LazyLock<(TopicSchema, Vec<u8>)> = LazyLock::new(|| {
    let schema = proto3(
        "import 'google/protobuf/timestamp.proto'; import 'google/protobuf/wrappers.proto';
         enum E { A = 0; B = 1; } message Item { string s = 1; repeated sint64 n = 2; Item up = 3; }
         message Value { repeated Item items = 1; map<string, Item> named = 2; E e = 3;
           oneof o { float f = 4; bytes b = 5; } google.protobuf.Timestamp at = 6;
           google.protobuf.BoolValue flag = 7; }",
    );
    let item = json!({"s": "é", "n": [1, -300], "up": {"s": "u"}});
    let sample = json!({"items": [item, {}], "named": {"a": item, "b": {}}, "e": "B", "f": 0.5,
        "at": "2026-01-01T00:00:00.5Z", "flag": false});
    let bytes = encode(&schema, &sample);
    (schema, bytes)
});

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_record_lands_just_if_it_is_accepted(damage in any_damage()) {
        assert_damage_is_contained(&RICH.0, &RICH.1, damage);
    }
}
