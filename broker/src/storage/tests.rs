//! The suite that every engine passes.

use super::*;

async fn conforms(storage: &dyn Storage) {
    let segment = FileName::segment(7);
    storage.truncate(7, 0).await.unwrap();
    assert_eq!(storage.list().await.unwrap(), [(segment, 0)]);

    storage.append(7, 0, "one ".into()).await.unwrap();
    storage.append(7, 4, "torn".into()).await.unwrap();
    storage.truncate(7, 4).await.unwrap();
    storage.append(7, 4, "two".into()).await.unwrap();
    assert_eq!(
        storage.read(segment, vec![4..7, 0..3]).await.unwrap(),
        ["two", "one"]
    );
    let past_the_end = storage.read_range(segment, 4..8).await.unwrap_err();
    assert_eq!(past_the_end.kind(), io::ErrorKind::UnexpectedEof);

    let blob = FileName::Index(LogFile::Pack(1));
    storage.put(blob, "first".into()).await.unwrap();
    storage.put(blob, "new".into()).await.unwrap();
    assert_eq!(storage.list().await.unwrap(), [(segment, 7), (blob, 3)]);

    storage.delete(blob).await.unwrap();
    storage.delete(blob).await.unwrap();
    let missing = storage.read_range(blob, 0..1).await.unwrap_err();
    assert_eq!(missing.kind(), io::ErrorKind::NotFound);
    assert!(
        missing.to_string().contains("pack-000000000001.index"),
        "{missing}"
    );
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
