use std::io::{self, Read};

use bytes::Bytes;
use lake_schema::SchemaFolder;
use proptest::prelude::*;

use super::*;
use crate::{Record, TopicPartition};

/// A pipe that delivers `step` bytes at a time.
struct Trickle(io::Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let step = self.1.min(out.len());
        self.0.read(&mut out[..step])
    }
}

fn split_in_steps(bytes: &[u8], layout: Layout, step: usize) -> Result<Vec<(u64, String)>, String> {
    let mut input = Input::new(Trickle(io::Cursor::new(bytes.to_vec()), step), layout);
    let read = async {
        let mut records = Vec::new();
        while let Some((place, text)) = input.next().await.map_err(|error| error.to_string())? {
            records.push((place.line, text.to_owned()));
        }
        Ok(records)
    };
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(read)
}

fn split(text: impl AsRef<[u8]>) -> Result<Vec<(u64, String)>, String> {
    split_in_steps(text.as_ref(), Layout::ArrayOrSequence, usize::MAX)
}

fn encoder(schema: Option<&str>, key_field: Option<&str>) -> Encoder {
    let codec = schema.map_or_else(Codec::default, |schema| {
        let folder = SchemaFolder::new([("t.json".to_owned(), schema.into())].into()).unwrap();
        Codec::new(&folder.schema_for("t", |_| false).unwrap().unwrap()).unwrap()
    });
    Encoder::new(codec, None, key_field.map(str::to_owned))
}

fn parts(encoder: &mut Encoder, json: &str) -> Result<[Option<String>; 2], RecordError> {
    let Encoded { key, value, .. } = encoder.encode(json)?;
    Ok([key, value].map(|part| part.map(|bytes| String::from_utf8(bytes.into()).unwrap())))
}

fn value_of(encoder: &mut Encoder, json: &str) -> String {
    parts(encoder, json).unwrap()[1].clone().unwrap()
}

fn print(record: &Record, style: Style) -> Vec<u8> {
    let (mut printer, mut out) = (Printer::new(Codec::default(), style, false), Vec::new());
    printer.write(record, &mut out);
    printer.finish(&mut out);
    out
}

fn record(
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Vec<(Bytes, Option<Bytes>)>,
) -> Record {
    Record {
        source: TopicPartition::new("t", 0),
        offset: 0,
        timestamp: 0,
        key,
        value,
        headers,
    }
}

/// JSON on one line, chosen to look like the envelope's own syntax.
fn json() -> impl Strategy<Value = String> {
    let leaves = [
        "null",
        "true",
        "false",
        "0",
        "-1.50e+3",
        "18446744073709551616",
        "1e999",
        r#""""#,
        r#""a b""#,
        r#""12""#,
        r#""null""#,
        r#""\"a\"""#,
        r#""\\""#,
        r#""AA==""#,
        r#""é]\n""#,
        r#""\ud800""#,
    ];
    let names = prop::sample::select(vec![
        "key",
        "value",
        "meta",
        "$base64",
        r"\u0024base64",
        "a",
    ]);
    let leaf = prop::sample::select(leaves.to_vec()).prop_map(str::to_owned);
    leaf.prop_recursive(3, 8, 3, move |inner| {
        let member =
            (names.clone(), inner.clone()).prop_map(|(name, value)| format!("\"{name}\": {value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(|items| format!("[{}]", items.join(","))),
            prop::collection::vec(member, 0..3)
                .prop_map(|items| format!("{{{}}}", items.join(", "))),
        ]
    })
}

fn bytes() -> impl Strategy<Value = Bytes> {
    let spaced = ("[ \r\n]{0,1}", json(), "[ \t\n]{0,1}");
    prop_oneof![
        any::<Vec<u8>>().prop_map(Bytes::from),
        ".{0,8}".prop_map(Bytes::from),
        json().prop_map(|json| json.replace(", ", ",\r\n").into()),
        spaced.prop_map(|(before, json, after)| format!("{before}{json}{after}").into()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn printed_record_encodes_to_the_same_bytes(
        key in prop::option::of(bytes()),
        value in prop::option::of(bytes()),
        headers in prop::collection::vec((bytes(), prop::option::of(bytes())), 0..3),
        style in prop::sample::select(vec![Style::Array, Style::Lines]),
    ) {
        let original = record(key, value, headers);
        let pieces = split(print(&original, style)).unwrap();
        prop_assert_eq!(pieces.len(), 1);
        prop_assert!(!pieces[0].1.contains(['\n', '\r']));
        let encoded = encoder(None, None).encode(&pieces[0].1)?;
        let owned = |part: &[u8]| Bytes::copy_from_slice(part);
        let headers = encoded.headers.iter().map(|(key, value)| (owned(key), value.as_deref().map(owned)));
        let copy = record(encoded.key.as_deref().map(owned), encoded.value.as_deref().map(owned), headers.collect());
        prop_assert_eq!(copy, original);
    }

    #[test]
    fn encoded_value_prints_as_the_same_json(json in json()) {
        let value = Encoder::new(Codec::default(), Some(Reading::Value), None).encode(&json)?.value;
        let printed = print(&record(None, value.map(|value| value.into_owned().into()), vec![]), Style::Values);
        prop_assert_eq!(String::from_utf8(printed)?, json + "\n");
    }

    #[test]
    fn records_are_the_same_however_the_pipe_cuts_them(values in prop::collection::vec(json(), 0..5), step in 1..9usize) {
        let expected: Vec<_> = (1..).zip(values.clone()).collect();
        let array = format!("\u{feff}[{}]", values.join(",\r\n"));
        prop_assert_eq!(&split_in_steps(array.as_bytes(), Layout::ArrayOrSequence, step).unwrap(), &expected);
        prop_assert_eq!(&split_in_steps(values.join("\n").as_bytes(), Layout::Sequence, step).unwrap(), &expected);
    }
}

#[test]
fn malformed_input_is_named_by_line_and_cause() {
    for (input, expected) in [
        (
            &b"{}\n\n{\"a\":x}"[..],
            r#"line 3: this is not JSON: expected value at byte 6 of the record, near {"a":x}"#,
        ),
        (
            b"{}\n{\"a\":1\n{}",
            "line 2: this is not JSON: expected `,` or `}` at line 3, column 1",
        ),
        (
            b"{}\n{\"a\":",
            "line 2: this is not JSON: the input ends inside the record",
        ),
        (
            b"tea time\n",
            "line 1: this is not JSON: tea time; for lines of text",
        ),
        (b"[1,2", "line 1, record 3: the array is cut short"),
        (b"[1,\n]", "line 2: JSON allows no comma"),
        (b"[1]\n[2]\n", "line 1: more follows the array"),
        (
            b"\xff\xfe{\0}\0",
            "line 1: this is not UTF-8, perhaps UTF-16",
        ),
        (b"{}\n\"caf\xe9\"", "line 2: this is not UTF-8"),
    ] {
        let error = split(input).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn record_past_the_limit_is_refused_and_depth_is_no_danger() {
    let long = format!("\"{}\"", "a".repeat(17 << 20));
    assert!(split(long).unwrap_err().contains("longer than 16 MiB"));
    let deep = format!(
        "{{\"value\":{}{}}}",
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    assert_eq!(
        value_of(&mut encoder(None, None), &split(deep).unwrap()[0].1).len(),
        200_000
    );
}

#[test]
fn text_lines_lose_only_their_ends() {
    let lines = split_in_steps("\u{feff} a \r\n\r\n[b".as_bytes(), Layout::TextLines, 1);
    assert_eq!(
        lines.unwrap(),
        [(1, " a ".to_owned()), (3, "[b".to_owned())]
    );
}

#[test]
fn pretty_printed_value_is_sent_on_one_line() {
    let value = value_of(
        &mut encoder(None, None),
        "{\r\n  \"a b\": [1.0, \"\\\" \"]\r\n}",
    );
    assert_eq!(value, r#"{"a b":[1.0,"\" "]}"#);
}

#[test]
fn reading_that_validates_wins() {
    let schema = r#"{"type": "object", "properties": {"value": {"type": "number"}, "unit": {}}, "required": ["value"]}"#;
    assert_eq!(
        value_of(&mut encoder(Some(schema), None), r#"{"value":1}"#),
        r#"{"value":1}"#
    );
    assert_eq!(
        value_of(&mut encoder(Some(schema), None), r#"{"value":{"value":1}}"#),
        r#"{"value":1}"#
    );
}

#[test]
fn two_valid_readings_ask_for_a_choice() {
    let mut encoder = encoder(Some(r#"{"type": "object", "properties": {"a": {}}}"#), None);
    assert_eq!(
        parts(&mut encoder, r#"{"value":{"a":1}}"#),
        Err(RecordError::Ambiguous)
    );
}

#[test]
fn later_record_that_disagrees_asks_for_a_choice() {
    let mut encoder = encoder(None, None);
    value_of(&mut encoder, r#"{"value":1,"unit":"m"}"#);
    assert_eq!(
        parts(&mut encoder, r#"{"value":2}"#),
        Err(RecordError::Disagrees(Reading::Envelope))
    );
}

#[test]
fn key_field_is_sent_as_bare_text_and_must_exist() {
    let mut encoder = encoder(None, Some("user.id"));
    assert_eq!(
        parts(&mut encoder, r#"{"user":{"id":"\u00e9"}}"#).unwrap()[0].as_deref(),
        Some("é")
    );
    assert_eq!(
        parts(&mut encoder, r#"{"user.id":7}"#).unwrap()[0].as_deref(),
        Some("7")
    );
    assert_eq!(
        parts(&mut encoder, "{}"),
        Err(RecordError::NoKeyField("user.id".into()))
    );
}

#[test]
fn edited_value_wins_over_its_original_text() {
    let edited = r#"{"value":{"a":2},"meta":{"value_text":"{\n\"a\": 1}"}}"#;
    assert_eq!(value_of(&mut encoder(None, None), edited), r#"{"a":2}"#);
}
