use jsonschema::json::JsonNumber;
use proptest::prelude::*;
use serde_json::Value;

use super::{Json, parse};
use crate::testing::{any_value, seeded};

fn rewritten(text: &[u8]) -> Result<String, String> {
    let mut out = Vec::new();
    parse(text, |root| root.write(&mut out)).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(out).unwrap())
}

fn integer(text: &str) -> (bool, Option<i64>) {
    parse(text.as_bytes(), |root| match root.read() {
        Json::Number(number) => (number.is_integer(), number.as_i64()),
        _ => panic!("{text} is no number"),
    })
    .unwrap()
}

#[test]
fn integers_are_exact_however_written() {
    let cases = [
        ("3.0", 3),
        ("1e2", 100),
        ("-1.50E+1", -15),
        ("1200e-2", 12),
        ("0.0012e4", 12),
        ("-0", 0),
        ("0e99999999999999999999", 0),
        ("9007199254740993.0", 9_007_199_254_740_993),
        ("-9223372036854775808.0", i64::MIN),
        ("9223372036854775807", i64::MAX),
    ];
    for (text, expected) in cases {
        assert_eq!(integer(text), (true, Some(expected)), "{text}");
    }
    for text in [
        "9223372036854775808",
        "-9223372036854775809",
        "1e19",
        "1e300",
    ] {
        assert_eq!(integer(text), (true, None), "{text}");
    }
    for text in [
        "0.5",
        "1.00000000000000000001",
        "1e-999",
        "1e-99999999999999999999",
        "15e-1",
    ] {
        assert_eq!(integer(text), (false, None), "{text}");
    }
}

#[test]
fn faults_are_named_with_their_place() {
    let cases: [(&[u8], &str); 11] = [
        (b"", "the text ends too soon at byte 0"),
        (b"[1,]", "expected a value at byte 3"),
        (b"{} {}", "more text after the value at byte 3"),
        (
            b"[1e999]",
            "a number beyond the range of a double at byte 1",
        ),
        (b"[NaN]", "NaN or Infinity at byte 1"),
        (b"007", "a number with a leading zero at byte 0"),
        (br#""a\ud83d""#, "half of a surrogate pair at byte 2"),
        (br#""\ude00\ud83d""#, "half of a surrogate pair at byte 1"),
        (b"\"a\nb\"", "a control character in a string at byte 2"),
        (b"\"caf\xe9\"", "invalid UTF-8 at byte 4"),
        (b"\xef\xbb\xbf{}", "a byte order mark at byte 0"),
    ];
    for (text, expected) in cases {
        assert_eq!(rewritten(text).unwrap_err(), expected);
    }
}

#[test]
fn nesting_stops_at_64() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(rewritten(nested(64).as_bytes()).unwrap(), nested(64));
    assert!(
        rewritten(nested(65).as_bytes())
            .unwrap_err()
            .contains("more than 64 deep")
    );
}

#[test]
fn last_of_a_repeated_name_counts_in_small_and_large_objects() {
    for others in [0, 100] {
        // These names differ only in the middle, which a fingerprint does not see.
        let others: String = (0..others)
            .map(|n| format!(r#""aaaaaaaa{n:03}bbbbbbbb":0,"#))
            .collect();
        let text = format!(r#"{{"a":[1],{others}"\u0061":2,"a":{{"b":3,"b":4}}}}"#);
        assert_eq!(
            rewritten(text.as_bytes()).unwrap(),
            format!(r#"{{{others}"a":{{"b":4}}}}"#)
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_text_is_read_as_serde_json_reads_it(
        value in any_value(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\,:[]{}-+.0eEu9d \n\x00\x1f\x7f\xc3"[..])), 0..8),
    ) {
        let original = serde_json::to_vec_pretty(&value).unwrap();
        let mut texts = vec![original.clone()];
        for (at, byte) in edits {
            let (before, after) = original.split_at(at.index(original.len()));
            texts.extend([[before, &[byte], after].concat(), [before, &[byte], &after[1..]].concat(), before.to_vec()]);
        }
        for text in texts {
            let ours = rewritten(&text).ok().map(|text| serde_json::from_str::<Value>(&text).unwrap());
            prop_assert_eq!(ours, serde_json::from_slice(&text).ok());
        }
    }
}
