//! Protobuf's wire format: tags, and the values that hold no others.

pub(super) use prost_reflect::prost::encoding::WireType;
use prost_reflect::prost_types::field_descriptor_proto::Type;

use crate::Violation;
use crate::binary::{Input, check_utf8, deeper, malformed, narrow, unzigzag};
use crate::rows::Sink;

/// A value as the wire has it: a number, or else bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Raw<'a> {
    pub number: u64,
    pub bytes: &'a [u8],
}

/// Reads a field's number and wire type.
#[inline(always)]
pub(super) fn tag(input: &mut Input<'_>) -> Result<(u32, WireType), Violation> {
    let tag = input.varint()?;
    match (
        u32::try_from(tag).map(|tag| tag >> 3),
        WireType::try_from(tag & 7),
    ) {
        (Ok(number @ 1..), Ok(wire_type)) => Ok((number, wire_type)),
        _ => Err(malformed(format_args!(
            "not valid Protobuf: {tag} is no field's tag"
        ))),
    }
}

/// Reads the value after the tag of field `number`. That of a group is all up to its end tag.
#[inline(always)]
pub(super) fn value<'a>(
    input: &mut Input<'a>,
    number: u32,
    wire_type: WireType,
    depth: usize,
) -> Result<Raw<'a>, Violation> {
    let (number, bytes) = match wire_type {
        WireType::Varint => (input.varint()?, &[][..]),
        WireType::SixtyFourBit => (u64::from_le_bytes(input.array()?), &[][..]),
        WireType::ThirtyTwoBit => (u32::from_le_bytes(input.array()?).into(), &[][..]),
        WireType::LengthDelimited => {
            let len = input.varint()?;
            (0, input.take(len)?)
        }
        WireType::StartGroup => (0, group(input, number, depth)?),
        WireType::EndGroup => {
            return Err(malformed(
                "not valid Protobuf: a group ends that never began",
            ));
        }
    };
    Ok(Raw { number, bytes })
}

#[inline(never)]
fn group<'a>(input: &mut Input<'a>, number: u32, depth: usize) -> Result<&'a [u8], Violation> {
    let (start, depth) = (input.0, deeper(depth)?);
    loop {
        let contents = &start[..start.len() - input.0.len()];
        match tag(input)? {
            (ended, WireType::EndGroup) if ended == number => return Ok(contents),
            (inner, wire_type) => value(input, inner, wire_type, depth)?,
        };
    }
}

/// Writes a value of the type `of`. Other decoders cut a varint that is too wide for its type down
/// to size, which would change it.
#[inline(always)]
pub(super) fn write(
    of: Type,
    Raw { number, bytes }: Raw<'_>,
    sink: &mut impl Sink,
) -> Result<(), Violation> {
    match of {
        Type::String => check_utf8(bytes).map(|()| sink.bytes(bytes))?,
        Type::Bytes | Type::Message | Type::Group => sink.bytes(bytes),
        Type::Bool if number > 1 => {
            return Err(Violation::new("type", format_args!("{number} is no bool")));
        }
        Type::Bool => sink.boolean(number == 1),
        Type::Int32 | Type::Enum => sink.int32(narrow(number as i64, "int32")?),
        Type::Sint32 => sink.int32(narrow(unzigzag(number), "sint32")?),
        Type::Uint32 => sink.int32(narrow::<u32, _>(number, "uint32")? as i32),
        Type::Fixed32 | Type::Sfixed32 => sink.int32(number as i32),
        Type::Int64 | Type::Uint64 | Type::Fixed64 | Type::Sfixed64 => sink.int64(number as i64),
        Type::Sint64 => sink.int64(unzigzag(number)),
        Type::Float => sink.float(f32::from_bits(number as u32)),
        Type::Double => sink.double(|| f64::from_bits(number)),
    }
    Ok(())
}

pub(super) fn describe(wire_type: WireType) -> &'static str {
    match wire_type {
        WireType::Varint => "a varint",
        WireType::SixtyFourBit => "64 fixed bits",
        WireType::ThirtyTwoBit => "32 fixed bits",
        WireType::LengthDelimited => "a length and bytes",
        WireType::StartGroup | WireType::EndGroup => "a group",
    }
}
