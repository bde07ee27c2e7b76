//! librdkafka's producer, consumer and admin client, pointed at a [`Cluster`].

use std::ops::Deref;
use std::sync::Mutex;
use std::time::Duration;

use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::records::{Received, lossy};
use super::{Cluster, PATIENCE, unique, wait_until};

/// librdkafka properties.
pub(crate) type Settings<'a> = &'a [(&'a str, &'a str)];

/// A record's delivery report: its partition and offset, or why it has none.
pub(crate) type Delivery = Result<(i32, i64), RDKafkaErrorCode>;

impl Cluster {
    /// A client configuration that leads here, and retries sooner than librdkafka's default.
    pub(crate) fn config(&self, settings: Settings) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.bootstrap())
            .set("reconnect.backoff.ms", "20")
            .set("reconnect.backoff.max.ms", "200");
        for &(name, value) in settings {
            config.set(name, value);
        }
        config
    }

    /// A producer.
    pub(crate) fn producer(&self, settings: Settings) -> Producer {
        let client = self
            .config(settings)
            .create_with_context(Reports::default());
        Producer(client.unwrap())
    }

    /// The configuration of a consumer that starts at the earliest offset and commits only when
    /// told to, in a group of its own unless `settings` name one.
    pub(crate) fn consumer_config(&self, settings: Settings) -> ClientConfig {
        let group = unique("group");
        let defaults = [
            ("group.id", group.as_str()),
            ("auto.offset.reset", "earliest"),
            ("check.crcs", "true"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "50"),
        ];
        self.config(&[&defaults, settings].concat())
    }

    /// A consumer that has subscribed to `topic`.
    pub(crate) fn consumer(&self, topic: &str, settings: Settings) -> BaseConsumer {
        let consumer: BaseConsumer = self.consumer_config(settings).create().unwrap();
        consumer.subscribe(&[topic]).unwrap();
        consumer
    }

    /// An admin client.
    pub(crate) fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config(&[]).create().unwrap()
    }
}

/// A producer that keeps its delivery reports.
pub(crate) struct Producer(BaseProducer<Reports>);

impl Producer {
    /// Sends these values without keys, and gives their reports in the same order.
    pub(crate) fn send_values(&self, topic: &str, values: &[impl AsRef<[u8]>]) -> Vec<Delivery> {
        self.send(
            values
                .iter()
                .map(|value| BaseRecord::to(topic).payload(value.as_ref())),
        )
    }

    /// Sends these records, and gives their reports in the same order.
    pub(crate) fn send<'a>(
        &self,
        records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>,
    ) -> Vec<Delivery> {
        for (index, record) in records.into_iter().enumerate() {
            let record = BaseRecord {
                topic: record.topic,
                partition: record.partition,
                payload: record.payload,
                key: record.key,
                timestamp: record.timestamp,
                headers: record.headers,
                delivery_opaque: index,
            };
            self.0.send(record).map_err(|(error, _)| error).unwrap();
        }
        self.0.flush(PATIENCE).unwrap();
        let mut reports = std::mem::take(&mut *self.0.context().0.lock().unwrap());
        reports.sort_by_key(|&(index, _)| index);
        reports.into_iter().map(|(_, report)| report).collect()
    }
}

/// For the calls that begin and end transactions.
impl Deref for Producer {
    type Target = BaseProducer<Reports>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The delivery reports so far, each with its record's place in the call that sent it.
#[derive(Default)]
pub(crate) struct Reports(Mutex<Vec<(usize, Delivery)>>);

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        let report = match result {
            Ok(message) => Ok((message.partition(), message.offset())),
            Err((error, _)) => Err(error.rdkafka_error_code().unwrap()),
        };
        self.0.lock().unwrap().push((index, report));
    }
}

/// The consumer's next record, if one comes within a moment. Lost connections are not errors.
pub(crate) fn poll<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Option<Received> {
    use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure};
    match consumer.poll(Duration::from_millis(10))? {
        Ok(message) => Some(received(&message)),
        Err(KafkaError::MessageConsumption(AllBrokersDown | BrokerTransportFailure)) => None,
        Err(error) => panic!("the consumer failed: {error}"),
    }
}

/// The consumer's next `count` records.
#[track_caller]
pub(crate) fn consume<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    count: usize,
) -> Vec<Received> {
    let mut records = Vec::new();
    wait_until("the records to arrive", || {
        let missing = count - records.len();
        records.extend(std::iter::from_fn(|| poll(consumer)).take(missing));
        records.len() == count
    });
    records
}

fn received(message: &BorrowedMessage) -> Received {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    Received {
        partition: message.partition(),
        offset: message.offset(),
        timestamp: message.timestamp().to_millis().unwrap_or(-1),
        key: message.key().map(lossy),
        value: message.payload().map(lossy),
        headers: headers
            .map(|header| (header.key.into(), header.value.map(lossy)))
            .collect(),
    }
}
