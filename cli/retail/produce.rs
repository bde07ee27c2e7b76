//! `lake retail produce`.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use lake_client::retail::{self, Generator, Pace};
use lake_client::{Producer, Report};

use super::StreamArgs;
use crate::shared::listing::{Page, counted};
use crate::shared::{
    connect::BrokerArgs, interrupt::Interrupt, landing::LandingArgs, progress, terminal::note, time,
};

/// Without a count or a rate, events come slowly enough to watch.
const LEISURELY: Duration = Duration::from_millis(300);
/// Up to this many events, or down to this interval, each gets a delivery report.
const REPORTED_COUNT: u64 = 100;
const REPORTED_INTERVAL: Duration = Duration::from_millis(50);
/// At full speed the bar is moved only this often.
const PROGRESS_EVERY_EVENTS: u64 = 1024;

/// Send made-up orders, clicks or delivery events
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake retail produce
  lake retail produce --count 1000000 --seed 7
  lake retail produce clickstream --rate 500
  lake retail produce order-events --count 10 --print")]
pub(crate) struct Args {
    #[command(flatten)]
    stream: StreamArgs,
    /// Stop after this many events [default: at Ctrl-C]
    #[arg(long, short = 'n')]
    count: Option<u64>,
    /// Events a second, or 0 for no limit [default: no limit with --count, else about 3]
    #[arg(long, value_parser = parse_interval)]
    rate: Option<Duration>,
    /// Make the same events each time, apart from their timestamps
    #[arg(long)]
    seed: Option<u64>,
    /// Print a delivery report for each event, however many [default: if few or slow]
    #[arg(long)]
    reports: bool,
    /// Print the events as JSON Lines instead of sending them; needs no broker
    #[arg(long, requires = "count")]
    print: bool,
    /// With --print: the time of the first event; the others follow at --rate
    #[arg(long, requires = "print", value_name = "TIME", value_parser = time::parse)]
    start: Option<i64>,
    #[command(flatten)]
    landing: LandingArgs,
}

impl Args {
    pub(crate) async fn run(self, broker: &BrokerArgs) -> anyhow::Result<()> {
        let mut generator = Generator::new(self.stream.stream(), self.seed);
        if self.print {
            return self.print(&mut generator);
        }
        let (client, topic) = (broker.connect().await?, self.stream.topic());
        let usual = if self.count.is_some() {
            Duration::ZERO
        } else {
            LEISURELY
        };
        let pace = Pace {
            count: self.count,
            interval: self.rate.unwrap_or(usual),
        };
        let is_few = pace.count.is_some_and(|count| count <= REPORTED_COUNT);
        let reports = self.reports || is_few || pace.interval >= REPORTED_INTERVAL;
        let reports = reports.then(|| Reports::new(topic, pace));
        let config = self.landing.producer_config();
        let mut producer = match reports.clone() {
            Some(reports) => {
                Producer::with_reports(&client, topic, config, move |it| reports.print(it)).await?
            }
            None => Producer::new(&client, topic, config).await?,
        };

        let bar = reports.is_none().then(|| progress::records(pace.count));
        let announce = |number: u64, key: &str| {
            reports.iter().for_each(|it| it.expect(number, key));
            if !pace.interval.is_zero() || number.is_multiple_of(PROGRESS_EVERY_EVENTS) {
                bar.iter().for_each(|bar| bar.set_position(number));
            }
        };
        let (mut interrupt, start) = (Interrupt::watch()?, Instant::now());
        let work = retail::produce(&mut producer, &mut generator, pace, announce);
        let produced = interrupt.or(work).await;
        let flushed = producer.flush().await;
        drop((bar, interrupt));

        let sent = counted(producer.delivered(), "event");
        flushed.map_err(|failed| {
            anyhow!(
                "event {}: {failed}\nSent {sent} to {topic}; {} failed.",
                failed.tag,
                failed.count
            )
        })?;
        note(format_args!(
            "sent {sent} to {topic} in {:.1} s",
            start.elapsed().as_secs_f64()
        ));
        ensure!(
            produced.transpose()?.is_some() || pace.count.is_none(),
            "interrupted"
        );
        self.landing.wait(&client, topic).await
    }

    fn print(&self, generator: &mut Generator) -> anyhow::Result<()> {
        let interval = TimeDelta::from_std(self.rate.unwrap_or(LEISURELY))?;
        let mut clock = self.start.and_then(DateTime::from_timestamp_millis);
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        for _ in 0..self.count.unwrap_or_default() {
            out.write_all(generator.next(clock.unwrap_or_else(Utc::now)).1)?;
            out.write_all(b"\n")?;
            clock = clock.and_then(|time| time.checked_add_signed(interval));
        }
        Ok(out.flush()?)
    }
}

/// Prints what became of each event.
struct Reports {
    topic: String,
    is_endless: bool,
    /// The key of each event in flight, by its number.
    keys: Mutex<HashMap<u64, String>>,
}

impl Reports {
    fn new(topic: &str, pace: Pace) -> Arc<Self> {
        Arc::new(Self {
            topic: topic.to_owned(),
            is_endless: pace.count.is_none(),
            keys: Mutex::default(),
        })
    }

    fn expect(&self, number: u64, key: &str) {
        self.keys().insert(number, key.to_owned());
    }

    fn print(&self, report: Report) {
        let (number, topic, partition) = (report.tag, &self.topic, report.partition);
        let key = self.keys().remove(&number).unwrap_or_default();
        let fate = match report.outcome {
            Ok(offset) => format!("delivered to {topic} [{partition}] at offset {offset}"),
            Err(error) => format!("failed: {error}"),
        };
        let line = format!("event {number} with key {key} {fate}");
        let is_closed = |error: io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        // A count is still sent in full after the reader has gone, as `head` does.
        if Page::default().line(line).print().is_err_and(is_closed) && self.is_endless {
            std::process::exit(0);
        }
    }

    fn keys(&self) -> MutexGuard<'_, HashMap<u64, String>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads a rate, and gives the time from one event to the next.
fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<f64>() {
        Ok(0.0) => Some(Duration::ZERO),
        Ok(rate) => Duration::try_from_secs_f64(rate.recip()).ok(),
        Err(_) => None,
    }
    .ok_or("give a number of events a second, such as 0.5 or 1000")
}
