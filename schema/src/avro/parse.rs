//! From the JSON of a schema to its types.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Map, Value};

use super::decimal::MAX_PRECISION;
use super::library::Library;
use super::{AvroSchema, Branch, Field, Kind, Logical, MICROS, NANOS, Type};
use crate::SchemaError;
use crate::json::File;

/// How deep definitions may nest, counting those that a name leads to.
const MAX_NESTING: usize = 256;

/// The schema at `pointer` in the file at `path`, and the files that it uses.
pub(super) fn parse<'a>(
    library: &'a Library,
    path: &str,
    pointer: &str,
) -> Result<(AvroSchema, Vec<&'a File>), SchemaError> {
    let file = library.file(path)?;
    let declared = file.schema["namespace"].as_str();
    let outer = name_of(&file.schema).map(|name| full_name(name, declared, ""));
    let outer = outer.filter(|_| !pointer.is_empty()).unwrap_or_default();
    let mut parser = Parser {
        known: library,
        types: Vec::new(),
        named: HashMap::new(),
        used: BTreeMap::new(),
        defaults: Vec::new(),
        nesting: 0,
    };
    let place = Place::new(file, pointer, namespace_of(&outer));
    let (root, mut standalone) = parser.parse(&place)?;
    standalone.sort_all_objects();
    let mut schema = AvroSchema {
        types: parser.types,
        root,
        standalone: standalone.to_string(),
    };
    for (record, position, type_id, place) in parser.defaults {
        let default = schema.encode_default(type_id, &place.value.to_string());
        let default = default.map_err(|fault| place.blame(fault.reason()))?;
        if let Kind::Record(fields) = &mut schema.types[record].kind {
            fields[position].default = Some(default);
        }
    }
    Ok((schema, parser.used.into_values().collect()))
}

/// The name of a type that has one, as it is written.
pub(super) fn name_of(schema: &Value) -> Option<&str> {
    let is_named = matches!(
        schema["type"].as_str()?,
        "record" | "error" | "enum" | "fixed"
    );
    schema["name"].as_str().filter(|_| is_named)
}

pub(super) fn full_name(name: &str, declared: Option<&str>, enclosing: &str) -> String {
    match declared.unwrap_or(enclosing) {
        _ if name.contains('.') => name.trim_start_matches('.').into(),
        "" => name.into(),
        namespace => format!("{namespace}.{name}"),
    }
}

pub(super) fn namespace_of(full_name: &str) -> &str {
    full_name.rsplit_once('.').unwrap_or_default().0
}

const MAX_NAME_BYTES: usize = 1000;

/// A value in a file, and the namespace around it.
#[derive(Clone)]
struct Place<'a> {
    file: &'a File,
    pointer: String,
    value: &'a Value,
    namespace: String,
}

impl<'a> Place<'a> {
    fn new(file: &'a File, pointer: &str, namespace: &str) -> Self {
        Self {
            file,
            value: file.schema.pointer(pointer).unwrap_or(&Value::Null),
            pointer: pointer.into(),
            namespace: namespace.into(),
        }
    }

    fn child(&self, step: impl serde_json::value::Index + std::fmt::Display) -> Self {
        Self {
            file: self.file,
            pointer: format!("{}/{step}", self.pointer),
            value: &self.value[step],
            namespace: self.namespace.clone(),
        }
    }

    fn items(&self) -> Result<Vec<Self>, SchemaError> {
        let items = self
            .value
            .as_array()
            .ok_or_else(|| self.blame("it must be an array"))?;
        Ok((0..items.len()).map(|at| self.child(at)).collect())
    }

    fn text(&self) -> Result<&'a str, SchemaError> {
        let text = self.value.as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| self.blame("it must be a string that is not empty"))
    }

    /// The text, which must not be among `taken` yet.
    fn unique(&self, taken: &mut HashSet<&'a str>) -> Result<String, SchemaError> {
        match self.text()? {
            text if taken.insert(text) => Ok(text.into()),
            text => Err(self.blame(format_args!("{text} is there twice"))),
        }
    }

    fn aliases(&self) -> Vec<String> {
        let aliases = self.value["aliases"].as_array().into_iter().flatten();
        aliases.flat_map(Value::as_str).map(Into::into).collect()
    }

    /// The object's members, without the one that is parsed by itself.
    fn members_but(&self, parsed: &str) -> Map<String, Value> {
        let members = self.value.as_object().into_iter().flatten();
        let kept = members.filter(|(name, _)| *name != parsed);
        kept.map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    fn blame(&self, reason: impl std::fmt::Display) -> SchemaError {
        self.file.blame(&self.pointer, reason)
    }
}

struct Parser<'a> {
    known: &'a Library,
    types: Vec<Type>,
    /// Each named type's position and definition.
    named: HashMap<String, (usize, &'a Value)>,
    used: BTreeMap<&'a str, &'a File>,
    /// Each default with its record, field and type, inner ones first.
    defaults: Vec<(usize, usize, usize, Place<'a>)>,
    nesting: usize,
}

/// A type's position, and its part of the standalone schema.
type Parsed = Result<(usize, Value), SchemaError>;

impl<'a> Parser<'a> {
    fn parse(&mut self, place: &Place<'a>) -> Parsed {
        self.used.insert(&place.file.path, place.file);
        self.nesting += 1;
        let parsed = match place.value {
            _ if self.nesting > MAX_NESTING => {
                Err(place.blame(format_args!("types nest more than {MAX_NESTING} deep")))
            }
            Value::String(name) => self.by_name(name, place),
            Value::Array(_) => self.union(place),
            Value::Object(_) => self.object(place),
            _ => Err(place.blame("a type is needed here: a name, an object or an array")),
        };
        self.nesting -= 1;
        parsed
    }

    fn add(&mut self, name: &str, kind: Kind) -> usize {
        self.types.push(Type {
            name: name.into(),
            aliases: Vec::new(),
            kind,
            logical: None,
        });
        self.types.len() - 1
    }

    fn by_name(&mut self, name: &str, place: &Place<'a>) -> Parsed {
        if let Some(kind) = primitive(name) {
            return Ok((self.add(name, kind), name.into()));
        }
        for name in [full_name(name, None, &place.namespace), name.into()] {
            if let Some((id, _)) = self.named.get(&name) {
                return Ok((*id, name.into()));
            }
            let found = self.known.find(&name, &place.file.path);
            if let Some(found) = found.map_err(|reason| place.blame(reason))? {
                let file = self.known.file(&found.path)?;
                return self.parse(&Place::new(file, &found.pointer, &found.namespace));
            }
        }
        let unknown = || place.blame(format_args!("there is no type {name}"));
        Err(self.known.broken().cloned().unwrap_or_else(unknown))
    }

    fn object(&mut self, place: &Place<'a>) -> Parsed {
        let inner = place.child("type");
        let (id, members) = match inner.value.as_str() {
            Some("record" | "error" | "enum" | "fixed") => return self.named_type(place),
            Some(name @ ("array" | "map")) => {
                let (member, kind): (_, fn(usize) -> Kind) = match name {
                    "array" => ("items", Kind::Array),
                    _ => ("values", Kind::Map),
                };
                let (element, standalone) = self.parse(&place.child(member))?;
                let mut members = place.members_but(member);
                members.insert(member.into(), standalone);
                (self.add(name, kind(element)), members)
            }
            Some(name) if let Some(kind) = primitive(name) => {
                let id = self.add(name, kind);
                self.types[id].logical = logical(place, &self.types[id].kind)?;
                match place.members_but("") {
                    members if members.len() == 1 => return Ok((id, name.into())),
                    members => (id, members),
                }
            }
            _ => return self.parse(&inner),
        };
        Ok((id, members.into()))
    }

    fn named_type(&mut self, place: &Place<'a>) -> Parsed {
        let declared = place.value["namespace"].as_str();
        let name = full_name(place.child("name").text()?, declared, &place.namespace);
        // Every field inherits the namespace.
        if name.len() > MAX_NAME_BYTES {
            return Err(place.blame(format_args!(
                "a full name takes at most {MAX_NAME_BYTES} bytes"
            )));
        }
        match self.named.get(&name) {
            Some((id, known)) if *known == place.value => return Ok((*id, name.into())),
            Some(_) => return Err(place.blame(format_args!("{name} is defined twice"))),
            None => {}
        }
        let id = self.add(&name, Kind::Null);
        self.named.insert(name.clone(), (id, place.value));
        let mut members = place.members_but("fields");
        let kind = match place.value["type"].as_str() {
            Some("fixed") => {
                let size = place.child("size");
                let not_a_size = || size.blame("it must be a number of bytes");
                Kind::Fixed(size.value.as_u64().ok_or_else(not_a_size)?)
            }
            Some("enum") => {
                let (items, mut taken) = (place.child("symbols").items()?, HashSet::new());
                let symbols = items.iter().map(|symbol| symbol.unique(&mut taken));
                Kind::Enum {
                    symbols: symbols.collect::<Result<_, _>>()?,
                    has_default: place.value["default"].is_string(),
                }
            }
            _ => {
                let mut fields = place.child("fields");
                fields.namespace = namespace_of(&name).into();
                let (fields, standalone) = self.fields(id, &fields)?;
                members.insert("fields".into(), standalone);
                Kind::Record(fields)
            }
        };
        // A name with dots has its namespace in it, and one without must not inherit any.
        members.remove("namespace");
        if !name.contains('.') && !place.namespace.is_empty() {
            members.insert("namespace".into(), "".into());
        }
        members.insert("name".into(), name.clone().into());
        self.types[id] = Type {
            name,
            aliases: place.aliases(),
            logical: logical(place, &kind)?,
            kind,
        };
        Ok((id, members.into()))
    }

    fn fields(&mut self, id: usize, list: &Place<'a>) -> Result<(Vec<Field>, Value), SchemaError> {
        let (mut fields, mut standalone, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for place in list.items()? {
            let name = place.child("name").unique(&mut taken)?;
            let (type_id, written) = self.parse(&place.child("type"))?;
            if place.value.get("default").is_some() {
                let default = place.child("default");
                self.defaults.push((id, fields.len(), type_id, default));
            }
            let mut members = place.members_but("type");
            members.insert("type".into(), written);
            standalone.push(members);
            fields.push(Field {
                name,
                aliases: place.aliases(),
                type_id,
                default: None,
            });
        }
        Ok((fields, standalone.into()))
    }

    fn union(&mut self, place: &Place<'a>) -> Parsed {
        let (mut ids, mut standalone, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for place in place.items()? {
            let (id, written) = self.parse(&place)?;
            let Type { name, kind, .. } = &self.types[id];
            if matches!(kind, Kind::Union(_)) {
                return Err(place.blame("a union may not hold a union"));
            }
            if !taken.insert(name.clone()) {
                return Err(place.blame(format_args!("the union holds {name} twice")));
            }
            ids.push(id);
            standalone.push(written);
        }
        let mut counts = [0; 6];
        for id in &ids {
            counts[self.json_type(*id) as usize] += 1;
        }
        // Once one branch is tagged, a bare object could be taken for a tag.
        if counts.iter().any(|count| *count > 1) {
            counts[JsonType::Object as usize] = 2;
        }
        let branches = ids.into_iter().map(|type_id| Branch {
            type_id,
            is_tagged: counts[self.json_type(type_id) as usize] > 1,
        });
        let kind = Kind::Union(branches.collect());
        Ok((self.add("union", kind), standalone.into()))
    }

    fn json_type(&self, id: usize) -> JsonType {
        let Type {
            name,
            kind,
            logical,
            ..
        } = &self.types[id];
        match (kind, logical) {
            (_, Some(Logical::Duration)) | (Kind::Record(_) | Kind::Map(_), _) => JsonType::Object,
            (Kind::Null, _) if name == "null" => JsonType::Null,
            // A record that is still being defined.
            (Kind::Null, _) => JsonType::Object,
            (Kind::Boolean, _) => JsonType::Boolean,
            (Kind::Array(_), _) => JsonType::Array,
            (Kind::Int | Kind::Long | Kind::Float | Kind::Double, None) => JsonType::Number,
            _ => JsonType::String,
        }
    }
}

enum JsonType {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

fn primitive(name: &str) -> Option<Kind> {
    Some(match name {
        "null" => Kind::Null,
        "boolean" => Kind::Boolean,
        "int" => Kind::Int,
        "long" => Kind::Long,
        "float" => Kind::Float,
        "double" => Kind::Double,
        "bytes" => Kind::Bytes,
        "string" => Kind::String,
        _ => return None,
    })
}

/// Avro has a logical type ignored where it is unknown or invalid.
fn logical(place: &Place<'_>, kind: &Kind) -> Result<Option<Logical>, SchemaError> {
    let name = place.value["logicalType"].as_str().unwrap_or_default();
    let (is_local, unit) = name
        .strip_prefix("local-")
        .map_or((false, name), |rest| (true, rest));
    let timestamp = |per_second| Logical::Timestamp {
        per_second,
        is_local,
    };
    Ok(Some(match (name, kind) {
        ("decimal", Kind::Bytes | Kind::Fixed(_)) => {
            let scale = place.value.get("scale").map_or(Some(0), Value::as_u64);
            match place.value["precision"].as_u64().zip(scale) {
                Some((precision, _)) if precision > MAX_PRECISION.into() => {
                    let reason = format_args!("a decimal has at most {MAX_PRECISION} digits");
                    return Err(place.blame(reason));
                }
                Some((precision @ 1.., scale)) if scale <= precision => Logical::Decimal {
                    precision: precision as u32,
                    scale: scale as u32,
                },
                _ => return Ok(None),
            }
        }
        ("big-decimal", Kind::Bytes) => Logical::BigDecimal,
        ("uuid", Kind::String | Kind::Fixed(16)) => Logical::Uuid,
        ("duration", Kind::Fixed(12)) => Logical::Duration,
        ("date", Kind::Int) => Logical::Date,
        ("time-millis", Kind::Int) => Logical::Time { per_second: 1_000 },
        ("time-micros", Kind::Long) => Logical::Time { per_second: MICROS },
        (_, Kind::Long) if unit == "timestamp-millis" => timestamp(1_000),
        (_, Kind::Long) if unit == "timestamp-micros" => timestamp(MICROS),
        (_, Kind::Long) if unit == "timestamp-nanos" => timestamp(NANOS),
        _ => return Ok(None),
    }))
}
