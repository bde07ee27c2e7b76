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
        membership.check_lake().await?;
        membership.beat().await?;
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
        self.journal
            .commit(Entry::Beat(self.card.clone()))
            .await
            .map(drop)
    }

    /// Refuses to join live brokers that write another lake, as each would get part of every table.
    async fn check_lake(&self) -> Result<(), Error> {
        let others = || {
            let state = self.journal.state();
            let members = state.roster().members().iter();
            let differ = members.filter(|other| {
                other.card.data_lake != self.card.data_lake
                    && !other.card.has_address_of(&self.card)
            });
            Vec::from_iter(differ.map(|other| (other.card.clone(), other.beats)))
        };
        let before = others();
        if before.is_empty() {
            return Ok(());
        }
        sleep(BEAT_INTERVAL * 2).await;
        self.journal.catch_up().await?;
        match others().into_iter().find(|other| !before.contains(other)) {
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
}
