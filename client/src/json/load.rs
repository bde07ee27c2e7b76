//! Sends an [`Input`] to a topic.

use super::{Encoder, Input, InputError, Place, RecordError};
use crate::{Error, Header, NewRecord, Producer};

/// Why a load stopped.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The input cannot be read on. Every record before that was sent.
    #[error(transparent)]
    Input(#[from] InputError),
    /// A record does not suit the topic. Every record before it was sent, and none after.
    #[error("{0}: {1}")]
    Record(Place, RecordError),
    /// The broker did not take this record, the first of `count`. Later ones may have been sent.
    #[error("{place}: {cause}")]
    Undelivered {
        /// Where the record starts.
        place: Place,
        /// How many records failed.
        count: u64,
        /// Why the first did.
        cause: Error,
    },
}

/// Queues records until the input ends, one is bad or the producer reports a failure. Call
/// [`finish`] afterwards, even after an error or after cancelling this.
///
/// `progress` is told now and then how many bytes have been read.
///
/// ```
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/example_broker.rs"));
/// # fn main() { with_broker(async |client| {
/// use lake_client::json::{self, Codec, Encoder, Input, Layout};
///
/// let mut input = Input::new(&br#"[{"id": "a"}, {"id": "b"}]"#[..], Layout::ArrayOrSequence);
/// let mut encoder = Encoder::new(Codec::default(), None, Some("id".into()));
/// let mut producer = lake_client::Producer::new(&client, "ids", Default::default()).await?;
/// let loaded = json::load(&mut input, &mut encoder, &mut producer, |_| {}).await;
/// json::finish(&mut producer).await.and(loaded)?;
/// assert_eq!(producer.delivered(), 2);
/// # Ok(()) }) }
/// ```
pub async fn load(
    input: &mut Input,
    encoder: &mut Encoder,
    producer: &mut Producer,
    mut progress: impl FnMut(u64),
) -> Result<(), LoadError> {
    let mut bytes_read = 0;
    while let Some((place, text)) = input.next().await? {
        let encoded = encoder
            .encode(text)
            .map_err(|error| LoadError::Record(place, error))?;
        let headers: Vec<_> = (encoded.headers.iter())
            .map(|(key, value)| Header {
                key,
                value: value.as_deref(),
            })
            .collect();
        let record = NewRecord {
            key: encoded.key.as_deref(),
            value: encoded.value.as_deref(),
            headers: &headers,
            tag: to_tag(place),
            ..NewRecord::default()
        };
        let undelivered = |cause| LoadError::Undelivered {
            place,
            count: 1,
            cause,
        };
        producer.send(record).await.map_err(undelivered)?;
        if producer.has_failures() {
            break;
        }
        if input.bytes_read() > bytes_read {
            bytes_read = input.bytes_read();
            progress(bytes_read);
        }
    }
    Ok(())
}

/// Waits for the records that [`load`] queued, and names the first that failed.
pub async fn finish(producer: &mut Producer) -> Result<(), LoadError> {
    producer
        .flush()
        .await
        .map_err(|undelivered| LoadError::Undelivered {
            place: Place {
                line: undelivered.tag >> 32,
                record: undelivered.tag & u64::from(u32::MAX),
            },
            count: undelivered.count,
            cause: undelivered.cause,
        })
}

/// Tags sort as places do.
fn to_tag(place: Place) -> u64 {
    let half = |number: u64| number.min(u32::MAX.into());
    half(place.line) << 32 | half(place.record)
}
