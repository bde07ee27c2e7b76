//! What a reader may and may not have seen, given what the producers were told.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub(crate) struct Transaction {
    pub producer: i64,
    /// Counts the producer's transactions. It is also the offset that this one commits.
    pub number: i64,
    /// The partition and id of each record that may have been sent. Ids rise in each producer.
    pub records: Vec<(i32, i64)>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Committed,
    /// No commit was ever asked for.
    Aborted,
    /// A commit was asked for, and not confirmed.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Anomaly {
    LostWrite,
    Duplicate,
    AbortedRead,
    Torn,
    /// A record that nobody sent.
    Invented,
}

pub(crate) fn anomalies(transactions: &[Transaction], ids: &[i64]) -> BTreeSet<Anomaly> {
    let mut unexplained: HashSet<_> = ids.iter().collect();
    let mut found =
        BTreeSet::from_iter((unexplained.len() < ids.len()).then_some(Anomaly::Duplicate));
    for Transaction {
        records, verdict, ..
    } in transactions
    {
        let seen = records
            .iter()
            .filter(|(_, id)| unexplained.remove(id))
            .count();
        let checks = [
            (
                Anomaly::LostWrite,
                *verdict == Verdict::Committed && seen < records.len(),
            ),
            (
                Anomaly::AbortedRead,
                *verdict == Verdict::Aborted && seen > 0,
            ),
            (Anomaly::Torn, 0 < seen && seen < records.len()),
        ];
        found.extend(
            checks
                .into_iter()
                .filter_map(|(anomaly, holds)| holds.then_some(anomaly)),
        );
    }
    found.extend((!unexplained.is_empty()).then_some(Anomaly::Invented));
    found
}

/// Whether each producer's records came in the order that it sent them to their partition.
pub(crate) fn is_in_order(transactions: &[Transaction], ids: &[i64]) -> bool {
    let mut sources = HashMap::new();
    for each in transactions {
        sources.extend(
            each.records
                .iter()
                .map(|(partition, id)| (*id, (each.producer, *partition))),
        );
    }
    let mut latest = HashMap::new();
    ids.iter()
        .all(|id| latest.insert(sources[id], id) < Some(id))
}

/// The number of each producer's last transaction that is among `ids`.
pub(crate) fn last_visible(transactions: &[Transaction], ids: &[i64]) -> BTreeMap<i64, i64> {
    let ids: HashSet<_> = ids.iter().collect();
    let visible = |each: &&Transaction| each.records.iter().any(|(_, id)| ids.contains(id));
    transactions
        .iter()
        .filter(visible)
        .map(|each| (each.producer, each.number))
        .collect()
}
