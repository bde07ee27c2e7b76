//! Kafka's framing: a 32-bit length, then a header and a message.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

/// The size of the length that opens each frame.
pub const LENGTH_BYTES: usize = 4;

/// Why bytes are not a frame, or a message does not fit its version.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The announced length is negative or past the limit.
    #[error("a frame of {length} bytes is outside the limit of {max_bytes}")]
    Length {
        /// The length that the peer announced.
        length: i64,
        /// The most that this side takes.
        max_bytes: usize,
    },
    /// The message could not be read or written at this version.
    #[error("malformed message: {0:#}")]
    Message(#[from] anyhow::Error),
}

/// The length of the frame that `buffer` starts with, once its first four bytes have arrived.
pub fn announced_length(buffer: &[u8], max_bytes: usize) -> Result<Option<usize>, FrameError> {
    let Some(prefix) = buffer.first_chunk() else {
        return Ok(None);
    };
    let length = i32::from_be_bytes(*prefix);
    match usize::try_from(length) {
        Ok(length) if length <= max_bytes => Ok(Some(length)),
        _ => Err(FrameError::Length {
            length: length.into(),
            max_bytes,
        }),
    }
}

/// Takes one frame, without its length, off the front of `buffer` if all of it has arrived.
pub fn split(buffer: &mut BytesMut, max_bytes: usize) -> Result<Option<Bytes>, FrameError> {
    match announced_length(buffer, max_bytes)? {
        Some(length) if buffer.len() >= LENGTH_BYTES + length => {
            buffer.advance(LENGTH_BYTES);
            Ok(Some(buffer.split_to(length).freeze()))
        }
        _ => Ok(None),
    }
}

/// Appends a framed request to `out`, or nothing if it fails.
pub fn put_request<R: Request>(
    out: &mut BytesMut,
    correlation_id: i32,
    client_id: StrBytes,
    request: &R,
    version: i16,
) -> Result<(), FrameError> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(client_id));
    put(out, &header, request, version)
}

/// Appends a framed response to `out`, or nothing if it fails.
pub fn put_response<R: Encodable + HeaderVersion>(
    out: &mut BytesMut,
    correlation_id: i32,
    response: &R,
    version: i16,
) -> Result<(), FrameError> {
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    put(out, &header, response, version)
}

/// Reads a response frame: its correlation id and its message.
pub fn read_response<R: Decodable + HeaderVersion>(
    mut frame: Bytes,
    version: i16,
) -> Result<(i32, R), FrameError> {
    let header = ResponseHeader::decode(&mut frame, R::header_version(version))?;
    Ok((header.correlation_id, R::decode(&mut frame, version)?))
}

fn put<M: Encodable + HeaderVersion>(
    out: &mut BytesMut,
    header: &impl Encodable,
    message: &M,
    version: i16,
) -> Result<(), FrameError> {
    let header_version = M::header_version(version);
    // Sizing finds every field that the version cannot carry, before a byte is written.
    let size = header.compute_size(header_version)? + message.compute_size(version)?;
    let length = i32::try_from(size).map_err(|_| FrameError::Length {
        length: size as i64,
        max_bytes: i32::MAX as usize,
    })?;
    let start = out.len();
    out.reserve(LENGTH_BYTES + size);
    out.put_i32(length);
    header
        .encode(out, header_version)
        .and_then(|()| message.encode(out, version))
        .inspect_err(|_| out.truncate(start))
        .map_err(FrameError::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frame_is_split_only_when_whole() {
        let mut buffer = BytesMut::from(&[0, 0, 0, 2, 7][..]);
        assert!(split(&mut buffer, 10).unwrap().is_none());
        buffer.extend([8, 0]);
        assert_eq!(split(&mut buffer, 10).unwrap().unwrap(), [7, 8][..]);
        assert_eq!(buffer, [0][..]);
    }

    #[test]
    fn negative_and_oversized_lengths_are_refused_before_the_body_arrives() {
        assert!(announced_length(&[0xff; 4], 10).is_err());
        assert!(announced_length(&[0, 0, 0, 11], 10).is_err());
    }
}
