//! From JSON to Avro's binary encoding.
//!
//! It reads what decoding prints, and also a number for a date, a time or a decimal, and a tag on
//! any branch of a union. A missing field takes its default, or else null.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDateTime, NaiveTime, Timelike};
use jsonschema::json::JsonNumber;
use uuid::Uuid;

use super::{AvroSchema, Branch, DURATION_FIELDS, Field, Kind, Logical, NANOS, Type, decimal};
use crate::Violation;
use crate::binary::{Budget, put_signed};
use crate::json::temporal;
use crate::json::text::{self, Json, Members, Name, Node};

impl AvroSchema {
    pub(crate) fn encode_json(&self, json: &str, out: &mut Vec<u8>) -> Result<(), Violation> {
        self.encode(self.root, json, Spelling::Plain, out)
    }

    pub(super) fn encode_default(&self, id: usize, json: &str) -> Result<Vec<u8>, Violation> {
        let mut out = Vec::new();
        self.encode(id, json, Spelling::Default, &mut out)?;
        Ok(out)
    }

    fn encode(&self, id: usize, json: &str, spelling: Spelling, out: &mut Vec<u8>) -> Encoded {
        let mut encoder = Encoder {
            types: &self.types,
            spelling,
            budget: Budget::for_record(json.as_bytes()),
            out,
        };
        text::parse(json.as_bytes(), |root| encoder.value(id, root))?
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Plain,
    /// As a schema writes a default: logical types by their plain ones, and a byte as a character.
    Default,
}

struct Encoder<'a> {
    types: &'a [Type],
    spelling: Spelling,
    /// Bounds the branches of unions that are tried, and the defaults that are filled in.
    budget: Budget,
    out: &'a mut Vec<u8>,
}

type Encoded = Result<(), Violation>;

impl Encoder<'_> {
    fn value(&mut self, id: usize, node: Node<'_>) -> Encoded {
        self.budget.spend(1)?;
        let of = &self.types[id];
        match (&of.kind, node.read()) {
            (Kind::Union(branches), _) => return self.union(branches, node),
            (Kind::Record(fields), Json::Object(members)) => {
                return self.record(fields, node, members);
            }
            (Kind::Array(item), Json::Array(elements)) => {
                self.count(elements.len());
                for (index, element) in elements.enumerate() {
                    let element = self.value(*item, element);
                    element.map_err(|violation| violation.under(index))?;
                }
            }
            (Kind::Map(value), Json::Object(members)) => {
                self.count(members.len());
                for (name, member) in members {
                    put_sized(name.text.as_bytes(), self.out);
                    let member = self.value(*value, member);
                    member.map_err(|violation| violation.under(name.text))?;
                }
            }
            _ => {
                return self
                    .scalar(of, node)
                    .ok_or_else(|| mismatch(node, &of.describe()));
            }
        }
        self.out.push(0);
        Ok(())
    }

    fn count(&mut self, items: usize) {
        if items > 0 {
            put_signed(items as i64, self.out);
        }
    }

    fn record(&mut self, fields: &[Field], node: Node<'_>, mut members: Members<'_>) -> Encoded {
        let member = |field: &Field| node.member(Name::new(&field.name));
        if fields.iter().filter_map(member).count() < members.len()
            && let Some((name, _)) =
                members.find(|(name, _)| fields.iter().all(|f| f.name != name.text))
        {
            return Err(Violation::new("fields", "the schema has no such field").under(name.text));
        }
        for field in fields {
            match (member(field), &field.default) {
                (Some(value), _) => self.value(field.type_id, value),
                (None, Some(default)) => {
                    self.out.extend_from_slice(default);
                    self.budget.spend(default.len())
                }
                (None, None) => self.absent(field.type_id),
            }
            .map_err(|violation| violation.under(&field.name))?;
        }
        Ok(())
    }

    fn absent(&mut self, id: usize) -> Encoded {
        let is_null = |id: usize| matches!(self.types[id].kind, Kind::Null);
        match &self.types[id].kind {
            Kind::Null => {}
            Kind::Union(branches)
                if let Some(at) = branches.iter().position(|b| is_null(b.type_id)) =>
            {
                put_signed(at as i64, self.out);
            }
            _ => {
                return Err(Violation::new(
                    "required",
                    "the field is missing, and has no default",
                ));
            }
        }
        Ok(())
    }

    fn union(&mut self, branches: &[Branch], node: Node<'_>) -> Encoded {
        let types = self.types;
        let name = |branch: &Branch| types[branch.type_id].name.as_str();
        let tagged = match node.read() {
            Json::Object(mut members) if members.len() == 1 => members.next(),
            _ => None,
        };
        let tagged = tagged.and_then(|(tag, value)| {
            let at = branches
                .iter()
                .position(|branch| name(branch) == tag.text)?;
            Some((at, value))
        });
        // What decoding prints comes first: a tag where the branch has one, and a value as its own
        // JSON type. Only then is a number taken for a date, say.
        let (mut tries, start) = (
            Vec::from_iter((0..branches.len()).map(|at| (at, node))),
            self.out.len(),
        );
        if self.spelling == Spelling::Plain {
            tries.sort_by_key(|(at, _)| !types[branches[*at].type_id].is_printed_as(node));
        }
        match tagged {
            Some(tagged) if branches[tagged.0].is_tagged => tries.insert(0, tagged),
            _ => tries.extend(tagged),
        }
        let mut deepest: Option<Violation> = None;
        for (at, value) in tries {
            put_signed(at as i64, self.out);
            let Err(violation) = self.value(branches[at].type_id, value) else {
                return Ok(());
            };
            self.out.truncate(start);
            self.budget.spend(1)?;
            if violation.path().len() > deepest.as_ref().map_or(0, |known| known.path().len()) {
                deepest = Some(violation);
            }
        }
        let names = branches
            .iter()
            .map(|branch| types[branch.type_id].describe());
        Err(deepest.unwrap_or_else(|| mismatch(node, &Vec::from_iter(names).join(" or "))))
    }

    /// `None` if `node` is no value of the type.
    fn scalar(&mut self, of: &Type, node: Node<'_>) -> Option<()> {
        let logical = of.logical.filter(|_| self.spelling == Spelling::Plain);
        let out = &mut *self.out;
        match (&of.kind, node.read()) {
            (Kind::Null, Json::Null) => {}
            (Kind::Boolean, Json::Boolean(value)) => out.push(value.into()),
            (Kind::Int | Kind::Long, json) => {
                let number = match json {
                    Json::Number(number) => number.as_i64()?,
                    Json::String(text) => moment(logical?, text)?,
                    _ => return None,
                };
                let fits = matches!(of.kind, Kind::Long) || i32::try_from(number).is_ok();
                fits.then(|| put_signed(number, out))?;
            }
            (Kind::Float, Json::Number(number)) => {
                let value: f32 = number.as_str().parse().ok()?;
                value.is_finite().then(|| out.extend(value.to_le_bytes()))?;
            }
            (Kind::Double, Json::Number(number)) => out.extend(number.to_f64().to_le_bytes()),
            (Kind::Float, Json::String(text)) => {
                out.extend((not_finite(text)? as f32).to_le_bytes())
            }
            (Kind::Double, Json::String(text)) => out.extend(not_finite(text)?.to_le_bytes()),
            (Kind::String, Json::String(text)) => put_sized(text.as_bytes(), out),
            (Kind::Enum { symbols, .. }, Json::String(text)) => {
                put_signed(
                    symbols.iter().position(|symbol| symbol == text)? as i64,
                    out,
                );
            }
            (Kind::Bytes, _) => put_sized(&bytes(logical, self.spelling, node)?, out),
            (Kind::Fixed(size), _) => {
                let bytes = bytes(logical, self.spelling, node)?;
                let missing =
                    usize::from(u16::try_from(size.checked_sub(bytes.len() as u64)?).ok()?);
                if missing > 0 {
                    matches!(logical?, Logical::Decimal { .. }).then_some(())?;
                    let sign = if *bytes.first()? >= 0x80 { 0xff } else { 0 };
                    out.extend(std::iter::repeat_n(sign, missing));
                }
                out.extend(bytes);
            }
            _ => return None,
        }
        Some(())
    }
}

impl Type {
    fn describe(&self) -> String {
        match (self.logical, &self.kind) {
            (Some(Logical::Decimal { precision, scale }), _) => {
                format!("decimal({precision}, {scale})")
            }
            (Some(Logical::BigDecimal), _) => "decimal".into(),
            (Some(Logical::Uuid), _) => "UUID".into(),
            (Some(Logical::Duration), _) => "duration".into(),
            (Some(Logical::Date), _) => "date".into(),
            (Some(Logical::Time { per_second }), _) => format!("time to 1/{per_second} s"),
            (
                Some(Logical::Timestamp {
                    per_second,
                    is_local,
                }),
                _,
            ) => {
                let offset = if is_local { "without" } else { "with" };
                format!("timestamp to 1/{per_second} s {offset} a UTC offset")
            }
            (None, Kind::Bytes | Kind::Fixed(_)) => format!("{} in base64", self.name),
            (None, _) => self.name.clone(),
        }
    }

    /// False where the type takes this kind of JSON value only as another spelling.
    fn is_printed_as(&self, node: Node<'_>) -> bool {
        match node.read() {
            Json::Number(_) => self.logical.is_none(),
            Json::String(_) => !matches!(self.kind, Kind::Float | Kind::Double),
            _ => true,
        }
    }
}

fn bytes(logical: Option<Logical>, spelling: Spelling, node: Node<'_>) -> Option<Vec<u8>> {
    let text = match (node.read(), logical) {
        (Json::Object(members), Some(Logical::Duration)) if members.len() == 3 => {
            let part = |name| match node.member(Name::new(name))?.read() {
                Json::Number(number) => u32::try_from(number.as_u64()?).ok().map(u32::to_le_bytes),
                _ => None,
            };
            let parts: Option<Vec<_>> = DURATION_FIELDS.into_iter().map(part).collect();
            return Some(parts?.concat());
        }
        (Json::Number(number), Some(_)) => number.as_str().into_owned(),
        (Json::String(text), _) => text.into(),
        _ => return None,
    };
    match logical {
        Some(Logical::Decimal { scale, .. }) => Some(decimal::from_text(&text, Some(scale))?.0),
        Some(Logical::BigDecimal) => {
            let ((unscaled, scale), mut bytes) = (decimal::from_text(&text, None)?, Vec::new());
            put_sized(&unscaled, &mut bytes);
            put_signed(scale, &mut bytes);
            Some(bytes)
        }
        Some(Logical::Uuid) => Some(Uuid::try_parse(&text).ok()?.into()),
        Some(_) => None,
        None if spelling == Spelling::Plain => BASE64_STANDARD.decode(text).ok(),
        None => text.chars().map(|byte| u8::try_from(byte).ok()).collect(),
    }
}

/// The number for the text of a date, a time or a timestamp, unless it would lose digits.
fn moment(logical: Logical, text: &str) -> Option<i64> {
    let (seconds, nanos, per_second) = match logical {
        Logical::Date => return temporal::date(text).ok().map(Into::into),
        Logical::Time { per_second } => {
            let time: NaiveTime = text.parse().ok()?;
            (
                time.num_seconds_from_midnight().into(),
                time.nanosecond(),
                per_second,
            )
        }
        Logical::Timestamp {
            per_second,
            is_local,
        } => {
            let time = match is_local {
                true => text.parse::<NaiveDateTime>().ok()?.and_utc(),
                false => DateTime::parse_from_rfc3339(text).ok()?.to_utc(),
            };
            (time.timestamp(), time.nanosecond(), per_second)
        }
        _ => return None,
    };
    let (nanos, step) = (i64::from(nanos), NANOS / per_second);
    let total = i128::from(seconds) * i128::from(per_second) + i128::from(nanos / step);
    total
        .try_into()
        .ok()
        .filter(|_| nanos < NANOS && nanos % step == 0)
}

fn not_finite(text: &str) -> Option<f64> {
    matches!(text, "NaN" | "Infinity" | "-Infinity").then(|| text.parse().ok())?
}

fn put_sized(bytes: &[u8], out: &mut Vec<u8>) {
    put_signed(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[cold]
fn mismatch(node: Node<'_>, wanted: &str) -> Violation {
    let mut json = Vec::new();
    match node.read() {
        Json::Array(_) => json.extend(b"an array"),
        Json::Object(_) => json.extend(b"an object"),
        _ => node.write(&mut json),
    }
    let json = String::from_utf8_lossy(&json);
    Violation::new("type", format_args!("{json:.48} is no {wanted}"))
}
