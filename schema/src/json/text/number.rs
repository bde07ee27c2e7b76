//! Numbers, read from their digits so that no integer passes through a double.

use std::borrow::Cow;

use jsonschema::json::JsonNumber;

use super::Tag;

/// The text of a JSON number that is within the range of a double.
#[derive(Clone, Copy)]
pub(crate) struct Number<'a> {
    pub(super) text: &'a str,
    pub(super) tag: Tag,
}

impl<'a> Number<'a> {
    /// The nearest double.
    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        self.text.parse().expect("the parser checked the number")
    }

    /// The number, if it is whole however written (`3.0`, `1e2`) and `T` holds it.
    #[inline]
    fn exactly<T: TryFrom<i128> + TryFrom<i64>>(self) -> Option<T> {
        match self.tag {
            Tag::Fraction => None,
            Tag::Integer if let Ok(small) = self.text.parse::<i64>() => small.try_into().ok(),
            _ => self.to_i128()?.try_into().ok(),
        }
    }

    fn to_i128(self) -> Option<i128> {
        let (digits, zeros) = self.whole()?;
        let mut magnitude = 0_i128;
        for digit in digits.bytes().filter(u8::is_ascii_digit) {
            magnitude = magnitude
                .checked_mul(10)?
                .checked_add(i128::from(digit - b'0'))?;
        }
        magnitude = magnitude.checked_mul(10_i128.checked_pow(zeros.try_into().ok()?)?)?;
        Some(if self.text.starts_with('-') {
            -magnitude
        } else {
            magnitude
        })
    }

    /// For a whole number: its text up to the last digit that is not 0, and how many zeros follow.
    fn whole(self) -> Option<(&'a str, i64)> {
        let bytes = self.text.as_bytes();
        let (mantissa, exponent) = match bytes.iter().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&bytes[..at], self.text[at + 1..].parse().ok()),
            None => (bytes, Some(0_i64)),
        };
        let Some(last) = mantissa
            .iter()
            .rposition(|byte| matches!(byte, b'1'..=b'9'))
        else {
            return Some(("", 0));
        };
        let point = mantissa
            .iter()
            .position(|&byte| byte == b'.')
            .unwrap_or(mantissa.len());
        let place = point as i64 - last as i64 - i64::from(last < point);
        // An exponent beyond 64 bits is negative here, since the number is finite.
        let zeros = exponent?.saturating_add(place);
        (zeros >= 0).then(|| (&self.text[..=last], zeros))
    }
}

impl JsonNumber for Number<'_> {
    #[inline]
    fn as_u64(&self) -> Option<u64> {
        self.exactly()
    }

    #[inline]
    fn as_i64(&self) -> Option<i64> {
        self.exactly()
    }

    #[inline]
    fn as_f64(&self) -> Option<f64> {
        Some(self.to_f64())
    }

    fn as_str(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.text)
    }

    fn to_number(&self) -> Cow<'_, serde_json::Number> {
        let integer = self
            .as_i64()
            .map(Into::into)
            .or_else(|| self.as_u64().map(Into::into));
        let number = integer.or_else(|| serde_json::Number::from_f64(self.to_f64()));
        Cow::Owned(number.expect("the parser refuses an infinite number"))
    }

    #[inline]
    fn is_integer(&self) -> bool {
        self.tag == Tag::Integer || self.whole().is_some()
    }

    fn is_written_as_integer(&self) -> bool {
        self.tag == Tag::Integer
    }
}
