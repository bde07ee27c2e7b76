//! Kafka's ACLs, and what they allow. The numbers here are those of its protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::ops::Bound::{Included, Unbounded};

use serde::{Deserialize, Serialize};

use super::Refusal;

const MAX_ACLS: usize = 100_000;
const MAX_TEXT_BYTES: usize = 1024;
const WILDCARD: &str = "*";
const CLUSTER_NAME: &str = "kafka-cluster";

/// In a filter, for any of the four kinds of number below.
const ANY: i8 = 1;
// Resource types. Delegation tokens and users have ACLs too, which govern nothing here.
const TOPIC: i8 = 2;
const GROUP: i8 = 3;
const CLUSTER: i8 = 4;
const TRANSACTIONAL_ID: i8 = 5;
const LAST_RESOURCE_TYPE: i8 = 7;
// Pattern types.
const MATCH: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
// Permissions.
const DENY: i8 = 2;
const ALLOW: i8 = 3;
// Operations, besides those of `Operation`.
const ALL: i8 = 2;
const LAST_OPERATION: i8 = 15;

/// Every ACL: by resource type and pattern type, then by name.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Acls {
    rules: BTreeMap<(i8, i8), BTreeMap<String, BTreeSet<AclRule>>>,
    count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Acl {
    pub(crate) resource_type: i8,
    pub(crate) pattern_type: i8,
    pub(crate) name: String,
    pub(crate) rule: AclRule,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct AclRule {
    pub(crate) principal: String,
    pub(crate) host: String,
    pub(crate) operation: i8,
    pub(crate) permission: i8,
}

/// Picks ACLs to describe or delete. What it leaves unset matches anything.
pub(crate) struct AclFilter<'a> {
    pub(crate) resource_type: i8,
    pub(crate) pattern_type: i8,
    pub(crate) name: Option<&'a str>,
    pub(crate) principal: Option<&'a str>,
    pub(crate) host: Option<&'a str>,
    pub(crate) operation: i8,
    pub(crate) permission: i8,
}

/// Who has logged in, and from where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Principal {
    /// A user's name or a certificate's subject, without Kafka's `User:`.
    pub(crate) name: String,
    pub(crate) host: IpAddr,
    /// Whether ACLs do not bind it.
    pub(crate) is_super: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Read = 3,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Guarded<'a> {
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
    Cluster,
}

impl Acls {
    /// Whether some ACL allows it and none denies it. Without authentication there is no
    /// principal, and everything is allowed.
    #[inline]
    pub(crate) fn allows(
        &self,
        who: Option<&Principal>,
        operation: Operation,
        on: Guarded<'_>,
    ) -> bool {
        who.is_none_or(|who| who.is_super || self.decide(who, operation, on))
    }

    /// Like [`Acls::allows`], with the refusal. That names `on`, so the caller must have given it.
    pub(crate) fn check(
        &self,
        who: Option<&Principal>,
        operation: Operation,
        on: Guarded<'_>,
    ) -> Result<(), Refusal> {
        match who {
            Some(who) if !self.allows(Some(who), operation, on) => Err(who.denied(operation, on)),
            _ => Ok(()),
        }
    }

    /// Whether there is some topic, existing or not, that `who` may write (KIP-679).
    pub(crate) fn allows_writing_some_topic(&self, who: &Principal) -> bool {
        let patterns = self.rules.range((TOPIC, LITERAL)..=(TOPIC, PREFIXED));
        let mut names = patterns
            .flat_map(|(&(_, pattern), names)| names.iter().map(move |each| (pattern, each)));
        names.any(|(pattern, (name, rules))| {
            // A prefix stands for more topics than the one of its own name, which may be denied.
            let name = if pattern == PREFIXED {
                &format!("{name}*")
            } else {
                name
            };
            rules.iter().any(|rule| rule.binds(who))
                && self.decide(who, Operation::Write, Guarded::Topic(name))
        })
    }

    /// The ACLs that pass a filter, in order.
    pub(crate) fn matching(&self, filter: &AclFilter<'_>) -> Vec<Acl> {
        let mut found = Vec::new();
        for (&(resource_type, pattern_type), names) in &self.rules {
            let names = names
                .iter()
                .filter(|(name, _)| filter.takes_resource(resource_type, pattern_type, name));
            for (name, rules) in names {
                found.extend(
                    rules
                        .iter()
                        .filter(|rule| filter.takes_rule(rule))
                        .map(|rule| Acl {
                            resource_type,
                            pattern_type,
                            name: name.clone(),
                            rule: rule.clone(),
                        }),
                );
            }
        }
        found
    }

    pub(super) fn add(&mut self, acl: Acl) -> Result<(), Refusal> {
        if self.count >= MAX_ACLS {
            return Err(Refusal::PolicyViolation(
                "a cluster holds at most 100,000 ACLs",
            ));
        }
        let names = self
            .rules
            .entry((acl.resource_type, acl.pattern_type))
            .or_default();
        self.count += usize::from(names.entry(acl.name).or_default().insert(acl.rule));
        Ok(())
    }

    pub(super) fn remove(&mut self, acl: &Acl) {
        if let Some(names) = self.rules.get_mut(&(acl.resource_type, acl.pattern_type))
            && let Some(rules) = names.get_mut(&acl.name)
        {
            self.count -= usize::from(rules.remove(&acl.rule));
            if rules.is_empty() {
                names.remove(&acl.name);
            }
        }
    }

    fn decide(&self, who: &Principal, operation: Operation, on: Guarded<'_>) -> bool {
        let (resource_type, name) = on.parts();
        let literal = self.rules.get(&(resource_type, LITERAL)).into_iter();
        let literal = literal
            .flat_map(|names| [name, WILDCARD].map(|name| names.get(name)))
            .flatten();
        let prefixed = self.rules.get(&(resource_type, PREFIXED)).into_iter();
        let prefixed = prefixed.flat_map(|names| under_prefixes_of(name, names));
        let mut allowed = false;
        for rule in literal
            .chain(prefixed)
            .flatten()
            .filter(|rule| rule.binds(who))
        {
            let named = rule.operation == ALL || rule.operation == operation as i8;
            match rule.permission {
                DENY if named => return false,
                ALLOW => allowed |= named || operation.follows_from(rule.operation),
                _ => {}
            }
        }
        allowed
    }
}

/// The values whose keys are prefixes of `name`, longest first, at one search for each near miss.
fn under_prefixes_of<'a, T>(
    name: &'a str,
    map: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = &'a T> {
    let mut rest = name;
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            let (key, value) = map
                .range::<str, _>((Unbounded, Included(rest)))
                .next_back()?;
            let shared = key
                .bytes()
                .zip(rest.bytes())
                .take_while(|(a, b)| a == b)
                .count();
            if shared == key.len() {
                rest = &rest[..rest.floor_char_boundary(shared.saturating_sub(1))];
                return Some(value);
            }
            rest = &rest[..rest.floor_char_boundary(shared)];
        }
        None
    })
}

impl Acl {
    /// Whether it may be stored.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let AclRule {
            principal,
            host,
            operation,
            permission,
        } = &self.rule;
        let fault = if !(TOPIC..=LAST_RESOURCE_TYPE).contains(&self.resource_type)
            || !matches!(self.pattern_type, LITERAL | PREFIXED)
            || !(ALL..=LAST_OPERATION).contains(operation)
            || !matches!(*permission, DENY | ALLOW)
        {
            "an ACL needs one resource type, pattern type, operation and permission"
        } else if !(1..=MAX_TEXT_BYTES).contains(&self.name.len())
            || principal.len() > MAX_TEXT_BYTES
        {
            "an ACL's resource name and principal take 1 to 1,024 bytes"
        } else if self.resource_type == CLUSTER && self.name != CLUSTER_NAME {
            "the cluster's only name is kafka-cluster"
        } else if !principal.starts_with("User:") {
            "a principal is User:NAME, or User:* for every user"
        } else if host != WILDCARD && host.parse::<IpAddr>().is_err() {
            "an ACL's host is an IP address, or *"
        } else {
            return Ok(());
        };
        Err(Refusal::InvalidRequest(fault.into()))
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AclRule {
            principal,
            host,
            operation,
            permission,
        } = &self.rule;
        let verb = if *permission == ALLOW {
            "allow"
        } else {
            "deny"
        };
        let operation = match Operation::EACH
            .iter()
            .find(|each| **each as i8 == *operation)
        {
            Some(known) => format!("{known:?}"),
            None if *operation == ALL => "All".into(),
            None => format!("operation {operation}"),
        };
        let resource = match self.resource_type {
            TOPIC => "topic",
            GROUP => "group",
            CLUSTER => "cluster",
            TRANSACTIONAL_ID => "transactional id",
            _ => "resource",
        };
        let prefix = if self.pattern_type == PREFIXED {
            " prefix"
        } else {
            ""
        };
        write!(
            formatter,
            "{verb} {principal:?} from {host} {operation} on {resource}{prefix} {:?}",
            self.name
        )
    }
}

impl AclRule {
    fn binds(&self, who: &Principal) -> bool {
        let is_host = |host: IpAddr| host.to_canonical() == who.host;
        let name = self.principal.strip_prefix("User:");
        name.is_some_and(|name| name == who.name || name == WILDCARD)
            && (self.host == WILDCARD || self.host.parse().is_ok_and(is_host))
    }
}

impl AclFilter<'_> {
    fn takes_resource(&self, resource_type: i8, pattern_type: i8, name: &str) -> bool {
        let takes_name = |wanted: &str| match (self.pattern_type, pattern_type) {
            (MATCH, PREFIXED) => wanted.starts_with(name),
            (MATCH, _) => name == wanted || name == WILDCARD,
            _ => name == wanted,
        };
        [ANY, resource_type].contains(&self.resource_type)
            && [ANY, MATCH, pattern_type].contains(&self.pattern_type)
            && self.name.is_none_or(takes_name)
    }

    fn takes_rule(&self, rule: &AclRule) -> bool {
        self.principal.is_none_or(|wanted| wanted == rule.principal)
            && self.host.is_none_or(|wanted| wanted == rule.host)
            && [ANY, rule.operation].contains(&self.operation)
            && [ANY, rule.permission].contains(&self.permission)
    }
}

impl Principal {
    pub(crate) fn denied(&self, operation: Operation, on: Guarded<'_>) -> Refusal {
        let reason = format!(
            "User:{} lacks the permission {operation:?} on {on}",
            self.name
        );
        match on {
            Guarded::Topic(_) => Refusal::TopicDenied(reason),
            Guarded::Group(_) => Refusal::GroupDenied(reason),
            Guarded::TransactionalId(_) => Refusal::TransactionalIdDenied(reason),
            Guarded::Cluster => Refusal::ClusterDenied(reason),
        }
    }
}

impl Operation {
    pub(crate) const EACH: [Self; 10] = [
        Self::Read,
        Self::Write,
        Self::Create,
        Self::Delete,
        Self::Alter,
        Self::Describe,
        Self::ClusterAction,
        Self::DescribeConfigs,
        Self::AlterConfigs,
        Self::IdempotentWrite,
    ];

    /// Whether being allowed the operation `granted` allows this one too.
    fn follows_from(self, granted: i8) -> bool {
        let stronger: &[Self] = match self {
            Self::Describe => &[Self::Read, Self::Write, Self::Delete, Self::Alter],
            Self::DescribeConfigs => &[Self::AlterConfigs],
            _ => &[],
        };
        stronger.iter().any(|operation| *operation as i8 == granted)
    }
}

impl<'a> Guarded<'a> {
    fn parts(self) -> (i8, &'a str) {
        match self {
            Self::Topic(name) => (TOPIC, name),
            Self::Group(id) => (GROUP, id),
            Self::TransactionalId(id) => (TRANSACTIONAL_ID, id),
            Self::Cluster => (CLUSTER, CLUSTER_NAME),
        }
    }
}

impl fmt::Display for Guarded<'_> {
    /// A refusal is repeated for each partition of a request, so a long name is cut short.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(formatter, "topic {name:.249}"),
            Self::Group(id) => write!(formatter, "group {id:.249}"),
            Self::TransactionalId(id) => write!(formatter, "transactional id {id:.249}"),
            Self::Cluster => formatter.write_str("the cluster"),
        }
    }
}

#[cfg(test)]
mod tests;
