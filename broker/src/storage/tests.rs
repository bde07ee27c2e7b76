//! The suite that every engine passes.

use super::*;

fn spot(number: u64, position: u64) -> Spot {
    Spot {
        segment: 7,
        number,
        position,
    }
}

async fn append(storage: &dyn Storage, at: Spot, payload: impl Into<Bytes>) -> Appended {
    let payload = storage.stage(at.segment, payload.into()).await.unwrap();
    storage.append(at, "head".into(), &payload).await.unwrap()
}

async fn names(storage: &dyn Storage) -> Vec<FileName> {
    Vec::from_iter(
        storage
            .list()
            .await
            .unwrap()
            .into_iter()
            .map(|(name, _)| name),
    )
}

async fn conforms(storage: &dyn Storage) {
    let segment = FileName::segment(7);
    let large = Bytes::from_iter((0..5_000_000_u32).map(|at| (at % 251) as u8));
    storage.truncate(7, 0).await.unwrap();
    assert_eq!(append(storage, spot(0, 0), "one").await, Appended::Done);
    if storage.sharing().is_some() {
        assert_eq!(append(storage, spot(0, 0), "late").await, Appended::Taken);
        assert_eq!(storage.follow(spot(0, 0)).await.unwrap().unwrap(), ["head"]);
    } else {
        append(storage, spot(1, 7), "torn").await;
        storage.truncate(7, 7).await.unwrap();
    }
    append(storage, spot(1, 7), "two").await;
    append(storage, spot(2, 14), large.clone()).await;
    assert!(
        storage
            .follow(spot(3, 5_000_018))
            .await
            .unwrap()
            .unwrap()
            .is_empty()
    );

    for replay_floor in [7, 8] {
        storage.tidy(replay_floor).await.unwrap();
        let read = storage
            .read(segment, vec![11..14, 4..7, 19..5_000_018])
            .await
            .unwrap();
        assert!(read == ["two".into(), "one".into(), large.slice(1..)]);
        assert_eq!(names(storage).await, [segment]);
    }
    let past_the_end = storage
        .read_range(segment, 18..6_000_000)
        .await
        .unwrap_err();
    assert_eq!(past_the_end.kind(), io::ErrorKind::UnexpectedEof);

    let [blob, gone] = [1, 2].map(|number| FileName::Index(LogFile::Pack(number)));
    for name in [blob, blob, gone] {
        storage.put(name, large.clone()).await.unwrap();
    }
    assert!(storage.read_range(blob, 9..3_000_000).await.unwrap() == large[9..3_000_000]);
    for name in [gone, gone, segment] {
        storage.delete(name).await.unwrap();
    }
    assert_eq!(storage.list().await.unwrap(), [(blob, 5_000_000)]);
    let missing = storage.read_range(gone, 0..1).await.unwrap_err();
    assert_eq!(missing.kind(), io::ErrorKind::NotFound);
    assert!(
        missing.to_string().contains("pack-000000000002.index"),
        "{missing}"
    );
}

#[tokio::test]
async fn shared_engine_conforms() {
    conforms(&*Unreliable::new(0).open().await).await;
}

#[tokio::test]
#[ignore = "needs STORAGE_ENGINE to name an empty S3 prefix or PostgreSQL database"]
async fn outside_engine_conforms() {
    let mut config =
        crate::Config::default().storage_engine(std::env::var("STORAGE_ENGINE").unwrap());
    config.segment_store = std::env::var_os("SEGMENT_STORE");
    conforms(&*Engine::of(&config).unwrap().open().await.unwrap()).await;
}

#[tokio::test]
async fn memory_engine_conforms() {
    conforms(&MemoryStorage::default()).await;
}

#[tokio::test]
async fn file_engine_conforms() {
    let folder = tempfile::tempdir().unwrap();
    conforms(
        &FileStorage::open(&folder.path().join("new/data"))
            .await
            .unwrap(),
    )
    .await;
}

#[tokio::test]
async fn folder_serves_one_broker_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let first = FileStorage::open(folder.path()).await.unwrap();
    let refused = FileStorage::open(folder.path()).await.err().unwrap();
    assert!(refused.to_string().contains("another broker"), "{refused}");
    drop(first);
    FileStorage::open(folder.path()).await.unwrap();
}

/// Reads switch the engine from writing past the system's cache to writing through it.
#[tokio::test]
async fn file_holds_each_commit_whichever_way_it_was_written() {
    use rand::{RngExt, SeedableRng};
    for seed in 0..10 {
        let (folder, mut model) = (tempfile::tempdir().unwrap(), Vec::new());
        let mut random = rand::rngs::StdRng::seed_from_u64(seed);
        for _ in 0..3 {
            let storage = FileStorage::open(folder.path()).await.unwrap();
            storage.truncate(7, model.len() as u64).await.unwrap();
            for step in 0..12 {
                let bits = random.random_range(1..17);
                let size_bytes = random.random_range(0..1 << bits);
                let payload = Vec::from_iter((0..size_bytes).map(|_| random.random::<u8>()));
                append(&storage, spot(0, model.len() as u64), payload.clone()).await;
                model.extend([b"head", &payload[..]].concat());
                if step >= 8 {
                    let whole = std::iter::once(0..model.len() as u64).collect();
                    let read = storage.read(FileName::segment(7), whole).await.unwrap();
                    assert!(read[0] == model, "seed {seed}");
                }
            }
        }
        let stored = std::fs::read(folder.path().join(FileName::segment(7).to_string())).unwrap();
        let (commits, padding) = stored.split_at(model.len());
        assert!(
            commits == model && padding.iter().all(|byte| *byte == 0),
            "seed {seed}"
        );
    }
}
