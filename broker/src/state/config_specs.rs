//! The configs that topics and groups take: Kafka's names, defaults and bounds, and lake's own.

use std::str::FromStr;

use crate::lake::Partitioning;
use crate::state::{Configs, Refusal};

/// The configs of one kind of resource.
pub(crate) struct ConfigTable {
    resource: &'static str,
    pub(crate) specs: &'static [ConfigSpec],
}

pub(crate) struct ConfigSpec {
    pub(crate) name: &'static str,
    pub(crate) default: &'static str,
    pub(crate) kind: ConfigKind,
    /// The broker config that Kafka takes the default from, where it has one.
    pub(crate) broker_name: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(crate) enum ConfigKind {
    Boolean,
    BooleanOrAuto,
    Int { min: i32, max: i32 },
    Long { min: i64 },
    Ratio,
    OneOf(&'static [&'static str]),
    ListOf(&'static [&'static str]),
    List,
    Partitioning,
}

use ConfigKind::{Boolean, BooleanOrAuto, Int, List, ListOf, Long, OneOf, Ratio};

const NEVER: &str = "9223372036854775807";

const fn int(min: i32) -> ConfigKind {
    Int { min, max: i32::MAX }
}

const fn spec(
    name: &'static str,
    default: &'static str,
    kind: ConfigKind,
    broker_name: &'static str,
) -> ConfigSpec {
    let broker_name = if broker_name.is_empty() {
        None
    } else {
        Some(broker_name)
    };
    ConfigSpec {
        name,
        default,
        kind,
        broker_name,
    }
}

/// `TopicSettings` holds those that the broker acts on. The others tune Kafka's files and
/// replication; they are kept so that tools and applications that set them work unchanged.
#[rustfmt::skip]
pub(crate) const TOPIC_CONFIGS: ConfigTable = ConfigTable {
    resource: "topic",
    specs: &[
        spec("cleanup.policy", "delete", ListOf(&["compact", "delete"]), "log.cleanup.policy"),
        spec("compression.gzip.level", "-1", Int { min: -1, max: 9 }, "compression.gzip.level"),
        spec("compression.lz4.level", "9", Int { min: 1, max: 17 }, "compression.lz4.level"),
        spec("compression.type", "producer", OneOf(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]), "compression.type"),
        spec("compression.zstd.level", "3", Int { min: -131_072, max: 22 }, "compression.zstd.level"),
        spec("delete.retention.ms", "86400000", Long { min: 0 }, "log.cleaner.delete.retention.ms"),
        spec("file.delete.delay.ms", "60000", Long { min: 0 }, "log.segment.delete.delay.ms"),
        spec("flush.messages", NEVER, Long { min: 1 }, "log.flush.interval.messages"),
        spec("flush.ms", NEVER, Long { min: 0 }, ""),
        spec("follower.replication.throttled.replicas", "", List, ""),
        spec("index.interval.bytes", "4096", int(0), "log.index.interval.bytes"),
        spec("lake.enabled", "auto", BooleanOrAuto, ""),
        spec("lake.format", "auto", OneOf(&["auto", "parquet", "iceberg"]), ""),
        spec("lake.partition.by", "day(_kafka.timestamp)", ConfigKind::Partitioning, ""),
        spec("leader.replication.throttled.replicas", "", List, ""),
        spec("local.retention.bytes", "-2", Long { min: -2 }, "log.local.retention.bytes"),
        spec("local.retention.ms", "-2", Long { min: -2 }, "log.local.retention.ms"),
        spec("max.compaction.lag.ms", NEVER, Long { min: 1 }, "log.cleaner.max.compaction.lag.ms"),
        spec("max.message.bytes", "1048588", int(0), "message.max.bytes"),
        spec("message.timestamp.after.max.ms", "3600000", Long { min: 0 }, "log.message.timestamp.after.max.ms"),
        spec("message.timestamp.before.max.ms", NEVER, Long { min: 0 }, "log.message.timestamp.before.max.ms"),
        spec("message.timestamp.type", "CreateTime", OneOf(&["CreateTime", "LogAppendTime"]), "log.message.timestamp.type"),
        spec("min.cleanable.dirty.ratio", "0.5", Ratio, "log.cleaner.min.cleanable.ratio"),
        spec("min.compaction.lag.ms", "0", Long { min: 0 }, "log.cleaner.min.compaction.lag.ms"),
        spec("min.insync.replicas", "1", int(1), "min.insync.replicas"),
        spec("preallocate", "false", Boolean, "log.preallocate"),
        spec("remote.log.copy.disable", "false", Boolean, ""),
        spec("remote.log.delete.on.disable", "false", Boolean, ""),
        spec("remote.storage.enable", "false", Boolean, ""),
        spec("retention.bytes", "-1", Long { min: i64::MIN }, "log.retention.bytes"),
        spec("retention.ms", "604800000", Long { min: -1 }, ""),
        spec("schema.framing", "auto", OneOf(&["auto", "bare", "confluent"]), ""),
        spec("schema.on.invalid", "refuse", OneOf(&["refuse", "quarantine"]), ""),
        spec("segment.bytes", "1073741824", int(1 << 20), "log.segment.bytes"),
        spec("segment.index.bytes", "10485760", int(4), "log.index.size.max.bytes"),
        spec("segment.jitter.ms", "0", Long { min: 0 }, ""),
        spec("segment.ms", "604800000", Long { min: 1 }, ""),
        spec("unclean.leader.election.enable", "false", Boolean, "unclean.leader.election.enable"),
    ],
};

#[rustfmt::skip]
pub(crate) const GROUP_CONFIGS: ConfigTable = ConfigTable {
    resource: "group",
    specs: &[
        spec("consumer.heartbeat.interval.ms", "5000", Int { min: 100, max: 15_000 }, "group.consumer.heartbeat.interval.ms"),
        spec("consumer.session.timeout.ms", "45000", Int { min: 1_000, max: 1_800_000 }, "group.consumer.session.timeout.ms"),
    ],
};

impl ConfigTable {
    pub(crate) fn spec(&self, name: &str) -> Result<&'static ConfigSpec, Refusal> {
        let unknown =
            || Refusal::InvalidConfig(format!("Unknown {} config name: {name}", self.resource));
        self.specs
            .iter()
            .find(|spec| spec.name == name)
            .ok_or_else(unknown)
    }

    /// Checks each config, and those that bound one another.
    pub(crate) fn check(&self, configs: &Configs) -> Result<(), Refusal> {
        for (name, value) in configs {
            self.spec(name)?
                .kind
                .check(value.trim())
                .map_err(|expected| {
                    Refusal::InvalidConfig(format!(
                        "Invalid value {value} for configuration {name}: it must be {expected}"
                    ))
                })?;
        }
        let ordered = [
            ("min.compaction.lag.ms", "max.compaction.lag.ms"),
            (
                "consumer.heartbeat.interval.ms",
                "consumer.session.timeout.ms",
            ),
        ];
        for (low, high) in ordered
            .into_iter()
            .filter(|(low, _)| self.spec(low).is_ok())
        {
            if self.parsed::<i64>(configs, low) > self.parsed(configs, high) {
                return Err(Refusal::InvalidConfig(format!(
                    "{low} must not be above {high}"
                )));
            }
        }
        if configs
            .get("remote.storage.enable")
            .is_some_and(|on| on.trim().eq_ignore_ascii_case("true"))
        {
            return Err(Refusal::InvalidConfig(
                "lake has no tiered storage to enable".into(),
            ));
        }
        Ok(())
    }

    /// The value of a config of this table: the one that was set, or its default.
    pub(crate) fn value<'a>(&self, configs: &'a Configs, name: &str) -> &'a str {
        let default = || self.spec(name).expect("the name is in the table").default;
        configs.get(name).map_or_else(default, |value| value.trim())
    }

    pub(crate) fn parsed<T: FromStr>(&self, configs: &Configs, name: &str) -> T {
        self.value(configs, name)
            .parse()
            .ok()
            .expect("a config is checked before it is stored")
    }
}

impl ConfigKind {
    /// On failure, says what a value must be.
    fn check(self, value: &str) -> Result<(), String> {
        let (valid, expected) = match self {
            Boolean => (
                value.to_lowercase().parse::<bool>().is_ok(),
                "true or false".into(),
            ),
            BooleanOrAuto => (
                value == "auto" || Boolean.check(value).is_ok(),
                "auto, true or false".into(),
            ),
            Int { min, max } => (
                value
                    .parse()
                    .is_ok_and(|number| (min..=max).contains(&number)),
                format!("a whole number from {min} to {max}"),
            ),
            Long { min } => (
                value.parse().is_ok_and(|number: i64| number >= min),
                format!("a whole number, at least {min}"),
            ),
            Ratio => (
                value
                    .parse()
                    .is_ok_and(|number| (0.0..=1.0).contains(&number)),
                "a number from 0 to 1".into(),
            ),
            OneOf(names) => (
                names.contains(&value),
                format!("one of {}", names.join(", ")),
            ),
            ListOf(names) => (
                list(value).all(|item| names.contains(&item)),
                format!("a list of {}", names.join(" or ")),
            ),
            Self::Partitioning => (
                value.parse::<Partitioning>().is_ok(),
                "none, COLUMN, identity(COLUMN), day(COLUMN) or hour(COLUMN)".into(),
            ),
            List => return Ok(()),
        };
        if valid { Ok(()) } else { Err(expected) }
    }
}

/// The items of a comma-separated config.
pub(crate) fn list(value: &str) -> impl Iterator<Item = &str> + Clone {
    value
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
