use serde_json::{Value, json};

use crate::testing::{check, land, listing, object, values};

fn columns(schema: Value) -> String {
    listing(values(schema).columns())
}

#[track_caller]
fn assert_types(cases: Value) {
    for case in cases.as_array().unwrap() {
        let expected = format!("x: {}", case[1].as_str().unwrap());
        assert_eq!(
            columns(object(json!({"x": case[0]}))),
            expected,
            "{}",
            case[0]
        );
    }
}

#[test]
fn scalars_get_their_types() {
    assert_types(json!([
        [{"type": "boolean"}, "boolean"],
        [{"type": "integer"}, "int64"],
        [{"type": ["integer", "number"]}, "double"],
        [{"type": "string", "format": "uuid"}, "string"],
        [{"type": "string", "format": "date"}, "date"],
        [{"type": ["string", "null"], "format": "date-time"}, "timestamp"],
        [{"enum": ["a", "b", null]}, "string"],
        [{"enum": [1, 2]}, "int64"],
        [{"enum": [1, 2.5]}, "double"],
        [{"type": "number", "const": 1}, "double"],
        [{"const": true}, "boolean"]
    ]));
}

#[test]
fn what_has_no_one_type_is_json_text() {
    assert_types(json!([
        [true, "json"],
        [{"type": "null"}, "json"],
        [{"type": ["string", "integer"]}, "json"],
        [{"enum": ["a", 1]}, "json"],
        [{"properties": {"a": {"type": "string"}}}, "json"],
        [{"type": "object"}, "json"],
        [{"type": "object", "properties": {}, "additionalProperties": false}, "json"],
        [{"type": "object", "additionalProperties": {}}, "json"],
        [{"type": "object", "patternProperties": {"^a": {"type": "string"}}}, "json"]
    ]));
}

#[test]
fn arrays_and_maps_take_the_type_of_all_that_they_may_hold() {
    let number = json!({"type": "number"});
    assert_types(json!([
        [{"type": "array"}, "list<json>"],
        [{"type": "array", "items": {"type": "array", "items": number}}, "list<list<double>>"],
        [{"type": "array", "prefixItems": [number, number], "maxItems": 2}, "list<double>"],
        [{"type": "array", "prefixItems": [number, number]}, "list<json>"],
        [{"type": "array", "prefixItems": [{"type": "string"}], "items": number}, "list<json>"],
        [{"type": "object", "additionalProperties": number}, "map<string, double>"],
        [{"type": "object", "patternProperties": {"^a": number}, "additionalProperties": false}, "map<string, double>"]
    ]));
}

#[test]
fn unions_and_intersections_resolve() {
    let (text, date) = (
        json!({"type": "string"}),
        json!({"type": "string", "format": "date"}),
    );
    let closed = |properties| json!({"type": "object", "properties": properties, "additionalProperties": false});
    let (cat, dog) = (
        json!({"kind": {"const": "cat"}, "born": date}),
        json!({"kind": {"const": "dog"}}),
    );
    assert_types(json!([
        [{"anyOf": [date, {"type": "null"}]}, "date"],
        [{"anyOf": [{"not": {}}, date]}, "date"],
        [{"anyOf": [date, text]}, "string"],
        [{"oneOf": [{"const": "a"}, {"enum": ["b"]}]}, "string"],
        [{"allOf": [text, {"format": "date"}]}, "date"],
        [{"allOf": [{"type": "number"}, {"type": "integer"}]}, "int64"],
        [{"allOf": [object(json!({"a": text}))], "properties": {"b": date}}, "struct<a: string, b: date>"],
        [{"oneOf": [closed(&cat), closed(&dog)]}, "struct<kind: string, born: date>"],
        // An open dog may have a `born` of any type.
        [{"oneOf": [object(cat), object(dog)]}, "struct<kind: string, born: json>"]
    ]));
}

#[test]
fn recursion_is_json_text_from_where_it_repeats() {
    let node = json!({"$ref": "#/$defs/node"});
    let tree = object(json!({
        "id": {"type": "integer"},
        "next": {"anyOf": [node, {"type": "null"}]},
        "children": {"type": "array", "items": node},
    }));
    let schema = values(json!({"$ref": "#/$defs/node", "$defs": {"node": tree}}));
    assert_eq!(
        listing(schema.columns()),
        "id: int64, next: json, children: list<json>"
    );
    assert_eq!(
        check(&schema, r#"{"next": {"next": {"id": "x"}}}"#)
            .unwrap_err()
            .path(),
        "/next/next/id"
    );
}

#[test]
fn base_shared_by_a_parent_and_its_child_is_no_recursion() {
    let base = json!({"$ref": "#/$defs/base"});
    let schema = json!({
        "allOf": [base, {"properties": {"child": {"allOf": [base]}}}],
        "$defs": {"base": object(json!({"id": {"type": "integer"}}))},
    });
    assert_eq!(columns(schema), "id: int64, child: struct<id: int64>");
}

#[test]
fn each_draft_is_read_by_its_own_rules() {
    let in_draft = |draft: &str, schema: Value| {
        let mut root = object(json!({"x": schema}));
        root["$schema"] = format!("http://json-schema.org/{draft}/schema#").into();
        root["definitions"] = json!({"anything": {}});
        columns(root)
    };
    let beside_ref = json!({"$ref": "#/definitions/anything", "type": "string"});
    assert_eq!(in_draft("draft-07", beside_ref.clone()), "x: json");
    assert_eq!(in_draft("draft/2019-09", beside_ref), "x: string");
    assert_eq!(in_draft("draft-04", json!({"const": 1})), "x: json");
    assert_eq!(in_draft("draft-06", json!({"const": 1})), "x: int64");
    let tuple = json!({"type": "array", "items": [{"type": "integer"}], "additionalItems": false});
    assert_eq!(in_draft("draft-04", tuple), "x: list<int64>");
}

#[test]
fn deep_values_become_json_text() {
    let lists = |depth| {
        (0..depth).fold(
            json!({"type": "integer"}),
            |items, _| json!({"type": "array", "items": items}),
        )
    };
    assert!(columns(lists(16)).contains("<int64>"));
    let row = land(
        &values(lists(17)),
        &format!("{}1{}", "[".repeat(17), "]".repeat(17)),
    );
    assert_eq!(row["value"].pointer(&"/0".repeat(16)).unwrap(), "[1]");
}
