//! One value that holds no others: its check, its cell and its JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, SecondsFormat};
use uuid::Uuid;

use super::{DURATION_FIELDS, Kind, Logical, MICROS, NANOS, Type, decimal};
use crate::Violation;
use crate::binary::{Budget, Input, check_utf8, malformed, narrow};
use crate::columns::MAX_DECIMAL_DIGITS;
use crate::json::temporal::{DAY_SECONDS, SECONDS};
use crate::json::text::{write_name, write_string};
use crate::rows::Sink;

/// A value that was read and found to fit its column.
pub(super) enum Datum<'a> {
    Null,
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Bytes(&'a [u8]),
    /// Valid UTF-8.
    Text(&'a [u8]),
    Decimal {
        unscaled: i128,
        scale: u32,
    },
    WideDecimal(String),
    Uuid(Uuid),
    Date(i32),
    /// Microseconds.
    Time(i64),
    /// In microseconds or nanoseconds.
    Timestamp {
        value: i64,
        per_second: i64,
        is_local: bool,
    },
    Duration([u32; 3]),
}

impl<'a> Datum<'a> {
    #[inline(always)]
    pub(super) fn read(
        of: &'a Type,
        input: &mut Input<'a>,
        budget: &mut Budget,
    ) -> Result<Self, Violation> {
        let plain = match &of.kind {
            Kind::Boolean => match input.array()? {
                [byte @ (0 | 1)] => Self::Boolean(byte == 1),
                [byte] => return Err(malformed(format_args!("{byte} is no boolean"))),
            },
            Kind::Int => Self::Int(narrow(input.signed()?, "int")?),
            Kind::Long => Self::Long(input.signed()?),
            Kind::Float => Self::Float(f32::from_le_bytes(input.array()?)),
            Kind::Double => Self::Double(f64::from_le_bytes(input.array()?)),
            Kind::Bytes => Self::Bytes(sized(input)?),
            Kind::Fixed(size) => Self::Bytes(input.take(*size)?),
            Kind::String => Self::Text(text(input)?),
            Kind::Enum { symbols, .. } => {
                let symbol = choose(symbols, input, "enum")?;
                budget.spend(symbol.len())?;
                Self::Text(symbol.as_bytes())
            }
            _ => Self::Null,
        };
        let Some(logical) = of.logical else {
            return Ok(plain);
        };
        let datum = plain.read_as(logical)?;
        if let Self::WideDecimal(text) = &datum {
            budget.spend(text.len())?;
        }
        Ok(datum)
    }

    fn read_as(self, logical: Logical) -> Result<Self, Violation> {
        let (number, bytes) = match self {
            Self::Int(number) => (number.into(), &[][..]),
            Self::Long(number) => (number, &[][..]),
            Self::Bytes(bytes) | Self::Text(bytes) => (0, bytes),
            other => return Ok(other),
        };
        let in_years = |seconds: i64| match SECONDS.contains(&seconds) {
            true => Ok(()),
            false => Err(Violation::new(
                "column",
                format_args!("{number} is outside the years 1 to 9999"),
            )),
        };
        Ok(match logical {
            Logical::Decimal { precision, scale } if precision <= MAX_DECIMAL_DIGITS => {
                let unscaled = decimal::narrow(bytes, precision)?;
                Self::Decimal { unscaled, scale }
            }
            Logical::Decimal { precision, scale } => {
                Self::WideDecimal(decimal::to_text(bytes, precision, scale.into())?)
            }
            Logical::BigDecimal => {
                let mut inner = Input(bytes);
                let (unscaled, scale) = (sized(&mut inner)?, inner.signed()?);
                finish(inner)?;
                Self::WideDecimal(decimal::to_text(unscaled, decimal::MAX_PRECISION, scale)?)
            }
            Logical::Uuid => {
                let no_uuid = |_| Violation::new("logicalType", "the string is no UUID");
                match self {
                    Self::Text(_) => Uuid::try_parse_ascii(bytes).map(|_| self),
                    _ => Uuid::from_slice(bytes).map(Self::Uuid),
                }
                .map_err(no_uuid)?
            }
            Logical::Date => in_years(number * DAY_SECONDS).map(|()| Self::Date(number as i32))?,
            Logical::Time { per_second } if (0..DAY_SECONDS * per_second).contains(&number) => {
                Self::Time(number * (MICROS / per_second))
            }
            Logical::Time { .. } => {
                let reason = format_args!("{number} is no time of day");
                return Err(Violation::new("logicalType", reason));
            }
            Logical::Timestamp {
                per_second,
                is_local,
            } => {
                in_years(number.div_euclid(per_second))?;
                let finer = per_second.max(MICROS);
                Self::Timestamp {
                    value: number * (finer / per_second),
                    per_second: finer,
                    is_local,
                }
            }
            Logical::Duration => {
                let mut parts = Input(bytes);
                let mut part = || parts.array().map(u32::from_le_bytes);
                Self::Duration([part()?, part()?, part()?])
            }
        })
    }

    #[inline(always)]
    pub(super) fn write(self, sink: &mut impl Sink) {
        match self {
            Self::Null => sink.null(),
            Self::Boolean(value) => sink.boolean(value),
            Self::Int(value) | Self::Date(value) => sink.int32(value),
            Self::Long(value) | Self::Time(value) | Self::Timestamp { value, .. } => {
                sink.int64(value)
            }
            Self::Float(value) => sink.float(value),
            Self::Double(value) => sink.double(|| value),
            Self::Bytes(bytes) | Self::Text(bytes) => sink.bytes(bytes),
            Self::Decimal { unscaled, .. } => sink.decimal(unscaled),
            Self::WideDecimal(text) => sink.bytes(text.as_bytes()),
            Self::Uuid(uuid) => {
                sink.bytes(uuid.hyphenated().encode_lower(&mut [0; 36]).as_bytes());
            }
            Self::Duration(parts) => {
                for (position, part) in parts.into_iter().enumerate() {
                    sink.field(position).int32(part as i32);
                }
                sink.end_struct();
            }
        }
    }

    pub(super) fn write_json(self, out: &mut Vec<u8>) -> Result<(), Violation> {
        let moment = |value: i64, per_second: i64| {
            let nanos = value.rem_euclid(per_second) * (NANOS / per_second);
            DateTime::from_timestamp(value.div_euclid(per_second), nanos as u32).unwrap_or_default()
        };
        let text = match self {
            Self::Null => return plain(&(), out),
            Self::Boolean(value) => return plain(&value, out),
            Self::Int(value) => return plain(&value, out),
            Self::Long(value) => return plain(&value, out),
            Self::Float(value) if value.is_finite() => return plain(&value, out),
            Self::Double(value) if value.is_finite() => return plain(&value, out),
            Self::Text(bytes) => return plain(&String::from_utf8_lossy(bytes), out),
            Self::Float(value) => value.to_string().replace("inf", "Infinity"),
            Self::Double(value) => value.to_string().replace("inf", "Infinity"),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
            Self::Decimal { unscaled, scale } => {
                decimal::to_text(&unscaled.to_be_bytes(), MAX_DECIMAL_DIGITS, scale.into())?
            }
            Self::WideDecimal(text) => text,
            Self::Uuid(uuid) => uuid.to_string(),
            Self::Date(days) => moment(i64::from(days) * DAY_SECONDS, 1)
                .date_naive()
                .to_string(),
            Self::Time(micros) => moment(micros, MICROS).time().to_string(),
            Self::Timestamp {
                value,
                per_second,
                is_local,
            } => {
                let mut text =
                    moment(value, per_second).to_rfc3339_opts(SecondsFormat::AutoSi, true);
                text.truncate(text.len() - usize::from(is_local));
                text
            }
            Self::Duration(parts) => {
                out.push(b'{');
                for (name, part) in DURATION_FIELDS.into_iter().zip(parts) {
                    write_name(name, out);
                    plain(&part, out)?;
                }
                out.push(b'}');
                return Ok(());
            }
        };
        write_string(&text, out);
        Ok(())
    }
}

fn plain(value: &impl serde::Serialize, out: &mut Vec<u8>) -> Result<(), Violation> {
    serde_json::to_writer(out, value).map_err(malformed)
}

#[inline(always)]
fn sized<'a>(input: &mut Input<'a>) -> Result<&'a [u8], Violation> {
    let len = input.signed()?;
    input.take(narrow(len, "length")?)
}

/// Reads a string, and gives its UTF-8.
#[inline(always)]
pub(super) fn text<'a>(input: &mut Input<'a>) -> Result<&'a [u8], Violation> {
    sized(input).and_then(|bytes| check_utf8(bytes).map(|()| bytes))
}

/// Reads an index into the symbols of an enum or the branches of a union.
#[inline(always)]
pub(super) fn choose<'c, T>(
    choices: &'c [T],
    input: &mut Input<'_>,
    rule: &str,
) -> Result<&'c T, Violation> {
    let index = input.signed()?;
    let choice = usize::try_from(index).ok().and_then(|at| choices.get(at));
    choice.ok_or_else(|| Violation::new(rule, format_args!("the {rule} has no index {index}")))
}

pub(super) fn finish(input: Input<'_>) -> Result<(), Violation> {
    match input.0.len() {
        0 => Ok(()),
        left => Err(malformed(format_args!(
            "{left} byte(s) follow the end of the value"
        ))),
    }
}
