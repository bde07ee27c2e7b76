use serde_json::{Value, json};

use crate::testing::{check, folder, land, object, refusal, topic, values};
use crate::{Part, TopicSchema};

fn orders() -> TopicSchema {
    let item = object(json!({"count": {"type": "integer", "minimum": 1}}));
    values(json!({
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "items": {"anyOf": [{"type": "array", "items": item}, {"type": "null"}]},
        },
        "required": ["id"],
        "additionalProperties": false,
    }))
}

#[test]
fn violation_names_the_field_and_the_rule() {
    let cases = [
        (
            "{}",
            "required",
            "value at /id: a required property is missing",
        ),
        (
            r#"{"id": 1}"#,
            "type",
            r#"value at /id: 1 is not of type "string""#,
        ),
        (
            r#"{"id": [1]}"#,
            "type",
            r#"value at /id: the array is not of type "string""#,
        ),
        (
            r#"{"id": "a", "a/b": 1}"#,
            "additionalProperties",
            "value at /a~1b: the schema allows no such property",
        ),
        (
            r#"{"id": "a", "items": [{}, {"count": 0}]}"#,
            "minimum",
            "value at /items/1/count: 0 is less than the minimum of 1",
        ),
        (
            r#"{"id": "a", "items": [{"count": 1e19}]}"#,
            "column",
            "value at /items/0/count: 1e19 does not fit a signed 64-bit integer",
        ),
        (
            "order 1",
            "syntax",
            "value: not valid JSON: expected a value at byte 0",
        ),
    ];
    let schema = orders();
    for (value, rule, line) in cases {
        let violation = check(&schema, value).unwrap_err();
        assert_eq!(
            (violation.rule(), violation.to_string().as_str()),
            (rule, line)
        );
    }
}

#[test]
fn violation_is_one_short_line_whatever_the_record() {
    let name = r"\n\u001b[2J\u2028".repeat(50_000);
    let line = refusal(&orders(), &format!(r#"{{"id": "a", "{name}": 1}}"#));
    assert!(
        line.starts_with(r"value at /\n\u{1b}[2J\u{2028}") && line.len() < 600,
        "{line}"
    );

    let items = ["1"; 200_000].join(",");
    let line = refusal(&orders(), &format!(r#"{{"id": "a", "items": [{items}]}}"#));
    assert_eq!(line, r#"value at /items/0: 1 is not of type "object""#);
}

#[test]
fn validation_sees_the_last_of_a_repeated_name_and_exact_integers() {
    assert_eq!(land(&orders(), r#"{"id": 1, "id": "a"}"#)["id"], "a");
    assert_eq!(
        check(&orders(), r#"{"id": "a", "id": 1}"#)
            .unwrap_err()
            .path(),
        "/id"
    );
    let bounded = values(json!({"type": "integer", "maximum": 9_007_199_254_740_992_i64}));
    assert_eq!(
        check(&bounded, "9007199254740993.0").unwrap_err().rule(),
        "maximum"
    );
    assert_eq!(
        check(&bounded, "1.00000000000000000001")
            .unwrap_err()
            .rule(),
        "type"
    );
}

#[test]
fn timestamps_are_microseconds_in_utc() {
    let schema = values(json!({"type": "string", "format": "date-time"}));
    let cases = [
        ("1970-01-01T01:00:00.5+01:00", 500_000_i64),
        ("1969-12-31t23:59:59.9999999z", -1),
        ("2024-02-29T00:00:00-00:30", 1_709_166_600_000_000),
        ("0001-01-01T00:00:00Z", -62_135_596_800_000_000),
        ("9999-12-31T23:59:59.999999Z", 253_402_300_799_999_999),
    ];
    for (text, micros) in cases {
        assert_eq!(
            land(&schema, &format!("\"{text}\""))["value"],
            micros,
            "{text}"
        );
    }
}

#[test]
fn moments_that_no_column_holds_are_refused_in_every_draft() {
    let cases = [
        (
            "date-time",
            "2026-01-31T09:30:00.123456",
            "has no UTC offset",
        ),
        ("date-time", "2026-01-31 09:30:00Z", "is not a date-time"),
        ("date-time", "2026-01-31T24:00:00Z", "is not a date-time"),
        ("date-time", "2026-01-31T09:30:00.Z", "is not a date-time"),
        (
            "date-time",
            "2026-02-29T09:30:00Z",
            "a day that does not exist",
        ),
        ("date-time", "2016-12-31T23:59:60Z", "leap second"),
        (
            "date-time",
            "0001-01-01T00:00:00+00:01",
            "outside the years 1 to 9999",
        ),
        (
            "date-time",
            "9999-12-31T23:59:59-00:01",
            "outside the years 1 to 9999",
        ),
        ("date", "0000-12-31", "outside the years 1 to 9999"),
        ("date", "2026-1-31", "date"),
    ];
    for draft in ["draft-04", "draft-07", "draft/2020-12"] {
        for (format, text, cause) in cases {
            let draft = format!("http://json-schema.org/{draft}/schema");
            let schema = values(json!({"$schema": draft, "type": "string", "format": format}));
            let line = refusal(&schema, &format!("\"{text}\""));
            assert!(line.contains(cause), "{draft}: {line}");
        }
    }
}

#[test]
fn other_formats_are_asserted_as_the_draft_says() {
    let email = |draft| values(json!({"$schema": draft, "type": "string", "format": "email"}));
    assert!(
        check(
            &email("http://json-schema.org/draft-07/schema#"),
            r#""nobody""#
        )
        .is_err()
    );
    assert!(
        check(
            &email("https://json-schema.org/draft/2020-12/schema"),
            r#""nobody""#
        )
        .is_ok()
    );
}

#[test]
fn key_is_any_bytes_bare_text_or_json() {
    let key_of = |schema: &TopicSchema, key: &[u8]| schema.validator().check(Some(key), None);
    assert_eq!(key_of(&orders(), b"\xff"), Ok(()));

    let text = topic(&[("t-key.json", r#"{"type": "string", "pattern": "^CUST-"}"#)]);
    assert!(text.key_is_bare_text() && !text.has_value_schema());
    assert_eq!(key_of(&text, b"CUST-\"1\\"), Ok(()));
    assert_eq!(key_of(&text, b"\"CUST-1\"").unwrap_err().rule(), "pattern");
    assert_eq!(
        key_of(&text, b"CUST-\xff").unwrap_err().to_string(),
        "key: invalid UTF-8 at byte 5"
    );

    let integer = topic(&[("t-key.json", r#"{"type": "integer"}"#)]);
    assert_eq!(key_of(&integer, b"12"), Ok(()));
    assert_eq!(key_of(&integer, b"\"12\"").unwrap_err().part(), Part::Key);
}

#[test]
fn null_value_is_always_valid_and_null_key_unless_required() {
    let envelope = |required| {
        let schema = json!({"properties": {"key": {"type": "string"}, "value": false}, "required": required});
        topic(&[("t.json", &schema.to_string())])
    };
    assert_eq!(
        envelope(json!(["value"])).validator().check(None, None),
        Ok(())
    );
    assert_eq!(
        envelope(json!(["key"]))
            .validator()
            .check(None, None)
            .unwrap_err()
            .rule(),
        "required"
    );
}

#[test]
fn required_properties_are_found_in_any_order() {
    for count in [3, 17, 200] {
        let schema =
            values(json!({"required": (0..count).map(|n| n.to_string()).collect::<Vec<_>>()}));
        let members: Vec<_> = (0..count)
            .map(|n| format!(r#""{}": [0]"#, n * 77 % count))
            .collect();
        assert_eq!(
            check(&schema, &format!("{{{0}, {0}}}", members.join(","))),
            Ok(())
        );
        assert_eq!(
            check(&schema, &format!("{{{}}}", members[1..].join(",")))
                .unwrap_err()
                .path(),
            "/0"
        );
    }
}

#[test]
fn unique_items_compare_by_value() {
    let schema = values(json!({"uniqueItems": true}));
    for same in [
        r#"[1, 1.0]"#,
        r#"[0, -0.0]"#,
        r#"[{"a": 1, "b": "c"}, {"b": "\u0063", "a": 1e0}]"#,
    ] {
        assert_eq!(check(&schema, same).unwrap_err().rule(), "uniqueItems");
    }
    let distinct =
        r#"[9007199254740992, 9007199254740993, [[], []], [[[]]], [1, 2], [12], "1", 1, {}, []]"#;
    assert_eq!(check(&schema, distinct), Ok(()));
}

#[test]
fn look_around_works_and_backtracking_is_cut_short() {
    let dotless = values(json!({"pattern": r"^(?!\.)(?!.*\.\.)[a-z.]+$"}));
    assert_eq!(
        check(&dotless, &format!("\"{}\"", "a.".repeat(5_000))),
        Ok(())
    );
    assert_eq!(check(&dotless, r#""a..b""#).unwrap_err().rule(), "pattern");
    let runaway = values(json!({"pattern": r"^(a+)+\1$"}));
    assert!(refusal(&runaway, &format!("\"{}!\"", "a".repeat(100))).contains("too many steps"));
}

/// A schema of `links` definitions, each made by `link` from a reference to the next.
fn chain(links: usize, link: impl Fn(Value) -> Value, last: Value) -> String {
    let to = |n: usize| json!({"$ref": format!("#/$defs/{n}")});
    let links = (0..links).map(|n| link(to(n + 1))).chain([last]);
    let definitions: Value = links
        .enumerate()
        .map(|(n, link)| (n.to_string(), link))
        .collect();
    json!({"$ref": "#/$defs/0", "$defs": definitions}).to_string()
}

#[test]
fn references_that_multiply_or_chain_without_end_are_refused() {
    let error = |schema: String| folder(&[("t.json", &schema)]).unwrap_err().to_string();
    assert!(
        error(chain(
            40,
            |next| object(json!({"a": next, "b": next})),
            json!(true)
        ))
        .contains("10000 columns")
    );
    assert!(
        error(chain(
            20,
            |next| json!({"allOf": [next, next]}),
            json!(true)
        ))
        .contains("apply to one value")
    );
    assert!(
        error(chain(400, |next| json!({"not": next}), json!(true))).contains("subschemas deep")
    );
}

#[test]
fn deepest_schema_and_record_fit_a_small_stack() {
    let links: [fn(Value) -> Value; 4] = [
        |next| json!({"anyOf": [next, {"type": "null"}]}),
        |next| json!({"oneOf": [next, {"type": "null"}], "unevaluatedProperties": false}),
        |next| json!({"allOf": [next], "minProperties": 0}),
        |next| json!({"if": true, "then": next, "unevaluatedItems": false}),
    ];
    let nested = |leaf| format!("{}{leaf}{}", r#"{"a":"#.repeat(63), "}".repeat(63));
    let run = move || {
        for link in links {
            let recursive = |links| chain(links, link, object(json!({"a": {"$ref": "#/$defs/0"}})));
            let loads = |links: &usize| folder(&[("t.json", &recursive(*links))]).is_ok();
            let schema = topic(&[(
                "t.json",
                &recursive((1..).take_while(loads).last().unwrap()),
            )]);
            land(&schema, &nested("{}"));
            assert!(check(&schema, &nested("1")).is_err());

            let flat = chain(310, link, json!({"type": "object"})).replacen(
                r##""$ref":"#/$defs/0""##,
                r##""not":{"$ref":"#/$defs/0"}"##,
                1,
            );
            assert!(check(&topic(&[("t.json", &flat)]), "{}").is_err());
        }
        let inline = (0..63).fold(json!({}), |items, _| json!({"items": items}));
        land(&values(inline), &nested("{}"));
    };
    std::thread::Builder::new()
        .stack_size(2 << 20)
        .spawn(run)
        .unwrap()
        .join()
        .unwrap();
}
