//! Writes a topic's events to JSON Lines files, at least once each.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::path::Path;

use super::files::{BatchFiles, Written};
use super::{RetailError, in_file};
use crate::json::Codec;
use crate::{Client, Consumer, ConsumerConfig, Event, Offsets, Record};

/// A group member that commits events only once their file is on disk.
///
/// A crash between a file and its commit repeats that file's events in the next one. Call
/// [`poll`](Self::poll) and [`write`](Self::write) in turn, and end with [`close`](Self::close).
#[derive(Debug)]
pub struct JsonConsumer {
    consumer: Consumer,
    files: BatchFiles,
    events_per_file: usize,
    waiting: VecDeque<Record>,
    /// Whether even a short file must be written now.
    draining: bool,
}

impl JsonConsumer {
    /// A member of `group` that writes to `folder`.
    pub fn new(
        client: &Client,
        topic: &str,
        group: &str,
        folder: &Path,
        events_per_file: NonZeroUsize,
    ) -> Result<Self, RetailError> {
        let config = ConsumerConfig {
            auto_commit: None,
            ..ConsumerConfig::default()
        };
        Ok(Self {
            consumer: Consumer::new(client, group, &[topic], config),
            files: BatchFiles::open(folder, topic).map_err(in_file(folder))?,
            events_per_file: events_per_file.get(),
            waiting: VecDeque::new(),
            draining: false,
        })
    }

    /// Takes in the next event of the group. Cancelling loses nothing.
    pub async fn poll(&mut self) -> crate::Result<Event> {
        let event = self.consumer.poll().await?;
        self.draining = matches!(event, Event::Revoking(_));
        if let Event::Records(records) = &event {
            self.waiting.extend(records.iter().cloned());
        }
        Ok(event)
    }

    /// Whether everything up to `ends` has been polled.
    pub fn has_reached(&self, ends: &Offsets) -> bool {
        self.consumer.has_reached(ends)
    }

    /// Makes [`write`](Self::write) take what waits, however little, until the next poll.
    pub fn drain(&mut self) {
        self.draining = true;
    }

    /// Writes and commits one file, if one is due. Do not cancel this.
    pub async fn write(&mut self) -> Result<Option<Written>, RetailError> {
        let (mut lines, mut events, mut offsets) = (Vec::new(), 0, Offsets::new());
        let is_event = |record: &&Record| record.value.is_some(); // A tombstone is none.
        let is_full = self
            .waiting
            .iter()
            .filter(is_event)
            .nth(self.events_per_file - 1)
            .is_some();
        if !is_full && !self.draining {
            return Ok(None);
        }
        while events < self.events_per_file
            && let Some(record) = self.waiting.pop_front()
        {
            if let Some(value) = &record.value {
                Codec::default().write_value(Some(value), &mut lines);
                lines.push(b'\n');
                events += 1;
            }
            offsets.insert(record.source, record.offset + 1);
        }
        if self.waiting.is_empty() {
            offsets = self.consumer.positions(); // Past transaction markers too.
        }
        let written = match events {
            0 => None,
            _ => Some(self.store(lines, events).await?),
        };
        match self.consumer.commit_offsets(&offsets).await {
            Err(error) if error.is_rebalance() || error.is_retriable() => {
                tracing::warn!("a commit failed, so some events may be written twice: {error}");
            }
            committed => committed?,
        }
        Ok(written)
    }

    /// Leaves the group. What has not been written is left for the next member.
    pub async fn close(self) -> crate::Result<()> {
        self.consumer.close().await
    }

    async fn store(&mut self, lines: Vec<u8>, events: usize) -> Result<Written, RetailError> {
        let mut files = self.files.clone();
        let task = tokio::task::spawn_blocking(move || (files.write(&lines, events), files));
        let (written, files) = task.await.map_err(in_file(&self.files.folder))?;
        self.files = files;
        written.map_err(in_file(&self.files.folder))
    }
}
