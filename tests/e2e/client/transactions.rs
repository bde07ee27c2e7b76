//! What a reader sees of librdkafka's transactions.

use lake_client::{Client, Isolation, Origin, Scan, Selection};
use rand::RngExt;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::reader::drain;
use super::{connect, seeded, texts};
use crate::support::{Cluster, PATIENCE, unique, wait_until};

fn transactional(cluster: &Cluster) -> BaseProducer {
    let config = cluster.config(&[("transactional.id", &unique("writer")), ("linger.ms", "0")]);
    let producer: BaseProducer = config.create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    producer
}

fn write(producer: &BaseProducer, topic: &str, value: &str) {
    let record = BaseRecord::<str, str>::to(topic).payload(value);
    producer.send(record).unwrap();
    producer.flush(PATIENCE).unwrap();
}

async fn scan(client: &Client, topic: &str, selection: Selection) -> Vec<String> {
    let records = drain(Scan::start(client, topic, selection).await.unwrap()).await;
    texts(&records).into_iter().map(Into::into).collect()
}

fn uncommitted() -> Selection {
    Selection {
        isolation: Isolation::ReadUncommitted,
        ..Selection::default()
    }
}

#[tokio::test]
async fn open_transaction_holds_back_all_that_follows_it() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let producer = transactional(&cluster);
    cluster.connect().append(&topic, 0, &["before"]);
    write(&producer, &topic, "open");
    cluster.connect().append(&topic, 0, &["after"]);

    assert_eq!(
        scan(&client, &topic, Selection::default()).await,
        ["before"]
    );
    let all = scan(&client, &topic, uncommitted()).await;
    assert_eq!(all, ["before", "open", "after"]);
}

/// Two writers interleave their transactions, and the log ends in aborted ones.
#[tokio::test]
async fn only_committed_records_are_read_from_any_offset() {
    let cluster = Cluster::start();
    let (client, topic) = (connect(&cluster).await, cluster.topic(1));
    let mut random = seeded(5);
    let mut writers = [(); 2].map(|()| (transactional(&cluster), Vec::new()));
    let (mut committed, mut markers) = (Vec::new(), 0);
    for number in 0..30 {
        let (producer, open) = &mut writers[if number < 28 {
            random.random_range(0..2)
        } else {
            number % 2
        }];
        write(producer, &topic, &format!("{number:02}"));
        open.push(format!("{number:02}"));
        match if number < 28 {
            random.random_range(0..5)
        } else {
            0
        } {
            0 => producer.abort_transaction(PATIENCE).unwrap(),
            1 => {
                producer.commit_transaction(PATIENCE).unwrap();
                committed.append(open);
            }
            _ => continue,
        }
        open.clear();
        markers += 1;
        producer.begin_transaction().unwrap();
    }
    committed.sort();
    // Kafka writes a marker after it has answered the writer.
    let end = 30 + markers;
    wait_until("the markers", || {
        cluster.connect().end_offset(&topic, 0) == end
    });

    let all = drain(Scan::start(&client, &topic, uncommitted()).await.unwrap()).await;
    assert_eq!(all.len(), 30);
    for (index, record) in all.iter().enumerate() {
        let selection = Selection {
            from: Origin::Last(end - record.offset),
            ..Selection::default()
        };
        let mut expected = texts(&all[index..]);
        expected.retain(|value| committed.iter().any(|it| it == value));
        assert_eq!(scan(&client, &topic, selection).await, expected);
    }

    let group = unique("group");
    let in_group = Selection {
        from: Origin::Group(group.clone()),
        ..Selection::default()
    };
    assert_eq!(scan(&client, &topic, in_group).await, committed);
    assert_eq!(client.group(&group).await.unwrap().lag(), 0);
}
