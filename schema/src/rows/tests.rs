use serde_json::{Value, json};

use super::RowBuilder;
use crate::testing::{check, land, land_record, object, table, topic, values};
use crate::{TopicSchema, Violation};

fn append(builder: &mut RowBuilder, schema: &TopicSchema, value: &str) -> Result<(), Violation> {
    builder.append(schema, None, Some(value.as_bytes()))
}

fn basket() -> Value {
    let item = object(json!({"count": {"type": "integer"}}));
    object(json!({
        "name": {"type": ["string", "null"]},
        "first": item,
        "items": {"type": "array", "items": item},
        "by_shop": {"type": "object", "additionalProperties": item},
    }))
}

#[test]
fn builder_and_schema_may_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<TopicSchema>();
    let schema = values(json!({"type": "boolean"}));
    let mut builder = RowBuilder::new(schema.columns());
    append(&mut builder, &schema, "true").unwrap();
    let rows = std::thread::spawn(move || builder.finish()).join().unwrap();
    assert_eq!(table(schema.columns(), &rows), [json!({"value": true})]);
}

#[test]
fn tombstone_missing_property_and_null_are_null() {
    let nulls = json!({"name": null, "first": null, "items": null, "by_shop": null});
    assert_eq!(land_record(&values(basket()), None, None), nulls);
    assert_eq!(land(&values(basket()), r#"{"name": null}"#), nulls);
}

#[test]
fn json_text_keeps_every_digit() {
    let schema = values(object(json!({"any": {}, "number": {"type": "number"}})));
    let numbers = "[1.10,123456789012345678901234567890,1E+2,-0]";
    let row = land(
        &schema,
        &format!(r#"{{"any": {numbers}, "number": 0.1, "other": {numbers}}}"#),
    );
    assert_eq!(
        row,
        json!({"any": numbers, "number": 0.1, "_extra": format!(r#"{{"other":{numbers}}}"#)})
    );
}

#[test]
fn undeclared_properties_keep_their_paths() {
    let value = r#"{"coupon": null, "first": {"count": 1}, "items": [{}, {"count": 2, "gift": true}, {}],
        "by_shop": {"a": {"x": 1}, "b": {"x": 2}, "a": {"count": 3}}}"#;
    let row = land(&values(basket()), value);
    assert_eq!(
        row["_extra"],
        r#"{"coupon":null,"items":[null,{"gift":true}],"by_shop":{"b":{"x":2}}}"#
    );
    assert_eq!(
        row["by_shop"],
        json!({"a": {"count": 3}, "b": {"count": null}})
    );

    let list = values(json!({"type": "array", "items": basket()}));
    assert_eq!(
        land(&list, r#"[{"x": 1}]"#)["_extra"],
        r#"{"value":[{"x":1}]}"#
    );
}

#[test]
fn undeclared_properties_of_the_key_collide_with_none_of_the_value() {
    let id = object(json!({"id": {"type": "integer"}})).to_string();
    let schema = topic(&[("t.json", &id), ("t-key.json", &id)]);
    let row = land_record(
        &schema,
        Some(r#"{"id": 1, "x": 2}"#),
        Some(r#"{"_kafka_key": 3, "__kafka_key": 4}"#),
    );
    assert_eq!(row["_key"], json!({"id": 1}));
    assert_eq!(
        row["_extra"],
        r#"{"__kafka_key":3,"___kafka_key":4,"_kafka_key":{"x":2}}"#
    );
}

#[test]
fn value_with_no_schema_lands_whole() {
    let schema = topic(&[("t-key.json", r#"{"type": "string", "format": "date"}"#)]);
    assert_eq!(
        land_record(&schema, Some("1970-01-03"), Some("\0a")),
        json!({"value": [0, 97], "_key": 2})
    );
}

#[test]
fn two_schemas_share_one_table() {
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let old = values(object(
        json!({"a": integer, "to": object(json!({"city": text}))}),
    ));
    let new = values(object(
        json!({"to": object(json!({"zip": text, "city": text})), "b": integer}),
    ));
    let columns = old.columns().evolve(new.columns()).unwrap();
    let mut builder = RowBuilder::new(&columns);
    let value = r#"{"a": 1, "b": 2, "to": {"zip": "z", "city": "c"}}"#;
    for _ in 0..2 {
        append(&mut builder, &old, value).unwrap();
        append(&mut builder, &new, value).unwrap();
        assert_eq!(
            table(&columns, &builder.finish()),
            [
                json!({"a": 1, "to": {"city": "c", "zip": null}, "b": null, "_extra": r#"{"b":2,"to":{"zip":"z"}}"#}),
                json!({"a": null, "to": {"city": "c", "zip": "z"}, "b": 2, "_extra": r#"{"a":1}"#}),
            ]
        );
    }
    let error = append(&mut RowBuilder::new(old.columns()), &new, value).unwrap_err();
    assert_eq!(error.reason(), "the table lacks a column of this schema");
}

#[test]
fn refused_record_leaves_no_trace() {
    let schema = topic(&[
        ("t.json", &basket().to_string()),
        ("t-key.json", r#"{"type": "integer"}"#),
    ]);
    let good = r#"{"name": "a", "items": [{"count": 1}], "by_shop": {"s": {"count": 2}}}"#;
    let mut builder = RowBuilder::new(schema.columns());
    append(&mut builder, &schema, good).unwrap();
    let bad = r#"{"x": 1, "name": "b", "items": [{}], "by_shop": {"s": {}, "t": {"count": 0.5}}}"#;
    assert_eq!(
        append(&mut builder, &schema, bad).unwrap_err().path(),
        "/by_shop/t/count"
    );
    builder
        .append(&schema, Some(b"key"), Some(good.as_bytes()))
        .unwrap_err();
    append(&mut builder, &schema, good).unwrap();
    assert_eq!(
        table(schema.columns(), &builder.finish()),
        [land(&schema, good), land(&schema, good)]
    );
}

#[test]
fn small_record_cannot_fill_the_memory_with_nulls() {
    let wide = object((0..1000).map(|n| (n.to_string(), json!(true))).collect());
    let schema = values(json!({"type": "array", "items": wide}));
    let empty_objects = |count| format!("[{}]", vec!["{}"; count].join(","));
    assert!(
        check(&schema, &empty_objects(20_000))
            .unwrap_err()
            .reason()
            .contains("cells")
    );

    let mut builder = RowBuilder::new(schema.columns());
    append(&mut builder, &schema, &empty_objects(10)).unwrap();
    assert!(builder.size_bytes() >= 10 * 1000 * 4);
}
