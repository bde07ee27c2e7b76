//! Replies as trees that can be compared field by field.
//!
//! The messages have no reflection but `Debug`, so the tree is read from its pretty form.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The fields that tell a list's elements apart. Kafka promises no order, so lists compare as maps.
const IDENTITIES: &[&str] = &[
    "partition_index",
    "partition",
    "index",
    "batch_index",
    "api_key",
    "name",
    "topic",
    "topic_name",
    "resource_name",
    "key",
    "transactional_id",
    "first_offset",
    "group_id",
    "member_id",
    "group_instance_id",
    "topic_id",
    "source",
];
/// Wording is each broker's own. These differ only if Kafka gives some and lake gives none.
const PROSE: &[&str] = &[
    "error_message",
    "batch_index_error_message",
    "documentation",
];

/// A reply, or a part of one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Atom(String),
    Fields(BTreeMap<String, Value>),
}

/// Each step's reply, by the step's name.
pub(crate) type Transcript = BTreeMap<String, Value>;

/// One field on which the brokers disagree.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Difference {
    pub step: String,
    pub path: String,
    kafka: String,
    lake: String,
}

impl Value {
    /// Reads `{:#?}` output. `normalise` gets each atom with the name of the field that holds it.
    pub(crate) fn parse(debug: &str, normalise: &impl Fn(&str, &str) -> String) -> Self {
        let mut lines = debug.lines().map(|line| line.trim().trim_end_matches(','));
        Self::read(lines.next().unwrap(), &mut lines, "", normalise)
    }

    fn read<'a>(
        first: &str,
        lines: &mut impl Iterator<Item = &'a str>,
        field: &str,
        normalise: &impl Fn(&str, &str) -> String,
    ) -> Self {
        let Some(opener @ ('{' | '[' | '(')) = first.chars().last() else {
            return match first {
                "[]" => Self::Fields(BTreeMap::new()),
                atom => Self::Atom(normalise(field, atom)),
            };
        };
        let mut fields = BTreeMap::new();
        while let Some(line) = lines
            .next()
            .filter(|line| !matches!(*line, "}" | "]" | ")"))
        {
            let (mut key, value) = if opener == '{' {
                let (name, rest) = line.split_once(": ").unwrap();
                (format!(".{name}"), Self::read(rest, lines, name, normalise))
            } else {
                let element = Self::read(line, lines, field, normalise);
                (format!("[{}]", element.identity()), element)
            };
            while fields.contains_key(&key) {
                key.push('\'');
            }
            fields.insert(key, value);
        }
        match opener {
            // `Some` and newtypes say nothing that their content does not.
            '(' => fields.into_values().next().unwrap(),
            _ => Self::Fields(fields),
        }
    }

    fn identity(&self) -> String {
        match self {
            Self::Atom(atom) => atom.clone(),
            Self::Fields(fields) => {
                let values = IDENTITIES
                    .iter()
                    .filter_map(|name| fields.get(&format!(".{name}")));
                values
                    .filter(|value| !value.is_blank())
                    .map(Self::identity)
                    .next()
                    .unwrap_or_default()
            }
        }
    }

    fn is_blank(&self) -> bool {
        matches!(self, Self::Atom(atom) if atom == "None" || atom == "\"\"")
    }
}

/// Every field on which two transcripts disagree.
pub(crate) fn differences(kafka: &Transcript, lake: &Transcript) -> Vec<Difference> {
    let mut found = Vec::new();
    for step in BTreeSet::from_iter(kafka.keys().chain(lake.keys())) {
        walk(
            step,
            String::new(),
            kafka.get(step),
            lake.get(step),
            &mut found,
        );
    }
    found
}

fn walk(
    step: &str,
    path: String,
    kafka: Option<&Value>,
    lake: Option<&Value>,
    found: &mut Vec<Difference>,
) {
    let is_prose = PROSE.iter().any(|field| path.ends_with(field));
    match (kafka, lake) {
        (Some(Value::Fields(kafka)), Some(Value::Fields(lake))) => {
            for key in BTreeSet::from_iter(kafka.keys().chain(lake.keys())) {
                walk(
                    step,
                    format!("{path}{key}"),
                    kafka.get(key),
                    lake.get(key),
                    found,
                );
            }
        }
        (Some(kafka), Some(lake)) if is_prose && (kafka.is_blank() || !lake.is_blank()) => {}
        _ if kafka == lake => {}
        _ => {
            let [kafka, lake] =
                [kafka, lake].map(|value| value.map_or("absent".into(), Value::to_string));
            found.push(Difference {
                step: step.into(),
                path,
                kafka,
                lake,
            });
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Atom(atom) => out.write_str(atom),
            Self::Fields(fields) => {
                let fields =
                    Vec::from_iter(fields.iter().map(|(key, value)| format!("{key}={value}")));
                write!(out, "{{{}}}", fields.join(" "))
            }
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            step,
            path,
            kafka,
            lake,
        } = self;
        write!(out, "{step:?} {path}: Kafka {kafka:.300}, lake {lake:.300}")
    }
}

#[test]
fn replies_compare_by_field_in_any_order_and_any_wording() {
    use kafka_protocol::messages::CreatePartitionsResponse;
    use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;

    use crate::support::text;

    let transcript = |results: &[(&str, i16, Option<&str>)]| {
        let results = results.iter().map(|&(name, code, message)| {
            let result = CreatePartitionsTopicResult::default().with_name(text(name));
            result
                .with_error_code(code)
                .with_error_message(message.map(text))
        });
        let response = CreatePartitionsResponse::default().with_results(results.collect());
        let value = Value::parse(&format!("{response:#?}"), &|_, atom| atom.into());
        Transcript::from([("step".into(), value)])
    };
    let kafka = transcript(&[("a", 1, Some("no")), ("b", 2, Some("no")), ("c", 0, None)]);
    let lake = transcript(&[("b", 3, None), ("a", 1, Some("never"))]);
    assert_eq!(
        Vec::from_iter(
            differences(&kafka, &lake)
                .into_iter()
                .map(|difference| difference.path)
        ),
        [
            r#".results["b"].error_code"#,
            r#".results["b"].error_message"#,
            r#".results["c"]"#
        ]
    );
}
