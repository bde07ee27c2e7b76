//! Running totals of a topic, kept by a group of their own.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::json::text;
use crate::{Client, Consumer, ConsumerConfig, Event, Offsets, Position, Result, TopicPartition};

/// The fields that the three kinds of event are counted by.
const KIND_FIELDS: [&str; 3] = ["category", "event_type", "status"];
const AMOUNT_FIELD: &str = "total_amount";
/// Further kinds, and longer names, count as [`OTHER`].
const MAX_KINDS: usize = 50;
const MAX_KIND_BYTES: usize = 100;
const OTHER: &str = "other";

/// A group member that counts its partitions. Totals live in memory, so it counts each partition
/// that it is given from the start, and its commits only show how far it has come.
#[derive(Debug)]
pub struct StatsConsumer {
    consumer: Consumer,
    totals: Totals,
    /// Partitions that were assigned, but are not yet being read from their start.
    to_rewind: Option<Vec<TopicPartition>>,
}

/// Counts and revenue.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Totals {
    /// Over all events.
    pub all: Subtotal,
    /// By `category`, `event_type` or `status`.
    pub by_kind: BTreeMap<String, Subtotal>,
}

/// The totals of some events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Subtotal {
    /// How many there are.
    pub events: u64,
    /// The sum of `total_amount`, if any has one.
    pub revenue: Option<f64>,
}

impl StatsConsumer {
    /// A member of `group`.
    pub fn new(client: &Client, topic: &str, group: &str) -> Self {
        Self {
            consumer: Consumer::new(client, group, &[topic], ConsumerConfig::default()),
            totals: Totals::default(),
            to_rewind: None,
        }
    }

    /// Takes in the next event of the group. Cancelling loses nothing.
    pub async fn poll(&mut self) -> Result<Event> {
        if let Some(partitions) = &self.to_rewind {
            self.consumer.seek(partitions, Position::Start).await?;
            self.to_rewind = None;
            return Ok(Event::Records(Vec::new()));
        }
        let event = self.consumer.poll().await?;
        match &event {
            Event::Assigned(partitions) => {
                self.totals = Totals::default();
                self.to_rewind = Some(partitions.clone());
            }
            Event::Records(records) => {
                let values = records.iter().filter_map(|record| record.value.as_deref());
                values.for_each(|value| self.totals.add(value));
            }
            Event::Revoking(_) => {}
        }
        Ok(event)
    }

    /// The totals so far.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Whether everything up to `ends` has been counted.
    pub fn has_reached(&self, ends: &Offsets) -> bool {
        self.to_rewind.is_none() && self.consumer.has_reached(ends)
    }

    /// Leaves the group.
    pub async fn close(self) -> Result<()> {
        self.consumer.close().await
    }
}

impl Totals {
    fn add(&mut self, value: &[u8]) {
        let (mut kind, mut amount) = (None, None);
        let json = str::from_utf8(value).unwrap_or_default().trim_ascii_start();
        text::members(json, |name, value| match &*name {
            AMOUNT_FIELD => amount = value.parse().ok(),
            name if KIND_FIELDS.contains(&name) => kind = text::string(value),
            _ => {}
        });
        let has_room = |kind: &&str| {
            self.by_kind.contains_key(*kind)
                || self.by_kind.len() < MAX_KINDS && kind.len() <= MAX_KIND_BYTES
        };
        let kind = kind.as_deref().filter(has_room).unwrap_or(OTHER);
        for subtotal in [
            &mut self.all,
            self.by_kind.entry(kind.to_owned()).or_default(),
        ] {
            subtotal.events += 1;
            if let Some::<f64>(amount) = amount {
                *subtotal.revenue.get_or_insert(0.0) += amount;
            }
        }
    }
}
