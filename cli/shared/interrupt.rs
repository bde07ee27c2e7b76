//! Ctrl-C and SIGTERM, for commands that have something to finish.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

/// The exit status by which shells know an interrupted command.
const INTERRUPTED: i32 = 130;

/// The first signal asks the command to wind up. A second ends the process at once, as does any
/// signal after this is dropped.
pub(crate) struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// Takes over the signals from now on.
    pub(crate) fn watch() -> io::Result<Self> {
        let mut signals = Signals::new()?;
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            signals.next().await;
            if sender.send(true).is_ok() {
                signals.next().await;
            }
            std::process::exit(INTERRUPTED);
        });
        Ok(Self(receiver))
    }

    /// The result of `work`, or `None` if a signal comes first or has come already.
    pub(crate) async fn or<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.0.wait_for(|interrupted| *interrupted) => None,
            result = work => Some(result),
        }
    }
}

/// Ctrl-C and SIGTERM, which no longer end the process once this is made.
pub(crate) struct Signals([Signal; 2]);

impl Signals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    /// Waits for either.
    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
