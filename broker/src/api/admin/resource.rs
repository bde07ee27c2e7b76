//! The things that have configs, as the config APIs name, show and change them.

use std::collections::HashSet;

use crate::api::Call;
use crate::api::cluster::own_id;
use crate::state::config_specs::{
    self, ConfigKind, ConfigSpec, ConfigTable, GROUP_CONFIGS, TOPIC_CONFIGS,
};
use crate::state::{
    self, Configs, Entry, Guarded, Refusal, State, TopicId, change_configs, check_topic_name,
};

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const GROUP: i8 = 32;

// Where a value comes from.
const SET_ON_TOPIC: i8 = 1;
const SET_AT_START: i8 = 4;
pub(super) const DEFAULT: i8 = 5;
const SET_ON_GROUP: i8 = 8;

pub(super) enum Resource {
    Topic(TopicId),
    Group(String),
    Broker,
    /// What was set for every broker while it ran, which here is nothing.
    AllBrokers,
}

/// One config of a resource.
pub(super) struct Setting {
    pub(super) name: &'static str,
    pub(super) value: String,
    pub(super) source: i8,
    pub(super) kind: ConfigKind,
    /// The broker config that it would fall back on, and that one's value.
    pub(super) fallback: Option<(&'static str, &'static str)>,
}

/// A change to one config.
pub(super) enum Operation {
    Set(String),
    Delete,
    Append(String),
    Subtract(String),
}

impl Resource {
    /// The resource that a request names, if the client may do this with it.
    pub(super) fn find(
        call: &Call<'_>,
        state: &State,
        operation: state::Operation,
        resource_type: i8,
        name: &str,
    ) -> Result<Self, Refusal> {
        let guarded = match resource_type {
            TOPIC => Guarded::Topic(name),
            GROUP => Guarded::Group(name),
            _ => Guarded::Cluster,
        };
        call.check(state, operation, guarded)?;
        match (resource_type, name) {
            (TOPIC, _) => Ok(Self::Topic(
                check_topic_name(name)
                    .and_then(|()| state.topic_named(name))?
                    .id,
            )),
            (GROUP, "") => Err(Refusal::InvalidRequest(
                "a group's configs need its id".into(),
            )),
            (GROUP, _) => Ok(Self::Group(name.into())),
            (BROKER, "") => Ok(Self::AllBrokers),
            (BROKER, _) if state.roster().ids().any(|id| name.parse() == Ok(id)) => {
                Ok(Self::Broker)
            }
            (BROKER, _) => Err(Refusal::InvalidRequest(format!(
                "no live broker has the id {name}"
            ))),
            _ => Err(Refusal::InvalidRequest(format!(
                "resources of type {resource_type} have no configs"
            ))),
        }
    }

    pub(super) fn is_read_only(&self) -> bool {
        matches!(self, Self::Broker | Self::AllBrokers)
    }

    pub(super) fn settings(&self, call: &Call<'_>, state: &State) -> Vec<Setting> {
        match self {
            Self::Broker => broker_settings(call),
            _ => self.settings_from(&self.configs(state)),
        }
    }

    /// Every config of a topic or a group, given those that are set.
    pub(super) fn settings_from(&self, configs: &Configs) -> Vec<Setting> {
        let set_here = if let Self::Topic(_) = self {
            SET_ON_TOPIC
        } else {
            SET_ON_GROUP
        };
        let setting = |spec: &ConfigSpec| Setting {
            name: spec.name,
            value: configs
                .get(spec.name)
                .map_or(spec.default, |value| value.trim())
                .into(),
            source: if configs.contains_key(spec.name) {
                set_here
            } else {
                DEFAULT
            },
            kind: spec.kind,
            fallback: spec.broker_name.map(|name| (name, spec.default)),
        };
        self.table()
            .into_iter()
            .flat_map(|table| table.specs)
            .map(setting)
            .collect()
    }

    /// The configs that are set.
    pub(super) fn configs(&self, state: &State) -> Configs {
        let configs = match self {
            Self::Topic(id) => state.topic(*id).ok().map(|topic| topic.settings.configs()),
            Self::Group(id) => state.group_configs().get(id),
            Self::Broker | Self::AllBrokers => None,
        };
        configs.cloned().unwrap_or_default()
    }

    /// The entry that carries out `operations`, if what they lead to is valid.
    pub(super) fn alter(
        self,
        state: &State,
        operations: Vec<(String, Operation)>,
    ) -> Result<Entry, Refusal> {
        let fixed =
            || Refusal::InvalidRequest("a broker's settings are fixed when it starts".into());
        let table = self.table().ok_or_else(fixed)?;
        let mut configs = self.configs(state);
        let mut change = Vec::new();
        for (name, operation) in operations {
            let value = operation.apply(table, &configs, &name)?;
            change.push((name, value));
        }
        change_configs(&mut configs, change.clone());
        table.check(&configs)?;
        match self {
            Self::Topic(topic) => {
                if change.iter().any(|(name, _)| name.starts_with("lake.")) {
                    let table = state.topic(topic)?.table.as_ref();
                    crate::lake::check_configs(&configs, table.map(|table| &table.columns))?;
                }
                Ok(Entry::AlterTopic { topic, change })
            }
            Self::Group(id) => Ok(Entry::AlterGroup { id, change }),
            Self::Broker | Self::AllBrokers => Err(fixed()),
        }
    }

    fn table(&self) -> Option<&'static ConfigTable> {
        match self {
            Self::Topic(_) => Some(&TOPIC_CONFIGS),
            Self::Group(_) => Some(&GROUP_CONFIGS),
            Self::Broker | Self::AllBrokers => None,
        }
    }
}

impl Operation {
    /// The config's new value.
    fn apply(
        self,
        table: &ConfigTable,
        configs: &Configs,
        name: &str,
    ) -> Result<Option<String>, Refusal> {
        let (items, adding) = match self {
            Self::Set(value) => return Ok(Some(value)),
            Self::Delete => return Ok(None),
            Self::Append(items) => (items, true),
            Self::Subtract(items) => (items, false),
        };
        if !matches!(
            table.spec(name)?.kind,
            ConfigKind::List | ConfigKind::ListOf(_)
        ) {
            return Err(Refusal::InvalidConfig(format!("{name} is not a list")));
        }
        let (current, items) = (table.value(configs, name), config_specs::list(&items));
        let mut dropped: HashSet<_> = if adding {
            Default::default()
        } else {
            items.clone().collect()
        };
        let list = config_specs::list(current)
            .chain(items)
            .filter(|item| dropped.insert(item));
        Ok(Some(list.collect::<Vec<_>>().join(",")))
    }
}

/// The broker configs of Kafka's that hold for lake, which tools and Kafka Streams ask for.
fn broker_settings(call: &Call<'_>) -> Vec<Setting> {
    let int = ConfigKind::Int {
        min: 0,
        max: i32::MAX,
    };
    let protocol = match (call.node.access.authenticates, call.node.access.has_tls()) {
        (false, false) => "PLAINTEXT",
        (false, true) => "SSL",
        (true, false) => "SASL_PLAINTEXT",
        (true, true) => "SASL_SSL",
    };
    let own = [
        (
            "advertised.listeners",
            format!("{protocol}://{}", call.client.broker),
            ConfigKind::List,
        ),
        (
            "auto.create.topics.enable",
            call.node.auto_create_topics.to_string(),
            ConfigKind::Boolean,
        ),
        ("broker.id", own_id(call).to_string(), int),
        ("default.replication.factor", "1".into(), int),
        ("delete.topic.enable", "true".into(), ConfigKind::Boolean),
        (
            "group.initial.rebalance.delay.ms",
            call.node.initial_rebalance_delay.as_millis().to_string(),
            int,
        ),
        (
            "log.retention.ms",
            TOPIC_CONFIGS.value(&Configs::new(), "retention.ms").into(),
            ConfigKind::Long { min: -1 },
        ),
        ("node.id", own_id(call).to_string(), int),
        (
            "num.partitions",
            call.node.default_partitions.to_string(),
            int,
        ),
    ];
    let own = own.map(|(name, value, kind)| Setting {
        name,
        source: match (name, value.as_str()) {
            ("num.partitions" | "default.replication.factor", "1") | (_, "true") => DEFAULT,
            _ => SET_AT_START,
        },
        value,
        kind,
        fallback: None,
    });
    let defaults = TOPIC_CONFIGS
        .specs
        .iter()
        .chain(GROUP_CONFIGS.specs)
        .filter_map(|spec| {
            Some(Setting {
                name: spec.broker_name?,
                value: spec.default.into(),
                source: DEFAULT,
                kind: spec.kind,
                fallback: None,
            })
        });
    own.into_iter().chain(defaults).collect()
}
