//! RFC 3339 dates and timestamps, as far as a column can hold them.

use std::ops::RangeInclusive;

use chrono::NaiveDate;

use crate::Violation;

pub(crate) const DAY_SECONDS: i64 = 86_400;

/// The years 1 to 9999, in seconds since 1970.
pub(crate) const SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

/// Why a string is no date or timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    NotADate,
    NotATimestamp,
    NoOffset,
    NoSuchDay,
    LeapSecond,
    OutOfRange,
}

impl Fault {
    #[cold]
    pub(crate) fn violation(self, text: &str) -> Violation {
        let (rule, reason) = match self {
            Self::NotADate => ("format", "is not a date such as 2026-01-31"),
            Self::NotATimestamp => ("format", "is not a date-time such as 2026-01-31T09:30:00Z"),
            Self::NoOffset => (
                "format",
                "has no UTC offset: end it with Z, or one such as +01:00",
            ),
            Self::NoSuchDay => ("format", "names a day that does not exist"),
            Self::LeapSecond => ("column", "is a leap second, which a timestamp cannot hold"),
            Self::OutOfRange => ("column", "is outside the years 1 to 9999"),
        };
        Violation::new(rule, format_args!("\"{text:.48}\" {reason}"))
    }
}

/// Days since 1970.
pub(crate) fn date(text: &str) -> Result<i32, Fault> {
    let days = days(text.as_bytes(), Fault::NotADate)?;
    SECONDS
        .contains(&(i64::from(days) * DAY_SECONDS))
        .then_some(days)
        .ok_or(Fault::OutOfRange)
}

/// Microseconds since 1970 in UTC. Finer digits are cut off.
pub(crate) fn timestamp(text: &str) -> Result<i64, Fault> {
    const MALFORMED: Fault = Fault::NotATimestamp;
    let Some((
        date,
        &[
            b'T' | b't',
            h1,
            h2,
            b':',
            m1,
            m2,
            b':',
            s1,
            s2,
            ref rest @ ..,
        ],
    )) = text.as_bytes().split_at_checked(10)
    else {
        return Err(MALFORMED);
    };
    let days = days(date, MALFORMED)?;
    let clock = hours_and_minutes([h1, h2], [m1, m2]).ok_or(MALFORMED)?;
    let second = number(&[s1, s2])
        .filter(|&second| second <= 60)
        .ok_or(MALFORMED)?;
    let (micros, zone) = fraction(rest).ok_or(MALFORMED)?;
    let offset = match *zone {
        [b'Z' | b'z'] => 0,
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => {
            let offset = hours_and_minutes([h1, h2], [m1, m2]).ok_or(MALFORMED)?;
            if sign == b'+' { offset } else { -offset }
        }
        [] => return Err(Fault::NoOffset),
        _ => return Err(MALFORMED),
    };
    if second == 60 {
        return Err(Fault::LeapSecond);
    }
    let seconds = i64::from(days) * DAY_SECONDS + clock + i64::from(second) - offset;
    SECONDS
        .contains(&seconds)
        .then(|| seconds * 1_000_000 + micros)
        .ok_or(Fault::OutOfRange)
}

fn days(text: &[u8], malformed: Fault) -> Result<i32, Fault> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else {
        return Err(malformed);
    };
    let part = |digits: &[u8]| number(digits).ok_or(malformed);
    let (year, month, day) = (part(&[y1, y2, y3, y4])?, part(&[m1, m2])?, part(&[d1, d2])?);
    let date = NaiveDate::from_ymd_opt(year as i32, month, day).ok_or(Fault::NoSuchDay)?;
    Ok(date.to_epoch_days())
}

/// `hours:minutes` in seconds.
fn hours_and_minutes(hours: [u8; 2], minutes: [u8; 2]) -> Option<i64> {
    let (hours, minutes) = (number(&hours)?, number(&minutes)?);
    (hours < 24 && minutes < 60).then(|| i64::from(hours * 3600 + minutes * 60))
}

/// The microseconds of the fraction that `text` may start with, and the rest of `text`.
fn fraction(text: &[u8]) -> Option<(i64, &[u8])> {
    let Some(text) = text.strip_prefix(b".") else {
        return Some((0, text));
    };
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let kept = len.min(6);
    let micros = number(&text[..kept])? * 10_u32.pow(6 - kept as u32);
    (len > 0).then(|| (i64::from(micros), &text[len..]))
}

#[inline]
fn number(digits: &[u8]) -> Option<u32> {
    let add = |number: u32, &digit| Some(number * 10 + char::from(digit).to_digit(10)?);
    digits.iter().try_fold(0, add)
}
