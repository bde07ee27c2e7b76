//! Whether one JSON Schema accepts all that another does, judged keyword by keyword.
//!
//! A property that only the reader declares is taken not to occur, so adding an optional property
//! is compatible even where the writer allows undeclared ones.

use std::collections::HashSet;

use referencing::Resolver;
use serde_json::Value;

use super::library::Linked;
use crate::{Document, SchemaError};

const LOWER_BOUNDS: [&str; 6] = [
    "minimum",
    "exclusiveMinimum",
    "minLength",
    "minItems",
    "minProperties",
    "minContains",
];
const UPPER_BOUNDS: [&str; 6] = [
    "maximum",
    "exclusiveMaximum",
    "maxLength",
    "maxItems",
    "maxProperties",
    "maxContains",
];
/// Keywords that a reader may drop, but neither add nor change.
#[rustfmt::skip]
const FIXED: [&str; 17] = [
    "pattern", "format", "multipleOf", "uniqueItems", "contains", "prefixItems", "additionalItems",
    "patternProperties", "propertyNames", "dependencies", "dependentRequired", "dependentSchemas",
    "not", "if", "then", "else", "unevaluatedProperties",
];
const MAX_STEPS: usize = 100_000;
const MAX_DEPTH: usize = 500;

pub(crate) fn cannot_read(
    reader: &Document,
    writer: &Document,
) -> Result<Vec<String>, SchemaError> {
    let linked = (Linked::from_source(reader)?, Linked::from_source(writer)?);
    let root = |linked, document: &Document| {
        let (schema, resolver, _) = Linked::lookup(linked, &document.pointer)?.into_inner();
        Ok::<_, SchemaError>(Place { schema, resolver })
    };
    let (reader, writer) = (root(&linked.0, reader)?, root(&linked.1, writer)?);
    Ok(Comparison::default().compare(&reader, &writer, "#"))
}

/// A subschema, and what resolves its references.
#[derive(Clone)]
struct Place<'a> {
    schema: &'a Value,
    resolver: Resolver<'a>,
}

impl<'a> Place<'a> {
    fn with(&self, schema: &'a Value) -> Self {
        let resolver = self.resolver.clone();
        Self { schema, resolver }
    }

    fn child(&self, keyword: &str) -> Self {
        self.with(self.schema.get(keyword).unwrap_or(&Value::Bool(true)))
    }

    fn list(&self, keyword: &str) -> &'a [Value] {
        self.schema[keyword].as_array().map_or(&[], Vec::as_slice)
    }

    fn branches(&self, keywords: &[&str]) -> Vec<Self> {
        let branches = keywords.iter().flat_map(|keyword| self.list(keyword));
        branches.map(|branch| self.with(branch)).collect()
    }

    /// The subschemas that apply together with this one.
    fn conjuncts(&self) -> Vec<Self> {
        let reference = self.schema["$ref"].as_str();
        let target = reference.and_then(|target| self.resolver.lookup(target).ok());
        let target = target.map(|target| {
            let (schema, resolver, _) = target.into_inner();
            Self { schema, resolver }
        });
        target
            .into_iter()
            .chain(self.branches(&["allOf"]))
            .collect()
    }

    /// The value of `type` or `enum` as a list, if the keyword is there.
    fn choices(&self, keyword: &str) -> Option<&'a [Value]> {
        match (self.schema.get("const"), self.schema.get(keyword)) {
            (Some(only), _) if keyword == "enum" => Some(std::slice::from_ref(only)),
            (_, Some(Value::Array(choices))) => Some(choices),
            (_, only) => only.map(std::slice::from_ref),
        }
    }
}

#[derive(Default)]
struct Comparison {
    /// The pairs being compared. Meeting one again is a recursion, which adds nothing.
    open: HashSet<(*const Value, *const Value)>,
    steps: usize,
}

impl Comparison {
    fn compare(&mut self, reader: &Place<'_>, writer: &Place<'_>, path: &str) -> Vec<String> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.open.len() > MAX_DEPTH {
            return vec![format!("{path}: the schemas are too involved to compare")];
        }
        let pair = (reader.schema as *const _, writer.schema as *const _);
        if *writer.schema == false || !self.open.insert(pair) {
            return Vec::new();
        }
        let faults = self.combinations(reader, writer, path);
        self.open.remove(&pair);
        faults
    }

    fn combinations(&mut self, reader: &Place<'_>, writer: &Place<'_>, path: &str) -> Vec<String> {
        const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

        let mut faults = Vec::new();
        for conjunct in reader.conjuncts() {
            faults.extend(self.compare(&conjunct, writer, path));
        }
        let mut own = self.keywords(reader, writer, path);
        let accepts = |branch: &Place<'_>| self.compare(branch, writer, path).is_empty();
        let branches = reader.branches(&UNIONS);
        if !branches.is_empty() && !branches.iter().any(accepts) {
            own.push(format!("{path}: no branch of the reader's union fits"));
        }
        faults.extend(own);
        if faults.is_empty() {
            return faults;
        }
        // The writer's other subschemas may narrow it to what the reader accepts.
        let mut fits = |narrower: &Place<'_>| self.compare(reader, narrower, path);
        let branches = writer.branches(&UNIONS);
        if !branches.is_empty() {
            faults = branches.iter().flat_map(&mut fits).collect();
        }
        let narrowed = writer.conjuncts().iter().map(fits).min_by_key(Vec::len);
        narrowed.filter(|_| !faults.is_empty()).unwrap_or(faults)
    }

    fn keywords(&mut self, reader: &Place<'_>, writer: &Place<'_>, path: &str) -> Vec<String> {
        let mut faults = Vec::new();
        let mut fault = |what: String| faults.push(format!("{path}: {what}"));
        if *reader.schema == false {
            fault("the reader does not allow it".into());
        }
        for keyword in ["type", "enum"] {
            let Some(allowed) = reader.choices(keyword) else {
                continue;
            };
            let allowed: HashSet<_> = allowed.iter().collect();
            let widens = keyword == "type" && allowed.iter().any(|name| *name == "number");
            let fits = |one: &Value| allowed.contains(one) || widens && one == "integer";
            if !writer
                .choices(keyword)
                .is_some_and(|sent| sent.iter().all(fits))
            {
                fault(format!("the reader's {keyword} is narrower"));
            }
        }
        for (keywords, sign) in [(LOWER_BOUNDS, 1.0), (UPPER_BOUNDS, -1.0)] {
            for keyword in keywords {
                let bound = |place: &Place<'_>| Some(place.schema[keyword].as_f64()? * sign);
                if bound(reader) > bound(writer) {
                    fault(format!("the reader's {keyword} is tighter"));
                }
            }
        }
        for keyword in FIXED {
            let wanted = reader.schema.get(keyword);
            if wanted.is_some() && wanted != writer.schema.get(keyword) {
                fault(format!("the reader adds or changes {keyword}"));
            }
        }
        let always_sent: HashSet<_> = writer.list("required").iter().collect();
        for name in reader.list("required") {
            if !always_sent.contains(name) {
                fault(format!("only the reader requires {name}"));
            }
        }
        for (name, sent) in writer.schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
        {
            let declared = reader.schema["properties"].get(name);
            let taken = declared.or(reader.schema.get("additionalProperties"));
            if let Some(taken) = taken {
                let path = format!("{path}/{name}");
                faults.extend(self.compare(&reader.with(taken), &writer.with(sent), &path));
            }
        }
        for keyword in ["items", "additionalProperties"] {
            if reader.schema.get(keyword).is_some() {
                let path = format!("{path}/{keyword}");
                faults.extend(self.compare(&reader.child(keyword), &writer.child(keyword), &path));
            }
        }
        faults
    }
}

#[cfg(test)]
mod tests {
    use crate::{Document, Format};

    #[test]
    fn long_lists_that_differ_by_one_name_are_told_apart() {
        let listing = |keyword: &str, count: u32| {
            let names = Vec::from_iter((0..count).map(|number| number.to_string()));
            let text = serde_json::json!({ keyword: names }).to_string();
            Document::new(Format::JsonSchema, &text, [])
        };
        let [fewer, more] = [50_000, 50_001].map(|count| listing("enum", count));
        assert!(more.cannot_read(&fewer).unwrap().is_empty());
        assert_eq!(
            fewer.cannot_read(&more).unwrap(),
            ["#: the reader's enum is narrower"]
        );

        let [fewer, more] = [50_000, 50_001].map(|count| listing("required", count));
        assert!(fewer.cannot_read(&more).unwrap().is_empty());
        assert_eq!(
            more.cannot_read(&fewer).unwrap(),
            [r#"#: only the reader requires "50000""#]
        );
    }
}
