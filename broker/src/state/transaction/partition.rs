//! What one partition knows of transactions: which are open in it, and which were aborted.

use std::collections::BTreeMap;
use std::ops::Range;

use lake_wire::batch::Marker;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenTransactions {
    /// By producer id, from the first offset that it wrote to the end of its last batch.
    open: BTreeMap<i64, Range<i64>>,
    /// The end of the last batch that is committed, or that needed no transaction.
    committed_end: i64,
}

/// An aborted transaction's share of one partition. It is stored in the index, beside its marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Aborted {
    pub(crate) producer_id: i64,
    pub(crate) first_offset: i64,
    pub(crate) marker_offset: i64,
}

impl OpenTransactions {
    /// The first offset whose fate is undecided.
    pub(crate) fn first_open_offset(&self) -> Option<i64> {
        self.open.values().map(|offsets| offsets.start).min()
    }

    pub(crate) fn first_offset_of(&self, producer_id: i64) -> Option<i64> {
        self.open.get(&producer_id).map(|offsets| offsets.start)
    }

    pub(crate) fn committed_end(&self) -> i64 {
        self.committed_end
    }

    pub(super) fn producer_ids(&self) -> impl Iterator<Item = i64> {
        self.open.keys().copied()
    }

    /// Notes a stored batch, and the producer whose transaction it belongs to if there is one.
    pub(in crate::state) fn note_batch(&mut self, offsets: Range<i64>, producer_id: Option<i64>) {
        let end = offsets.end;
        match producer_id {
            Some(producer_id) => self.open.entry(producer_id).or_insert(offsets).end = end,
            None => self.committed_end = end,
        }
    }

    /// Gives what readers must skip, if the transaction wrote here and was aborted.
    pub(in crate::state) fn note_marker(
        &mut self,
        marker: Marker,
        marker_offset: i64,
    ) -> Option<Aborted> {
        let offsets = self.open.remove(&marker.producer_id)?;
        if marker.committed {
            self.committed_end = self.committed_end.max(offsets.end);
        }
        (!marker.committed).then_some(Aborted {
            producer_id: marker.producer_id,
            first_offset: offsets.start,
            marker_offset,
        })
    }
}

impl Aborted {
    /// Those of a list, in order of marker, that may hold some of `offsets`.
    pub(crate) fn overlapping(list: &[Self], offsets: Range<i64>) -> impl Iterator<Item = Self> {
        let ended_before = list.partition_point(|aborted| aborted.marker_offset < offsets.start);
        let later = list[ended_before..].iter().copied();
        later.filter(move |aborted| aborted.first_offset < offsets.end)
    }
}
