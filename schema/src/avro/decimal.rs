//! Decimals: a two's-complement integer and a scale, to and from text.

use num_bigint::BigInt;

use crate::Violation;

/// The most digits of a decimal. Writing one as text takes time in their square.
pub(super) const MAX_PRECISION: u32 = 1_000;
const MAX_BYTES: usize = 512;

/// The integer in `bytes`, if it has at most `precision` digits, which is at most 38.
#[inline]
pub(super) fn narrow(bytes: &[u8], precision: u32) -> Result<i128, Violation> {
    let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
    let shift_in = |value: i128, byte: &u8| Some(value.checked_mul(256)? | i128::from(*byte));
    let value = bytes.iter().try_fold(sign, shift_in);
    let fits = |value: &i128| value.unsigned_abs() < 10_u128.pow(precision);
    value.filter(fits).ok_or_else(|| too_long(precision))
}

/// The text of the integer in `bytes`, of at most `precision` digits, divided by 10 to the `scale`.
pub(super) fn to_text(bytes: &[u8], precision: u32, scale: i64) -> Result<String, Violation> {
    if bytes.len() > MAX_BYTES {
        return Err(too_long(precision));
    }
    let text = BigInt::from_signed_bytes_be(bytes).to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    if digits.len() > precision as usize {
        return Err(too_long(precision));
    }
    Ok(match usize::try_from(scale) {
        Ok(0) => text,
        Ok(scale) if scale <= MAX_PRECISION as usize => {
            let padded = format!("{digits:0>width$}", width = scale + 1);
            let (whole, fraction) = padded.split_at(padded.len() - scale);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{text}E{}", -i128::from(scale)),
    })
}

/// The bytes of the integer and the scale of `text`: `scale` if one is given, else its own.
pub(super) fn from_text(text: &str, scale: Option<u32>) -> Option<(Vec<u8>, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let unsigned = whole.strip_prefix('-').unwrap_or(whole).bytes();
    let is_number = unsigned
        .chain(fraction.bytes())
        .all(|byte| byte.is_ascii_digit());
    if !is_number || digits.len() > 2 * MAX_PRECISION as usize {
        return None;
    }
    let own = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let scale = scale.map_or(own, i64::from);
    let shift = usize::from(u16::try_from(scale.abs_diff(own)).ok()?);
    let power = BigInt::from(10).pow(shift as u32);
    let value: BigInt = digits.parse().ok()?;
    let value = match scale >= own {
        true => value * power,
        false if &value % &power == BigInt::ZERO => value / power,
        false => return None,
    };
    Some((value.to_signed_bytes_be(), scale))
}

#[cold]
fn too_long(precision: u32) -> Violation {
    let reason = format_args!("the decimal has more than {precision} digits");
    Violation::new("precision", reason)
}
