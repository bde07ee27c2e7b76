//! Small operations on JSON text that leave its numbers and escapes as they are.

use std::{borrow::Cow, fmt};

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A string that borrows from the text unless it has escapes.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

pub(crate) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

/// What `json` spells, if it is a string.
pub(crate) fn string(json: &str) -> Option<Cow<'_, str>> {
    let quoted = Some(json).filter(|json| json.starts_with('"'))?;
    serde_json::from_str(quoted).ok().map(|Borrowed(text)| text)
}

/// Calls `visit` with the name and the JSON of each member, and says whether `json` is an object.
pub(crate) fn members<'a>(json: &'a str, visit: impl FnMut(Cow<'a, str>, &'a str)) -> bool {
    struct Members<F>(F);

    impl<'a, F: FnMut(Cow<'a, str>, &'a str)> Visitor<'a> for Members<F> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((Borrowed(name), value)) = map.next_entry::<_, &RawValue>()? {
                self.0(name, value.get());
            }
            Ok(())
        }
    }

    json.starts_with('{')
        && serde_json::Deserializer::from_str(json)
            .deserialize_map(Members(visit))
            .is_ok()
}

/// The JSON of an object's member. Of several with one name the last counts, as in the broker.
pub(crate) fn member<'a>(json: &'a str, wanted: &str) -> Option<&'a str> {
    let mut found = None;
    members(json, |name, value| {
        found = if name == wanted { Some(value) } else { found }
    });
    found
}

/// Whether the object `json` may begin with one of `names`. This looks no further, so it is cheap.
pub(super) fn may_begin_with(json: &str, names: &[&str]) -> bool {
    let rest = json
        .strip_prefix('{')
        .and_then(|rest| rest.trim_ascii_start().strip_prefix('"'));
    rest.is_some_and(|rest| {
        let end = rest
            .bytes()
            .position(|byte| matches!(byte, b'"' | b'\\'))
            .unwrap_or(0);
        rest[end..].starts_with('\\') || names.contains(&&rest[..end])
    })
}

/// `json` on one line: as it is if it has no line break and no space around it, else compact.
pub(super) fn one_line(json: &str) -> Cow<'_, str> {
    if json.trim_ascii().len() == json.len()
        && memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_none()
    {
        Cow::Borrowed(json)
    } else {
        Cow::Owned(compact(json))
    }
}

/// `json` without the space between its tokens.
pub(super) fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut compact = json.to_owned();
    compact.retain(|character| {
        in_string ^= character == '"' && !escaped;
        escaped = in_string && character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    });
    compact
}

/// Appends a string or a number as JSON.
pub(crate) fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("plain data can be written to memory");
}
