//! Keeps this broker on the roster of a shared journal.

use std::time::Duration;

use tokio::time::sleep;
use tracing::{info, warn};

use crate::Error;
use crate::journal::Journal;
use crate::server::Endpoint;
use crate::state::{Card, Entry, Refusal};

/// With the four beats that a broker may miss, its death is known within six seconds.
const BEAT_INTERVAL: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub(crate) struct Membership {
    journal: Journal,
    card: Card,
}

impl Membership {
    pub(crate) async fn join(
        journal: Journal,
        address: Endpoint,
        data_lake: String,
    ) -> Result<Self, Error> {
        let Endpoint { host, port } = address;
        let card = Card {
            instance: journal.instance(),
            host,
            port,
            data_lake,
        };
        let membership = Self { journal, card };
        let dead = membership.outwait_other_lakes().await?;
        membership.beat().await?;
        // One that started at the same moment may have joined first.
        if let Err(refusal) = membership.check_lake(&dead) {
            membership.leave().await;
            return Err(refusal);
        }
        Ok(membership)
    }

    /// Beats for as long as the broker runs. After a pause that got it dropped, a beat rejoins.
    pub(crate) async fn keep(self) {
        let (mut epoch, mut since) = (0, None);
        loop {
            if let Some(seat) = self.journal.seat().filter(|seat| seat.epoch != epoch) {
                if since
                    .replace(seat.since)
                    .is_some_and(|since| since != seat.since)
                {
                    warn!(
                        "this broker was dropped from the cluster and has rejoined: it stalled, or \
                         another advertises the same address"
                    );
                }
                epoch = seat.epoch;
                let ids = Vec::from_iter(self.journal.state().roster().ids());
                info!("this is broker {}, of {ids:?}", seat.id);
            }
            sleep(BEAT_INTERVAL).await;
            // The journal reports its own failure.
            let _ = self.beat().await;
        }
    }

    /// Spares the others their wait. If it fails, they find out as they would of a crash.
    pub(crate) async fn leave(self) {
        let _ = self.journal.commit(Entry::Leave(self.card.instance)).await;
    }

    async fn beat(&self) -> Result<(), Refusal> {
        self.journal.beat(self.card.clone()).await
    }

    /// The brokers on the roster that write another lake, once they have proved to be dead.
    async fn outwait_other_lakes(&self) -> Result<Vec<(Card, u64)>, Error> {
        let others = self.with_other_lakes();
        if !others.is_empty() {
            sleep(BEAT_INTERVAL * 2).await;
            self.journal.catch_up().await?;
        }
        self.check_lake(&others).map(|()| others)
    }

    /// Brokers with different lakes would each get part of every table.
    fn check_lake(&self, dead: &[(Card, u64)]) -> Result<(), Error> {
        match self
            .with_other_lakes()
            .into_iter()
            .find(|other| !dead.contains(other))
        {
            None => Ok(()),
            Some((
                Card {
                    host,
                    port,
                    data_lake,
                    ..
                },
                _,
            )) => Err(Error::setting(
                "--data-lake",
                format!(
                    "the broker at {host}:{port} shares this storage engine and writes to \
                     {data_lake}, so this one must too, and not to {}",
                    self.card.data_lake
                ),
            )),
        }
    }

    /// Each with its count of beats.
    fn with_other_lakes(&self) -> Vec<(Card, u64)> {
        let state = self.journal.state();
        let members = state
            .roster()
            .members()
            .iter()
            .map(|other| (other.card.clone(), other.beats));
        let differs =
            |card: &Card| card.data_lake != self.card.data_lake && !card.has_address_of(&self.card);
        members.filter(|(card, _)| differs(card)).collect()
    }
}
