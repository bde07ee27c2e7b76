use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

type Nullable = Option<Vec<u8>>;
/// Timestamp, key, value and headers.
type Owned = (i64, Nullable, Nullable, Vec<(Vec<u8>, Nullable)>);

fn build(records: &[Owned], compression: Compression) -> Vec<u8> {
    let mut builder = BatchBuilder::new();
    for (timestamp, key, value, headers) in records {
        let headers = headers.iter().map(|(key, value)| Header {
            key,
            value: value.as_deref(),
        });
        builder.push(*timestamp, key.as_deref(), value.as_deref(), headers);
    }
    builder.finish(compression, None).unwrap().into()
}

fn read(bytes: &[u8]) -> Result<Vec<Owned>, BatchError> {
    let own = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
    Batch::parse(bytes)?
        .records(&mut Vec::new(), 1 << 20)?
        .map(|record| {
            let record = record?;
            let headers = record
                .headers()
                .map(|header| (header.key.to_vec(), own(header.value)));
            Ok((
                record.timestamp,
                own(record.key),
                own(record.value),
                headers.collect(),
            ))
        })
        .collect()
}

fn records() -> impl Strategy<Value = Vec<Owned>> {
    let nullable = || option::of(vec(any::<u8>(), 0..200));
    let headers = vec((vec(0..2u8, 0..2), nullable()), 0..3);
    vec((any::<i64>(), nullable(), nullable(), headers), 1..8)
}

fn codec() -> impl Strategy<Value = Compression> {
    proptest::sample::select(&Compression::ALL[..])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn records_read_back_as_built(records in records(), codec in codec()) {
        let bytes = build(&records, codec);
        Batch::parse(&bytes).unwrap().verify_crc().unwrap();
        prop_assert_eq!(read(&bytes).unwrap(), records);
    }

    #[test]
    fn damage_is_caught_by_the_crc_and_panics_no_reader(
        records in records(), codec in codec(), at: prop::sample::Index, flip in 1..=255u8,
    ) {
        let mut bytes = build(&records, codec);
        let position = at.index(bytes.len());
        bytes[position] ^= flip;
        let _ = read(&bytes);
        // The base offset and the leader epoch lie outside the CRC.
        let unchecked = position < 8 || (12..16).contains(&position);
        prop_assert_eq!(Batch::parse(&bytes).and_then(Batch::verify_crc).is_ok(), unchecked);
    }

    #[test]
    fn thinned_batch_keeps_its_offsets(records in records(), codec in codec(), mask: u8) {
        let bytes = build(&records, codec);
        let batch = Batch::parse(&bytes).unwrap();
        let keeps = |index: i32| mask >> index & 1 == 1;
        let mut scratch = Vec::new();
        let all = batch.records(&mut scratch, 1 << 20).unwrap().map(Result::unwrap);
        let kept: Vec<_> = all.filter(|record| keeps(record.offset_delta)).collect();

        let thinned = batch.retain(&kept).unwrap();

        Batch::parse(&thinned).unwrap().verify_crc().unwrap();
        prop_assert_eq!(Batch::parse(&thinned).unwrap().end_offset(), batch.end_offset());
        let expected = (0..).zip(records).filter(|(index, _)| keeps(*index));
        prop_assert_eq!(read(&thinned).unwrap(), expected.map(|(_, r)| r).collect::<Vec<_>>());
    }
}

#[test]
fn decompression_stops_at_the_limit() {
    let records = [(0, None, Some(vec![0; 2 << 20]), vec![])];
    for codec in &Compression::ALL[1..] {
        let refused = read(&build(&records, *codec));
        assert!(
            matches!(refused, Err(BatchError::TooLarge { .. })),
            "{codec}"
        );
    }
}

#[test]
fn snappy_in_java_blocks_reads_like_raw_snappy() {
    let mut framed = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
    for part in [&b"first "[..], b"second"] {
        let block = snap::raw::Encoder::new().compress_vec(part).unwrap();
        framed.extend((block.len() as u32).to_be_bytes());
        framed.extend(block);
    }
    let mut out = Vec::new();
    assert_eq!(
        Compression::Snappy
            .decompress(&framed, &mut out, 100)
            .unwrap(),
        b"first second"
    );
    assert!(
        Compression::Snappy
            .decompress(&framed[..framed.len() - 1], &mut out, 100)
            .is_err()
    );
}

#[test]
fn log_append_time_replaces_every_timestamp() {
    let mut bytes = build(
        &[(5, None, None, vec![]), (9, None, None, vec![])],
        Compression::None,
    );
    set_timestamps(&mut bytes, TimestampType::LogAppendTime, 77);
    Batch::parse(&bytes).unwrap().verify_crc().unwrap();
    assert!(read(&bytes).unwrap().iter().all(|record| record.0 == 77));
}

#[test]
fn batch_cut_short_at_the_end_of_a_fetch_is_left_out() {
    let one = build(&[(5, None, None, vec![])], Compression::None);
    let fetched = [&one[..], &one, &one[..30]].concat();
    assert_eq!(batches(&fetched).map(Result::unwrap).count(), 2);
}

#[test]
fn marker_reads_back_unless_it_was_emptied_or_is_only_data_with_its_key() {
    let decode = |bytes: &[u8]| Marker::decode(Batch::parse(bytes).unwrap()).unwrap();
    for committed in [false, true] {
        let marker = Marker {
            producer_id: 7,
            producer_epoch: 3,
            committed,
        };
        let bytes = marker.encode(5);
        assert_eq!(decode(&bytes), Some(marker));
        let batch = Batch::parse(&bytes).unwrap();
        assert_eq!(decode(&batch.retain(&[]).unwrap()), None);

        let mut data = BatchBuilder::new();
        data.push(5, Some(&[0, 0, 0, committed.into()]), None, []);
        let data = data.finish(Compression::None, batch.producer()).unwrap();
        assert_eq!(decode(&data), None);
    }
}
