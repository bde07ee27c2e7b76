use serde_json::{Value, json};

use super::Columns;
use crate::testing::{listing, object, topic, values};

fn columns(properties: Value) -> Columns {
    values(object(properties)).columns().clone()
}

fn list_of(properties: Value) -> Value {
    json!({"type": "array", "items": object(properties)})
}

#[test]
fn columns_are_only_ever_added() {
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let old = columns(json!({"id": integer, "gone": text, "items": list_of(json!({"sku": text}))}));
    let new =
        columns(json!({"note": text, "items": list_of(json!({"count": integer})), "id": integer}));
    let table = old.evolve(&new).unwrap();
    assert_eq!(
        listing(&table),
        "id: int64, gone: string, items: list<struct<sku: string, count: int64>>, note: string"
    );
    assert_eq!(table.evolve(&old).unwrap(), table);
}

#[test]
fn changed_type_is_a_conflict_that_names_the_column() {
    let priced = |kind| columns(json!({"items": list_of(json!({"price": {"type": kind}}))}));
    let conflict = priced("integer").evolve(&priced("number")).unwrap_err();
    assert!(
        conflict
            .to_string()
            .starts_with("column items[].price would change from int64 to double")
    );
    assert_eq!(
        priced("string")
            .evolve(&priced("object"))
            .unwrap_err()
            .column(),
        "items[].price"
    );
}

#[test]
fn key_may_change_only_between_no_schema_and_a_string() {
    let keyed = |key| {
        topic(&[("t.json", "true"), ("t-key.json", key)])
            .columns()
            .clone()
    };
    let (text, integer) = (
        keyed(r#"{"type": "string"}"#),
        keyed(r#"{"type": "integer"}"#),
    );
    let none = values(json!(true)).columns().clone();
    assert_eq!(none.evolve(&text).unwrap().key_field(), None);
    assert_eq!(text.evolve(&none).unwrap().key_field(), None);
    assert_eq!(integer.evolve(&integer).unwrap(), integer);
    for (old, new) in [(&none, &integer), (&integer, &none), (&text, &integer)] {
        assert_eq!(old.evolve(new).unwrap_err().column(), "_kafka.key");
    }
}

#[test]
fn names_that_readers_would_confuse_are_told_apart_for_good() {
    let names = |columns: &Columns| {
        columns
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect::<Vec<_>>()
    };
    let old = columns(json!({"e": {}, "E": {}, "": {}, "a\0b": {}}));
    assert_eq!(names(&old), ["e", "E_2", "_empty", "a\u{2400}b"]);
    let table = old.evolve(&columns(json!({"e_2": {}, "E": {}}))).unwrap();
    assert_eq!(names(&table), ["e", "E_2", "_empty", "a\u{2400}b", "e_2_2"]);
}

#[test]
fn stored_forms_stay_as_they_are() {
    let text = r#"{"values":[{"name":"a","type":{"struct":[{"name":"b","type":{"list":{"map":["string","timestamp"]}}}]}},{"name":"c","type":"double"}],"key":"int64","extra":true,"unknown_fields":false}"#;
    let bytes = [
        2, 1, b'a', 8, 1, 1, b'b', 9, 10, 3, 7, 1, b'c', 2, 1, 1, 1, 0,
    ];
    let columns: Columns = serde_json::from_str(text).unwrap();
    assert_eq!(postcard::from_bytes::<Columns>(&bytes).unwrap(), columns);
    assert_eq!(serde_json::to_string(&columns).unwrap(), text);
    assert_eq!(postcard::to_stdvec(&columns).unwrap(), bytes);
    assert_eq!(
        columns.to_string(),
        "a           struct<b: list<map<string, timestamp>>>\nc           double\n_kafka.key  int64\n"
    );
}
