//! A topic's configs as they were set, and as the values that the broker acts on.

use std::collections::BTreeMap;

use lake_schema::Framing;
use lake_wire::batch::TimestampType;
use serde::{Deserialize, Serialize};

use crate::state::config_specs::{self, TOPIC_CONFIGS};

/// The configs that were set, by name. They were checked before they entered the journal.
pub(crate) type Configs = BTreeMap<String, String>;

/// Sets each name to its value, or back to its default.
pub(crate) type ConfigChange = Vec<(String, Option<String>)>;

pub(crate) fn change_configs(configs: &mut Configs, change: ConfigChange) {
    for (name, value) in change {
        match value {
            Some(value) => configs.insert(name, value),
            None => configs.remove(&name),
        };
    }
}

/// Only the configs are stored, and `State::apply` reads no value that has a default: those may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Configs", into = "Configs")]
pub(crate) struct TopicSettings {
    configs: Configs,
    pub(crate) deletes: bool,
    pub(crate) compacts: bool,
    pub(crate) retention_ms: Option<i64>,
    pub(crate) retention_bytes: Option<u64>,
    pub(crate) max_message_bytes: usize,
    pub(crate) timestamp_type: TimestampType,
    pub(crate) timestamp_before_max_ms: i64,
    pub(crate) timestamp_after_max_ms: i64,
    pub(crate) delete_retention_ms: i64,
    pub(crate) min_compaction_lag_ms: i64,
    pub(crate) max_compaction_lag_ms: i64,
    pub(crate) min_cleanable_dirty_ratio: f64,
    pub(crate) segment_bytes: u64,
    pub(crate) segment_ms: i64,
    /// If unset, the topic lands if it has a schema.
    pub(crate) lake_enabled: Option<bool>,
    pub(crate) quarantines: bool,
    pub(crate) framing: Framing,
}

impl TopicSettings {
    pub(crate) fn configs(&self) -> &Configs {
        &self.configs
    }
}

impl From<Configs> for TopicSettings {
    fn from(configs: Configs) -> Self {
        let text = |name| TOPIC_CONFIGS.value(&configs, name);
        let number = |name| TOPIC_CONFIGS.parsed::<i64>(&configs, name);
        let policy = |name| config_specs::list(text("cleanup.policy")).any(|policy| policy == name);
        Self {
            deletes: policy("delete"),
            compacts: policy("compact"),
            retention_ms: Some(number("retention.ms")).filter(|ms| *ms >= 0),
            retention_bytes: number("retention.bytes").try_into().ok(),
            max_message_bytes: number("max.message.bytes") as usize,
            timestamp_type: match text("message.timestamp.type") {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max_ms: number("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: number("message.timestamp.after.max.ms"),
            delete_retention_ms: number("delete.retention.ms"),
            min_compaction_lag_ms: number("min.compaction.lag.ms"),
            max_compaction_lag_ms: number("max.compaction.lag.ms"),
            min_cleanable_dirty_ratio: TOPIC_CONFIGS.parsed(&configs, "min.cleanable.dirty.ratio"),
            segment_bytes: number("segment.bytes") as u64,
            segment_ms: number("segment.ms"),
            lake_enabled: text("lake.enabled").to_lowercase().parse().ok(),
            quarantines: text("schema.on.invalid") == "quarantine",
            framing: match text("schema.framing") {
                "bare" => Framing::Bare,
                "confluent" => Framing::Confluent,
                _ => Framing::Auto,
            },
            configs,
        }
    }
}

impl From<TopicSettings> for Configs {
    fn from(settings: TopicSettings) -> Self {
        settings.configs
    }
}
