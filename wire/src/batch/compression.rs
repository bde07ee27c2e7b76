//! Kafka's four codecs, with a bound on what decompression may produce.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::{fmt, str::FromStr};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::BatchError;

/// How a batch's records are compressed. The discriminants are Kafka's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// Not at all.
    #[default]
    None = 0,
    /// Gzip.
    Gzip = 1,
    /// Snappy, raw as librdkafka writes it or in blocks as Java does.
    Snappy = 2,
    /// LZ4 frames.
    Lz4 = 3,
    /// Zstandard.
    Zstd = 4,
}

/// Opens the block format of snappy-java. Two 32-bit version numbers follow it.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_BYTES: usize = 16;
/// A frame may ask for a window of 128 MiB, which no thread should keep.
const KEPT_ZSTD_BYTES: usize = 10 << 20;

thread_local! {
    /// Making a context costs more than unpacking a small batch.
    static ZSTD_CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

impl Compression {
    /// Every codec, in the order of its id.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// The name in Kafka's `compression.type`.
    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    pub(super) fn from_id(id: u8) -> Result<Self, BatchError> {
        Self::ALL
            .get(usize::from(id))
            .copied()
            .ok_or(BatchError::UnknownCompression(id))
    }

    pub(super) fn decompress<'a>(
        self,
        input: &'a [u8],
        out: &'a mut Vec<u8>,
        max_bytes: usize,
    ) -> Result<&'a [u8], BatchError> {
        out.clear();
        let fits = match self {
            Self::None => return Ok(input),
            Self::Gzip => read_up_to(flate2::bufread::MultiGzDecoder::new(input), out, max_bytes),
            Self::Snappy => unsnap(input, out, max_bytes),
            Self::Lz4 => read_up_to(FrameDecoder::new(input), out, max_bytes),
            Self::Zstd => ZSTD_CONTEXT.with_borrow_mut(|context| {
                context
                    .reset(ResetDirective::SessionOnly)
                    .map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))?;
                let fits = read_up_to(zstd::Decoder::with_context(input, context), out, max_bytes);
                if context.sizeof() > KEPT_ZSTD_BYTES {
                    *context = DCtx::create();
                }
                fits
            }),
        };
        match fits {
            Ok(true) => Ok(out),
            Ok(false) => Err(BatchError::TooLarge { max_bytes }),
            Err(source) => Err(BatchError::Codec {
                codec: self,
                source,
            }),
        }
    }

    pub(super) fn compress(self, input: &[u8], out: &mut Vec<u8>) -> Result<(), BatchError> {
        let mut write = || -> io::Result<()> {
            match self {
                Self::None => out.extend_from_slice(input),
                Self::Gzip => {
                    let mut encoder = flate2::write::GzEncoder::new(&mut *out, Default::default());
                    encoder.write_all(input)?;
                    encoder.finish()?;
                }
                Self::Snappy => out.extend(snap::raw::Encoder::new().compress_vec(input)?),
                Self::Lz4 => {
                    let format = FrameInfo::new().block_size(BlockSize::Max64KB);
                    let mut encoder = FrameEncoder::with_frame_info(format, &mut *out);
                    encoder.write_all(input)?;
                    encoder.finish()?;
                }
                Self::Zstd => out.extend(zstd::bulk::compress(input, 0)?),
            }
            Ok(())
        };
        write().map_err(|source| BatchError::Codec {
            codec: self,
            source,
        })
    }
}

/// Reads to the end, and says whether that came within `max_bytes`.
fn read_up_to(reader: impl Read, out: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
    Ok(reader
        .take((max_bytes as u64).saturating_add(1))
        .read_to_end(out)?
        <= max_bytes)
}

/// Unpacks either form of snappy, and says whether it came within `max_bytes`.
fn unsnap(input: &[u8], out: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
    if !input.starts_with(XERIAL_MAGIC) {
        return unsnap_block(input, out, max_bytes);
    }
    let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof);
    let mut rest = input.get(XERIAL_HEADER_BYTES..).ok_or_else(cut_short)?;
    while !rest.is_empty() {
        let (length, blocks) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let length = u32::from_be_bytes(*length) as usize;
        let (block, others) = blocks.split_at_checked(length).ok_or_else(cut_short)?;
        if !unsnap_block(block, out, max_bytes)? {
            return Ok(false);
        }
        rest = others;
    }
    Ok(true)
}

fn unsnap_block(block: &[u8], out: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
    let start = out.len();
    let end = start + snap::raw::decompress_len(block)?;
    if end > max_bytes {
        return Ok(false);
    }
    out.resize(end, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
    Ok(true)
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Compression {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|codec| codec.name() == name);
        known.ok_or_else(|| format!("{name:?} is not one of none, gzip, snappy, lz4 and zstd"))
    }
}
