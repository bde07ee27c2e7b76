use serde_json::json;

use crate::testing::{check, folder, listing, object, topic};
use crate::{SchemaFolder, SchemaSource, TopicSchema};

const TEXT: &str = r#"{"type": "string"}"#;
const RIDE: &str = r#"{"type": "object", "properties": {"fare": {"type": "number"}}}"#;

fn describe(folder: &SchemaFolder, topic: &str, existing: &[&str]) -> Option<String> {
    let source = folder
        .schema_for(topic, |name| existing.contains(&name))
        .unwrap();
    source.as_ref().map(SchemaSource::describe)
}

fn load_error(files: &[(&str, &str)]) -> String {
    folder(files).unwrap_err().to_string()
}

#[test]
fn files_describe_topics_by_their_names() {
    let folder = folder(&[
        ("a.json", RIDE),
        ("a-key.json", TEXT),
        ("b-value.json", RIDE),
    ])
    .unwrap();
    assert_eq!(folder.topics(), ["a", "b"]);
    assert_eq!(
        describe(&folder, "a", &[]).unwrap(),
        "a-key.json (JSON Schema, key), a.json (JSON Schema, value)"
    );
    assert_eq!(
        describe(&folder, "b", &[]).unwrap(),
        "b-value.json (JSON Schema, value)"
    );
    assert_eq!(describe(&folder, "c", &[]), None);
}

#[test]
fn topic_with_the_very_name_of_a_file_comes_first() {
    let folder = folder(&[("api-key.json", RIDE)]).unwrap();
    assert_eq!(describe(&folder, "api", &["api-key"]), None);
    assert_eq!(
        describe(&folder, "api-key", &[]).unwrap(),
        "api-key.json (JSON Schema, value)"
    );
}

#[test]
fn two_files_for_one_part_are_refused() {
    let folder = folder(&[("t.json", RIDE), ("t-value.json", RIDE)]).unwrap();
    let error = folder.schema_for("t", |_| false).unwrap_err();
    assert_eq!(
        error.to_string(),
        "t-value.json: t.json describes the value of t too: keep one"
    );
}

#[test]
fn only_a_topic_file_with_just_key_and_value_is_an_envelope() {
    let parts = json!({"key": {"type": "string"}, "value": {"$ref": "#/$defs/ride"}});
    let mut envelope =
        json!({"properties": parts, "$defs": {"ride": object(json!({"id": {"type": "integer"}}))}});
    let columns =
        |file, schema: &serde_json::Value| listing(topic(&[(file, &schema.to_string())]).columns());
    assert_eq!(
        columns("t.json", &envelope),
        "id: int64, _kafka.key: string"
    );

    envelope["type"] = "object".into();
    let named = json!({"$ref": "#/$defs/message", "$defs": {"message": {"properties": parts}, "ride": true}});
    assert_eq!(columns("t.json", &named), "value: json, _kafka.key: string");
    assert_eq!(
        columns("t-value.json", &envelope),
        "key: string, value: struct<id: int64>"
    );
    envelope["properties"]["unit"] = true.into();
    assert_eq!(
        columns("t.json", &envelope),
        "key: string, value: struct<id: int64>, unit: json"
    );
}

#[test]
fn byte_order_mark_and_crlf_change_nothing() {
    let source = |text: &str| {
        folder(&[("t.json", text)])
            .unwrap()
            .schema_for("t", |_| false)
            .unwrap()
    };
    assert_eq!(
        source("\u{feff}{\r\n\"type\": \"string\"\r\n}\r\n"),
        source("{\n\"type\": \"string\"\n}\n")
    );
}

#[test]
fn source_compiles_again_from_its_stored_forms() {
    let folder = folder(&[
        (
            "t.json",
            r#"{"type": "object", "properties": {"to": {"$ref": "common/street%20address.json"}}}"#,
        ),
        (
            "common/street address.json",
            r#"{"type": "object", "properties": {"zip": {"$ref": "zip.json"}}}"#,
        ),
        ("common/zip.json", r#"{"type": "string", "minLength": 5}"#),
        ("common/broken.json", "{"),
        ("README.md", "# Schemas"),
        ("._t.json", "\0"),
    ])
    .unwrap();
    assert_eq!(
        folder.unused_files(),
        ["._t.json", "README.md", "common/broken.json"]
    );

    let source = folder.schema_for("t", |_| false).unwrap().unwrap();
    let stored: SchemaSource =
        postcard::from_bytes(&postcard::to_stdvec(&source).unwrap()).unwrap();
    let sent: SchemaSource =
        serde_json::from_value(serde_json::to_value(&source).unwrap()).unwrap();
    assert_eq!([&stored, &sent], [&source, &source]);
    let schema = TopicSchema::compile(&stored).unwrap();
    assert_eq!(listing(schema.columns()), "to: struct<zip: string>");
    assert_eq!(
        check(&schema, r#"{"to": {"zip": "1"}}"#)
            .unwrap_err()
            .path(),
        "/to/zip"
    );
}

#[test]
fn references_find_files_by_id_and_beside_a_file_with_an_id() {
    let mut root =
        object(json!({"a": {"$ref": "common/a.json"}, "b": {"$ref": "urn:shop:b#/$defs/b"}}));
    root["$id"] = "https://shop.example/schemas/t.json".into();
    let schema = topic(&[
        ("t.json", &root.to_string()),
        ("common/a.json", r#"{"$ref": "../other/c.json"}"#),
        (
            "other/b.json",
            r#"{"$id": "urn:shop:b", "$defs": {"b": {"type": "boolean"}}}"#,
        ),
        ("other/c.json", r#"{"type": "integer"}"#),
    ]);
    assert_eq!(listing(schema.columns()), "a: int64, b: boolean");
    assert_eq!(check(&schema, r#"{"a": true}"#).unwrap_err().path(), "/a");
}

#[test]
fn reference_to_an_id_that_two_files_have_is_refused() {
    let unit = r#"{"$id": "urn:shop:unit"}"#;
    let files = [
        ("t.json", r#"{"$ref": "urn:shop:unit"}"#),
        ("new/unit.json", unit),
        ("old/unit.json", unit),
    ];
    assert!(load_error(&files).ends_with("new/unit.json has this $id too"));
}

#[test]
fn reference_out_of_the_folder_is_refused() {
    for target in [
        "../other.json",
        "missing.json",
        "file:///other.json",
        "https://shop.example/other.json",
    ] {
        let schema = format!("{{\n\"$ref\": \"{target}\"}}");
        assert_eq!(
            load_error(&[("t.json", &schema), ("other.json", TEXT)]),
            format!(
                "t.json, line 2: {target} is not in the schema folder, and nothing else is read"
            )
        );
    }
}

#[test]
fn broken_file_is_named_with_its_line() {
    let cases = [
        ("{\n\"type\": \"object\",\n}", 3, "expected a name"),
        ("", 1, "ends too soon"),
        (
            "{\"properties\": {\n\"a\": {\n\"type\": \"strng\"}}}",
            3,
            "strng",
        ),
        (
            "{\"properties\": {\n\"a\": {\n\"pattern\": \"(\"}}}",
            3,
            "regex",
        ),
        (
            "{\"items\": {\n\"$ref\": \"#/$defs/gone\"}}",
            2,
            "/$defs/gone",
        ),
        (
            "{\n\"$schema\": \"https://shop.example/meta\"}",
            2,
            "shop.example/meta",
        ),
    ];
    for (text, line, cause) in cases {
        let direct = [("bad.json", text)];
        let referred = [
            (
                "a.json",
                r#"{"$ref": "sub/bad.json", "properties": {"a": {"pattern": "a"}}}"#,
            ),
            ("sub/bad.json", text),
        ];
        for files in [&direct[..], &referred] {
            let error = folder(files).unwrap_err();
            assert_eq!(
                (error.file(), error.line()),
                (files[files.len() - 1].0, Some(line)),
                "{error}"
            );
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}

#[test]
fn names_of_the_lakes_own_columns_are_refused() {
    for name in ["_kafka", "_extra", "_Kafka"] {
        let schema = format!("{{\"type\": \"object\", \"properties\": {{\n\"{name}\": {{}}}}}}");
        let error = load_error(&[("t.json", &schema)]);
        assert!(
            error.starts_with(&format!("t.json, line 2: the lake keeps the column {name}")),
            "{error}"
        );
    }
}

#[test]
fn two_formats_for_one_topic_stop_the_load() {
    let error = load_error(&[("t.avsc", r#""long""#), ("t.json", RIDE)]);
    assert_eq!(error, "t.json: t.avsc describes t too: keep one");
}

#[test]
fn near_miss_names_the_file_that_was_probably_meant() {
    let files = [
        ("orders.json", RIDE),
        ("page_views-value.json", RIDE),
        ("old/rides.schema.json", RIDE),
    ];
    let folder = folder(&files).unwrap();
    for topic in ["order", "Orders", "odrers"] {
        assert_eq!(folder.near_miss(topic).unwrap(), "orders.json");
    }
    assert_eq!(
        folder.near_miss("page-views").unwrap(),
        "page_views-value.json"
    );
    assert_eq!(folder.near_miss("rides").unwrap(), "old/rides.schema.json");
    for topic in ["orders", "order-events", "payments"] {
        assert_eq!(folder.near_miss(topic), None);
    }
}
