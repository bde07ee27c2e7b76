//! Random schemas and values: what is valid is accepted, lands, and reads back equal.

use chrono::{DateTime, NaiveDate};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Map, Value, json};

use super::RowBuilder;
use crate::columns::ColumnType;
use crate::testing::{any_name, any_scalar, any_value, check, seeded, table, values};
use crate::{Inference, Part, TopicSchema};

/// A schema, and a source of values that mostly obey it.
#[derive(Clone, Debug)]
struct Described(Value, BoxedStrategy<Value>);

fn any_schema() -> impl Strategy<Value = Described> {
    let typed = |name: &str, keep: fn(&Value) -> bool| {
        Described(
            json!({"type": name}),
            any_scalar().prop_filter("type", keep).boxed(),
        )
    };
    let formatted = |format: &str, text: &str| {
        Described(
            json!({"type": "string", "format": format}),
            Just(text.into()).boxed(),
        )
    };
    let leaves = select(vec![
        typed("boolean", Value::is_boolean),
        typed("integer", Value::is_i64),
        typed("number", Value::is_number),
        typed("string", Value::is_string),
        typed("null", Value::is_null),
        formatted("date", "1969-07-20"),
        formatted("date-time", "1969-07-20T21:17:40.25+01:00"),
        Described(json!({}), any_value().boxed()),
    ]);
    let literal =
        any_value().prop_map(|value| Described(json!({"enum": [value]}), Just(value).boxed()));
    prop_oneof![8 => leaves, 1 => literal].prop_recursive(4, 24, 3, |inner| {
        let properties = prop::collection::btree_map(any_name(), inner.clone(), 0..4);
        prop_oneof![
            3 => (properties, any::<bool>()).prop_map(|(properties, open)| record(properties.into_iter().collect(), open)),
            1 => inner.clone().prop_map(|Described(schema, value)| {
                let array = prop::collection::vec(value, 0..3).prop_map(Value::from);
                Described(json!({"type": "array", "items": schema}), array.boxed())
            }),
            1 => inner.clone().prop_map(|Described(schema, value)| {
                let map = prop::collection::vec((any_name(), value), 0..3).prop_map(Value::from_iter);
                Described(json!({"type": "object", "additionalProperties": schema}), map.boxed())
            }),
            2 => (select(vec!["anyOf", "oneOf", "allOf"]), inner.clone(), inner).prop_map(|(keyword, a, b)| {
                Described(json!({keyword: [a.0, b.0]}), prop_oneof![a.1, b.1].boxed())
            }),
        ]
    })
}

fn record(properties: Vec<(String, Described)>, open: bool) -> Described {
    let schemas: Value = properties
        .iter()
        .map(|(name, described)| (name, described.0.clone()))
        .collect();
    let declared = properties
        .into_iter()
        .map(|(name, described)| prop::option::weighted(0.8, (Just(name), described.1)));
    let others = prop::collection::vec((any_name(), any_value()), 0..=usize::from(open));
    let value = (others, declared.collect::<Vec<_>>()).prop_map(|(others, declared)| {
        others
            .into_iter()
            .chain(declared.into_iter().flatten())
            .collect()
    });
    Described(
        json!({"type": "object", "properties": schemas, "additionalProperties": open}),
        value.boxed(),
    )
}

/// Asserts that `cell` and `extra` together hold all of `value`, and no more.
fn assert_holds(kind: &ColumnType, value: &Value, cell: &Value, extra: &Value) {
    let text = || value.as_str().unwrap();
    let expected = match kind {
        _ if value.is_null() => Value::Null,
        ColumnType::Struct(columns) => {
            let mut undeclared = value.as_object().unwrap().clone();
            let mut extras = extra.as_object().cloned().unwrap_or_else(Map::new);
            for column in columns {
                let take =
                    |members: &mut Map<_, _>| members.remove(&column.name).unwrap_or_default();
                assert_holds(
                    &column.kind,
                    &take(&mut undeclared),
                    &cell[&column.name],
                    &take(&mut extras),
                );
            }
            assert!(cell.is_object());
            return assert_eq!(extras, undeclared);
        }
        ColumnType::List(kind) => {
            let elements = value.as_array().unwrap();
            assert_eq!(cell.as_array().unwrap().len(), elements.len());
            return (0..elements.len())
                .for_each(|at| assert_holds(kind, &value[at], &cell[at], &extra[at]));
        }
        ColumnType::Map(_, kind) => {
            let names = value.as_object().unwrap().keys();
            assert!(names.clone().eq(cell.as_object().unwrap().keys()));
            return names
                .for_each(|name| assert_holds(kind, &value[name], &cell[name], &extra[name]));
        }
        ColumnType::Json => value.to_string().into(),
        ColumnType::Double => value.as_f64().into(),
        ColumnType::Int64 if value.is_f64() => (value.as_f64().unwrap() as i64).into(),
        ColumnType::Date => text().parse::<NaiveDate>().unwrap().to_epoch_days().into(),
        ColumnType::Timestamp => DateTime::parse_from_rfc3339(text())
            .unwrap()
            .timestamp_micros()
            .into(),
        _ => value.clone(),
    };
    assert_eq!((cell, extra), (&expected, &Value::Null));
}

/// Appends all of `samples` and asserts that those which fit, `valid` among them, read back equal.
fn assert_lands(schema: &TopicSchema, samples: &[Value], valid: impl Fn(&Value) -> bool) {
    let mut builder = RowBuilder::new(schema.columns());
    let mut landed = Vec::new();
    for sample in samples {
        let text = format!("{sample:#}");
        let verdict = check(schema, &text);
        assert_eq!(verdict.is_ok(), valid(sample), "{text}: {verdict:?}");
        match builder.append(schema, None, Some(text.as_bytes())) {
            Ok(()) => landed.push(sample),
            Err(violation) => assert!(verdict.is_err(), "{text}: {violation}"),
        }
    }
    let rows = table(schema.columns(), &builder.finish());
    assert_eq!(rows.len(), landed.len());
    let kind = schema.part(Part::Value).unwrap().latest().column();
    for (sample, row) in landed.into_iter().zip(rows) {
        let extra: Value = row["_extra"]
            .as_str()
            .map_or(Value::Null, |text| text.parse().unwrap());
        match kind {
            ColumnType::Struct(_) if sample.is_null() => {
                assert_holds(kind, &json!({}), &row, &extra)
            }
            ColumnType::Struct(_) => assert_holds(kind, sample, &row, &extra),
            _ => assert_holds(kind, sample, &row["value"], &extra["value"]),
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn valid_values_land_and_read_back_equal(
        (schema, samples) in any_schema().prop_flat_map(|Described(schema, value)| {
            (Just(schema), prop::collection::vec(prop_oneof![4 => value, 1 => any_value()], 12))
        }),
    ) {
        let options = jsonschema::options().should_validate_formats(true);
        let (strict, lenient) = (options.build(&schema).unwrap(), jsonschema::validator_for(&schema).unwrap());
        // A format counts only where it types a column, so leave out the samples that turn on one.
        let samples: Vec<_> = samples.into_iter().filter(|sample| strict.is_valid(sample) == lenient.is_valid(sample)).collect();
        assert_lands(&values(schema), &samples, |sample| strict.is_valid(sample));
    }

    #[test]
    fn inferred_schema_takes_all_of_its_samples(
        samples in any_schema().prop_flat_map(|described| prop::collection::vec(described.1, 0..6)),
    ) {
        let mut inference = Inference::default();
        samples.iter().for_each(|sample| inference.add(sample.to_string().as_bytes()).unwrap());
        let schema = crate::testing::topic(&[("t.json", &inference.schema().to_string())]);
        assert_lands(&schema, &samples, |_| true);
    }
}
