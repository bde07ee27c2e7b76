//! From a schema to its columns.
//!
//! For each place in a value this works out which types the schema allows there. It may allow too
//! much and never too little, so leaving a keyword out (`not`, `if`, `$dynamicRef`) costs a typed
//! column at worst, and never refuses a valid record.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use jsonschema::Draft;
use referencing::{Resolved, Resolver};
use serde_json::Value;

use super::shape::{Fields, Shape};
use crate::columns::{self, MAX_COLUMN_DEPTH};

/// Bounds the work on references that multiply, and the stack under ones that chain.
const MAX_STEPS: usize = 1_000_000;
const MAX_NESTING: usize = 100;

/// The shape of `root`, or the limit that it is beyond.
pub(super) fn shape_of(root: Resolved<'_>) -> Result<Shape, String> {
    let (schema, resolver, draft) = root.into_inner();
    let root = Rule::Schema(Rc::new(Place {
        schema,
        resolver,
        draft,
        parent: None,
    }));
    Layout::default().shape(&root, 0)
}

/// What the schema says of one place in a value, not yet worked out.
#[derive(Clone)]
enum Rule<'r> {
    Anything,
    Nothing,
    Schema(Rc<Place<'r>>),
    Joined(Join, Rc<[Rule<'r>]>),
}

#[derive(Clone, Copy, PartialEq)]
enum Join {
    All,
    Any,
}

/// A subschema, and the way to it.
struct Place<'r> {
    schema: &'r Value,
    resolver: Resolver<'r>,
    draft: Draft,
    parent: Option<Rc<Place<'r>>>,
}

/// A rule worked out one level deep.
struct Allowed<'r> {
    types: Types,
    /// The format of every string, if it gives a column type.
    format: Option<&'r str>,
    properties: Vec<(&'r str, Rule<'r>)>,
    other_properties: Rule<'r>,
    items: Rule<'r>,
}

/// A set of the constants below.
type Types = u8;
const NULL: Types = 1;
const BOOLEAN: Types = 1 << 1;
const INTEGER: Types = 1 << 2;
const NUMBER: Types = INTEGER | 1 << 3;
const STRING: Types = 1 << 4;
const ARRAY: Types = 1 << 5;
const OBJECT: Types = 1 << 6;
const EVERY_TYPE: Types = (1 << 7) - 1;

#[derive(Default)]
struct Layout {
    columns: columns::Layout,
    steps: usize,
}

impl Layout {
    fn shape(&mut self, rule: &Rule<'_>, depth: usize) -> Result<Shape, String> {
        self.columns.count_column()?;
        let allowed = self.allowed(rule, 0)?;
        Ok(match (allowed.types & !NULL, allowed.format) {
            (BOOLEAN, _) => Shape::Boolean,
            (INTEGER, _) => Shape::Integer,
            (NUMBER, _) => Shape::Number,
            (STRING, Some("date")) => Shape::Date,
            (STRING, Some("date-time")) => Shape::Timestamp,
            (STRING, _) => Shape::String,
            _ if depth >= MAX_COLUMN_DEPTH => Shape::Json,
            (ARRAY, _) => Shape::List(Box::new(self.shape(&allowed.items, depth + 2)?)),
            (OBJECT, _) if !allowed.properties.is_empty() => {
                let mut fields = Vec::new();
                for (name, rule) in &allowed.properties {
                    fields.push(((*name).to_owned(), self.shape(rule, depth + 1)?));
                }
                Shape::Struct(Fields::new(fields))
            }
            (OBJECT, _) if !matches!(allowed.other_properties, Rule::Anything | Rule::Nothing) => {
                Shape::Map(Box::new(self.shape(&allowed.other_properties, depth + 2)?))
            }
            _ => Shape::Json,
        })
    }

    fn spend(&mut self, steps: usize) -> Result<(), String> {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            return Err(format!(
                "the schema expands to more than {MAX_STEPS} subschemas"
            ));
        }
        Ok(())
    }

    fn allowed<'r>(&mut self, rule: &Rule<'r>, nesting: usize) -> Result<Allowed<'r>, String> {
        self.spend(1)?;
        if nesting > MAX_NESTING {
            return Err(format!(
                "references and combinations nest more than {MAX_NESTING} deep"
            ));
        }
        let (join, mut parts, rules) = match rule {
            Rule::Anything => return Ok(Allowed::only(EVERY_TYPE)),
            Rule::Nothing => return Ok(Allowed::only(0)),
            Rule::Joined(join, rules) => (*join, Vec::new(), rules.to_vec()),
            Rule::Schema(place) => (Join::All, Vec::new(), place.applied()),
        };
        for rule in &rules {
            parts.push(self.allowed(rule, nesting + 1)?);
        }
        // Inherited properties come first, as a base class's do.
        if let Rule::Schema(place) = rule {
            let own = place.own();
            self.spend(own.properties.len())?;
            parts.insert(place.own_position().min(parts.len()), own);
        }
        self.join(join, parts)
    }

    fn join<'r>(&mut self, join: Join, mut parts: Vec<Allowed<'r>>) -> Result<Allowed<'r>, String> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        // An alternative that allows no strings has no say in their format, and so on.
        let about = |types: Types| {
            parts
                .iter()
                .filter(move |part| join == Join::All || part.types & types != 0)
        };
        let types = parts.iter().map(|part| part.types);
        let mut formats = about(STRING).map(|part| part.format);
        let (types, format) = match join {
            Join::All => (
                types.fold(EVERY_TYPE, |all, one| all & one),
                formats.find_map(|format| format),
            ),
            Join::Any => {
                let first = formats.next().flatten();
                (
                    types.fold(0, |all, one| all | one),
                    first.filter(|_| formats.all(|other| other == first)),
                )
            }
        };

        let declared: Vec<HashMap<_, _>> = about(OBJECT)
            .map(|part| part.properties.iter().cloned().collect())
            .collect();
        let mut seen = HashSet::new();
        let mut properties = Vec::new();
        for &(name, _) in about(OBJECT).flat_map(|part| &part.properties) {
            if seen.insert(name) {
                self.spend(declared.len())?;
                let rules = about(OBJECT).zip(&declared);
                let rules = rules
                    .map(|(part, own)| own.get(name).unwrap_or(&part.other_properties).clone());
                properties.push((name, join.of(rules)));
            }
        }
        Ok(Allowed {
            types,
            format,
            properties,
            other_properties: join.of(about(OBJECT).map(|part| part.other_properties.clone())),
            items: join.of(about(ARRAY).map(|part| part.items.clone())),
        })
    }
}

impl Join {
    fn of<'r>(self, rules: impl IntoIterator<Item = Rule<'r>>) -> Rule<'r> {
        let mut kept = Vec::new();
        for rule in rules {
            match (self, &rule) {
                (Self::All, Rule::Nothing) | (Self::Any, Rule::Anything) => return rule,
                (Self::All, Rule::Anything) | (Self::Any, Rule::Nothing) => {}
                _ => kept.push(rule),
            }
        }
        match (kept.len(), self) {
            (0, Self::All) => Rule::Anything,
            (0, Self::Any) => Rule::Nothing,
            (1, _) => kept.remove(0),
            _ => Rule::Joined(self, kept.into()),
        }
    }
}

impl Allowed<'_> {
    fn only(types: Types) -> Self {
        let (other_properties, items) = (Rule::Anything, Rule::Anything);
        Self {
            types,
            format: None,
            properties: Vec::new(),
            other_properties,
            items,
        }
    }
}

impl<'r> Place<'r> {
    /// The value of a keyword that counts in this place's draft.
    fn keyword(&self, name: &str) -> Option<&'r Value> {
        let hidden =
            self.draft <= Draft::Draft7 && name != "$ref" && self.schema.get("$ref").is_some();
        self.schema
            .get(name)
            .filter(|_| !hidden && self.draft.is_known_keyword(name))
    }

    fn child(self: &Rc<Self>, schema: &'r Value) -> Rule<'r> {
        let draft = self.draft.detect(schema);
        match self
            .resolver
            .in_subresource(draft.create_resource_ref(schema))
        {
            Ok(resolver) => self.enter(schema, resolver, draft),
            Err(_) => Rule::Anything,
        }
    }

    fn children(self: &Rc<Self>, keyword: &str) -> Option<Vec<Rule<'r>>> {
        Some(
            self.keyword(keyword)?
                .as_array()?
                .iter()
                .map(|schema| self.child(schema))
                .collect(),
        )
    }

    fn enter(self: &Rc<Self>, schema: &'r Value, resolver: Resolver<'r>, draft: Draft) -> Rule<'r> {
        match schema {
            Value::Bool(false) => Rule::Nothing,
            Value::Object(keywords) if !keywords.is_empty() => Rule::Schema(Rc::new(Self {
                schema,
                resolver,
                draft,
                parent: Some(self.clone()),
            })),
            _ => Rule::Anything,
        }
    }

    /// The subschemas that apply to the same value as this one.
    fn applied(self: &Rc<Self>) -> Vec<Rule<'r>> {
        let mut rules: Vec<_> = self.target().into_iter().collect();
        rules.extend(self.children("allOf").into_iter().flatten());
        let unions = ["anyOf", "oneOf"]
            .into_iter()
            .filter_map(|keyword| self.children(keyword));
        rules.extend(unions.map(|branches| Join::Any.of(branches)));
        rules
    }

    /// How many of [`Self::applied`] are not unions.
    fn own_position(&self) -> usize {
        let all_of = self
            .keyword("allOf")
            .and_then(Value::as_array)
            .map_or(0, Vec::len);
        usize::from(self.keyword("$ref").is_some()) + all_of
    }

    /// What `$ref` names. One that leads back to where it came from allows anything.
    fn target(self: &Rc<Self>) -> Option<Rule<'r>> {
        let reference = self.keyword("$ref")?.as_str()?;
        let (schema, resolver, draft) = self.resolver.lookup(reference).ok()?.into_inner();
        let mut way = std::iter::successors(Some(self), |place| place.parent.as_ref());
        let recursive = way.any(|place| std::ptr::eq(place.schema, schema));
        Some(if recursive {
            Rule::Anything
        } else {
            self.enter(schema, resolver, draft)
        })
    }

    /// What this subschema's own keywords allow.
    fn own(self: &Rc<Self>) -> Allowed<'r> {
        let members = |keyword| {
            self.keyword(keyword)
                .and_then(Value::as_object)
                .into_iter()
                .flatten()
        };
        let optional = |keyword| {
            self.keyword(keyword)
                .map_or(Rule::Anything, |schema| self.child(schema))
        };
        let patterns = members("patternProperties").map(|(_, schema)| self.child(schema));
        let (tuple, rest) = match (self.children("prefixItems"), self.children("items")) {
            (_, Some(tuple)) => (tuple, optional("additionalItems")),
            (tuple, None) => (tuple.unwrap_or_default(), optional("items")),
        };
        let max_items = self.keyword("maxItems").and_then(Value::as_u64);
        let has_rest = tuple.is_empty() || max_items.is_none_or(|max| max > tuple.len() as u64);
        let format = self.keyword("format").and_then(Value::as_str);
        Allowed {
            types: self.types(),
            format: format.filter(|format| ["date", "date-time"].contains(format)),
            properties: members("properties")
                .map(|(name, schema)| (name.as_str(), self.child(schema)))
                .collect(),
            other_properties: Join::Any.of(patterns.chain([optional("additionalProperties")])),
            items: Join::Any.of(tuple.into_iter().chain(has_rest.then_some(rest))),
        }
    }

    /// A stated `type` wins over `enum`, so that adding 2.5 to a number's 1 and 2 changes no column.
    fn types(&self) -> Types {
        let union = |values: &[Value], of: fn(&Value) -> Types| {
            values.iter().fold(0, |all, one| all | of(one))
        };
        match (
            self.keyword("type"),
            self.keyword("const"),
            self.keyword("enum"),
        ) {
            // Zod writes an absent value so.
            _ if self
                .keyword("not")
                .and_then(Value::as_object)
                .is_some_and(|not| not.is_empty()) =>
            {
                0
            }
            (Some(Value::Array(names)), ..) => union(names, type_named),
            (Some(name), ..) => type_named(name),
            (_, Some(value), _) => type_of(value),
            (.., Some(Value::Array(values))) => union(values, type_of),
            _ => EVERY_TYPE,
        }
    }
}

fn type_named(name: &Value) -> Types {
    match name.as_str() {
        Some("null") => NULL,
        Some("boolean") => BOOLEAN,
        Some("integer") => INTEGER,
        Some("number") => NUMBER,
        Some("string") => STRING,
        Some("array") => ARRAY,
        Some("object") => OBJECT,
        _ => EVERY_TYPE,
    }
}

fn type_of(value: &Value) -> Types {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if !number.is_f64() => INTEGER,
        Value::Number(_) => NUMBER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}

#[cfg(test)]
mod tests;
