//! Which format a topic's table has, and how an Iceberg table is partitioned.
//!
//! A folder that holds a table decides for itself, whatever the settings have become since. Only
//! `lake rebuild` changes it. Two formats that were begun in one folder at once stop the topic.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use lake_schema::Columns;
use tracing::warn;

use super::store::TableName;
use super::{LakeError, Shared, iceberg};
use crate::Config;
use crate::state::config_specs::TOPIC_CONFIGS;
use crate::state::{Configs, Refusal, Topic, TopicId};

/// How a topic's table is stored in the lake.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LakeFormat {
    /// Files that never change, read as `TOPIC/*/*.parquet`.
    #[default]
    Parquet,
    /// An Iceberg v2 table in the folder `TOPIC`. It needs the cargo feature `iceberg`.
    Iceberg,
}

/// The broker's settings for the lake.
#[derive(Clone, Copy)]
pub(crate) struct LakeSettings {
    pub(crate) format: LakeFormat,
    /// If unset, each format has its own.
    pub(crate) flush_interval: Option<Duration>,
    pub(crate) grace_period: Duration,
}

/// The format that a topic's table is written in.
pub(super) struct Choice {
    format: LakeFormat,
    /// Until the folder is seen to hold a table, another broker may begin one in the other format.
    is_found: bool,
}

/// The topic config `lake.partition.by`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Partitioning {
    None,
    By(Grain, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Grain {
    Identity,
    Day,
    Hour,
}

impl Default for LakeSettings {
    fn default() -> Self {
        Self {
            format: LakeFormat::default(),
            flush_interval: None,
            grace_period: Config::DEFAULT_LAKE_GRACE_PERIOD,
        }
    }
}

impl LakeSettings {
    pub(crate) fn check(&self) -> Result<(), crate::Error> {
        if self.grace_period < Duration::from_secs(1) {
            let reason = "it must be at least 1s";
            return Err(crate::Error::setting("--lake-grace-period", reason));
        }
        (self.format.check_built()).map_err(|reason| crate::Error::setting("--lake-format", reason))
    }

    pub(super) fn flush_interval(&self, format: LakeFormat) -> Duration {
        self.flush_interval.unwrap_or(match format {
            LakeFormat::Parquet => Config::DEFAULT_LAKE_FLUSH_INTERVAL,
            LakeFormat::Iceberg => Config::DEFAULT_ICEBERG_FLUSH_INTERVAL,
        })
    }

    /// The format that a new table of a topic with these configs gets.
    pub(super) fn wanted(&self, configs: &Configs) -> LakeFormat {
        configured(configs).unwrap_or(self.format)
    }
}

impl Shared {
    /// The format of a topic's table, as far as is known without asking the lake.
    pub(super) fn likely_format(&self, topic: &Topic) -> LakeFormat {
        let chosen = self.chosen_format(topic.id);
        chosen.unwrap_or_else(|| self.settings.wanted(topic.settings.configs()))
    }

    pub(super) fn chosen_format(&self, topic: TopicId) -> Option<LakeFormat> {
        self.formats.lock().get(&topic).map(|choice| choice.format)
    }

    /// The format to write a topic's table in. Once found, it stands until a job fails or misses
    /// a file.
    pub(super) async fn format(
        &self,
        topic: TopicId,
        name: &str,
        wanted: LakeFormat,
    ) -> Result<LakeFormat, LakeError> {
        if let Some(choice) = self.formats.lock().get(&topic).filter(|one| one.is_found) {
            return Ok(choice.format);
        }
        let found = self.find_format(name).await?;
        let mut formats = self.formats.lock();
        let choice = formats.entry(topic).or_insert(Choice {
            format: wanted,
            is_found: false,
        });
        if let Some(found) = found.filter(|_| !choice.is_found) {
            if found != wanted {
                warn!(
                    "the table of {name} stays {found} until `lake rebuild {name}` makes it {wanted}"
                );
            }
            (choice.format, choice.is_found) = (found, true);
        }
        Ok(choice.format)
    }

    /// The format of what the folders of this name hold, if anything.
    pub(super) async fn find_format(&self, name: &str) -> Result<Option<LakeFormat>, LakeError> {
        let (mut parquet, mut iceberg) = (false, false);
        for table in TableName::both(name) {
            parquet = parquet || self.store.holds_parquet(&table).await?;
            iceberg = iceberg || self.store.holds_iceberg(&table).await?;
        }
        match (parquet, iceberg) {
            (true, true) => Err(LakeError::Mismatch(format!(
                "{}/{name} holds both plain Parquet and an Iceberg table; `lake rebuild` sets them aside",
                self.store.location()
            ))),
            (true, false) => Ok(Some(LakeFormat::Parquet)),
            (false, _) => Ok(iceberg.then_some(LakeFormat::Iceberg)),
        }
    }
}

/// Refuses a format that this build lacks, and a partitioning that `columns` cannot serve.
pub(crate) fn check_configs(
    configs: &Configs,
    columns: Option<&Arc<Columns>>,
) -> Result<(), Refusal> {
    let format = configured(configs).unwrap_or_default();
    format.check_built().map_err(Refusal::InvalidConfig)?;
    match columns.filter(|_| configs.contains_key(Partitioning::CONFIG)) {
        Some(columns) => iceberg::check_partitioning(columns, &Partitioning::of(configs))
            .map_err(Refusal::InvalidConfig),
        None => Ok(()),
    }
}

fn configured(configs: &Configs) -> Option<LakeFormat> {
    configs.get("lake.format")?.trim().parse().ok()
}

impl LakeFormat {
    fn check_built(self) -> Result<(), String> {
        match self {
            Self::Parquet => Ok(()),
            Self::Iceberg => iceberg::check_built(),
        }
    }
}

impl FromStr for LakeFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "parquet" => Ok(Self::Parquet),
            "iceberg" => Ok(Self::Iceberg),
            _ => Err("the formats are parquet and iceberg".into()),
        }
    }
}

impl fmt::Display for LakeFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Parquet => "parquet",
            Self::Iceberg => "iceberg",
        })
    }
}

impl Partitioning {
    const CONFIG: &str = "lake.partition.by";

    pub(super) fn of(configs: &Configs) -> Self {
        TOPIC_CONFIGS.parsed(configs, Self::CONFIG)
    }
}

impl Default for Partitioning {
    fn default() -> Self {
        Self::of(&Configs::new())
    }
}

impl FromStr for Partitioning {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (grain, column) = match text.strip_suffix(')').and_then(|call| call.split_once('(')) {
            Some((function, column)) => match function.trim_end() {
                "identity" => (Grain::Identity, column.trim()),
                "day" => (Grain::Day, column.trim()),
                "hour" => (Grain::Hour, column.trim()),
                _ => return Err(()),
            },
            None if text == "none" => return Ok(Self::None),
            None if text.contains(['(', ')', ',']) => return Err(()),
            None => (Grain::Identity, text),
        };
        match column.is_empty() || column.contains("),") {
            true => Err(()),
            false => Ok(Self::By(grain, column.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iceberg_is_refused_only_by_a_build_without_it() {
        let configs = Configs::from([("lake.format".into(), "iceberg".into())]);
        let refusal = check_configs(&configs, None).err();
        let names_feature =
            refusal.map(|refusal| refusal.to_string().contains("feature `iceberg`"));
        assert_eq!(names_feature, (!cfg!(feature = "iceberg")).then_some(true));
    }

    #[test]
    fn partitioning_is_one_column_with_or_without_a_function() {
        let by = |grain, column: &str| Ok(Partitioning::By(grain, column.into()));
        assert_eq!("region".parse(), by(Grain::Identity, "region"));
        assert_eq!("identity(none)".parse(), by(Grain::Identity, "none"));
        assert_eq!("hour( seen at )".parse(), by(Grain::Hour, "seen at"));
        assert_eq!("none".parse(), Ok(Partitioning::None));
        assert_eq!(
            Ok(Partitioning::default()),
            by(Grain::Day, "_kafka.timestamp")
        );
        for bad in ["", "day()", "day(a", "month(a)", "a, b", "day(a), hour(b)"] {
            assert_eq!(bad.parse::<Partitioning>(), Err(()), "{bad}");
        }
    }
}
