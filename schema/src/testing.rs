//! Fixtures that the crate's tests share.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{Columns, Part, RowBuilder, Rows, SchemaError, SchemaFolder, TopicSchema, Violation};

pub(crate) fn folder(files: &[(&str, &str)]) -> Result<SchemaFolder, SchemaError> {
    SchemaFolder::new(
        files
            .iter()
            .map(|(path, text)| ((*path).into(), (*text).into()))
            .collect(),
    )
}

/// The schema that `files` give the topic `t`.
pub(crate) fn topic(files: &[(&str, &str)]) -> TopicSchema {
    let source = folder(files)
        .unwrap()
        .schema_for("t", |_| false)
        .unwrap()
        .unwrap();
    TopicSchema::compile(&source).unwrap()
}

/// A topic whose values have `schema`.
pub(crate) fn values(schema: Value) -> TopicSchema {
    topic(&[("t-value.json", &schema.to_string())])
}

pub(crate) fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

pub(crate) fn check(schema: &TopicSchema, value: &str) -> Result<(), Violation> {
    schema.validator().check(None, Some(value.as_bytes()))
}

pub(crate) fn refusal(schema: &TopicSchema, value: &str) -> String {
    check(schema, value).unwrap_err().to_string()
}

/// The columns on one line, as `name: type`.
pub(crate) fn listing(columns: &Columns) -> String {
    let columns = columns
        .listing()
        .into_iter()
        .map(|(name, kind)| format!("{name}: {kind}"));
    columns.collect::<Vec<_>>().join(", ")
}

/// Checks and lands one value, and returns its row.
pub(crate) fn land(schema: &TopicSchema, value: &str) -> Value {
    land_record(schema, None, Some(value))
}

pub(crate) fn land_record(schema: &TopicSchema, key: Option<&str>, value: Option<&str>) -> Value {
    let (key, value) = (key.map(str::as_bytes), value.map(str::as_bytes));
    schema.validator().check(key, value).unwrap();
    let mut builder = RowBuilder::new(schema.columns());
    builder.append(schema, key, value).unwrap();
    table(schema.columns(), &builder.finish()).remove(0)
}

/// Each row as an object, with `_key`, `_extra` and `_unknown` where they are not null.
pub(crate) fn table(columns: &Columns, rows: &Rows) -> Vec<Value> {
    let fields = columns.fields();
    let types = |arrays: &[ArrayRef]| {
        arrays
            .iter()
            .map(|array| array.data_type().clone())
            .collect::<Vec<_>>()
    };
    assert!(
        fields
            .iter()
            .map(|field| field.data_type())
            .eq(&types(&rows.values))
    );
    assert!(
        columns
            .key_field()
            .iter()
            .map(|field| field.data_type())
            .eq(&types(rows.key.as_slice()))
    );
    let len = rows.values[0].len();
    for array in rows.values.iter().chain(&rows.key).chain(&rows.extra) {
        assert_eq!(array.len(), len);
        array.to_data().validate_full().unwrap();
    }
    let row = |at| {
        let values = fields
            .iter()
            .zip(&rows.values)
            .map(|(field, array)| (field.name().as_str(), cell(array, at)));
        let others = [
            ("_key", &rows.key),
            ("_extra", &rows.extra),
            ("_unknown", &rows.unknown_fields),
        ]
        .into_iter();
        let others = others.filter_map(|(name, array)| Some((name, cell(array.as_ref()?, at))));
        values
            .chain(others.filter(|(_, value)| !value.is_null()))
            .collect()
    };
    (0..len).map(row).collect()
}

/// One cell. A date is its days, and a timestamp its microseconds.
pub(crate) fn cell(array: &dyn Array, at: usize) -> Value {
    match array.data_type() {
        _ if array.is_null(at) => Value::Null,
        DataType::Boolean => array.as_boolean().value(at).into(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(at).into(),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(at).into(),
        DataType::Float32 => array.as_primitive::<Float32Type>().value(at).into(),
        DataType::Decimal128(..) => array
            .as_primitive::<Decimal128Type>()
            .value_as_string(at)
            .into(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(at).into(),
        DataType::Date32 => array.as_primitive::<Date32Type>().value(at).into(),
        DataType::Timestamp(..) => array
            .as_primitive::<TimestampMicrosecondType>()
            .value(at)
            .into(),
        DataType::Utf8 => array.as_string::<i32>().value(at).into(),
        DataType::Binary => array.as_binary::<i32>().value(at).into(),
        DataType::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            columns
                .map(|(field, column)| (field.name(), cell(column, at)))
                .collect()
        }
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(at);
            (0..elements.len()).map(|at| cell(&elements, at)).collect()
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(at);
            let key = |at| entries.column(0).as_string::<i32>().value(at);
            let map: Value = (0..entries.len())
                .map(|at| (key(at), cell(entries.column(1), at)))
                .collect();
            assert_eq!(
                map.as_object().unwrap().len(),
                entries.len(),
                "a map repeats a key"
            );
            map
        }
        other => panic!("no column has the type {other}"),
    }
}

/// The same cases on every run, unless `PROPTEST_RNG_SEED` and `PROPTEST_CASES` ask for others.
pub(crate) fn seeded() -> ProptestConfig {
    let config = ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    match config.rng_seed {
        RngSeed::Random => ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..config
        },
        RngSeed::Fixed(_) => config,
    }
}

/// Few names, so that values and schemas meet.
pub(crate) fn any_name() -> impl Strategy<Value = String> + Clone {
    prop::sample::select(&["a", "b", "c", "value", "é\"\n/~"][..]).prop_map(str::to_owned)
}

pub(crate) fn any_scalar() -> impl Strategy<Value = Value> + Clone {
    let moments = [
        "2024-02-29",
        "2024-02-29T23:59:59.123456-08:00",
        "0001-01-01T00:00:00Z",
    ];
    prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-2..3).prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-4..5).prop_map(|halves| Value::from(f64::from(halves) / 2.0)),
        prop::num::f64::NORMAL
            .prop_filter("whole", |number| number.fract() != 0.0)
            .prop_map(Value::from),
        prop::collection::vec(any::<char>(), 0..12).prop_map(|text| String::from_iter(text).into()),
        prop::sample::select(moments.to_vec()).prop_map(Value::from),
    ]
}

pub(crate) fn any_value() -> impl Strategy<Value = Value> + Clone {
    any_scalar().prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((any_name(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// The value that `json` stands for, in the schema's binary format.
pub(crate) fn encode(schema: &TopicSchema, json: &Value) -> Vec<u8> {
    let encoded = schema.encode_json(Part::Value, &json.to_string());
    encoded.unwrap().unwrap()
}

/// Checks and lands one binary value, and returns its row.
pub(crate) fn land_bytes(schema: &TopicSchema, value: &[u8]) -> Value {
    schema.validator().check(None, Some(value)).unwrap();
    let mut builder = RowBuilder::new(schema.columns());
    builder.append(schema, None, Some(value)).unwrap();
    table(schema.columns(), &builder.finish()).remove(0)
}

pub(crate) fn refusal_of_bytes(schema: &TopicSchema, value: &[u8]) -> String {
    let verdict = schema.validator().check(None, Some(value));
    verdict.unwrap_err().to_string()
}

/// Edits of a record's bytes: where, how many to remove, and what to put there.
pub(crate) type Damage = Vec<(prop::sample::Index, usize, Vec<u8>)>;

pub(crate) fn any_damage() -> impl Strategy<Value = Damage> {
    let byte = prop_oneof![0..12_u8, any::<u8>()];
    let edit = (
        any::<prop::sample::Index>(),
        0..3_usize,
        prop::collection::vec(byte, 0..3),
    );
    prop::collection::vec(edit, 1..3)
}

/// Asserts that a damaged `sample` lands just if it is accepted, and spoils no neighbouring row.
pub(crate) fn assert_damage_is_contained(schema: &TopicSchema, sample: &[u8], damage: Damage) {
    let mut damaged = sample.to_vec();
    for (index, removed, inserted) in damage {
        let start = index.index(damaged.len());
        damaged.splice(start..damaged.len().min(start + removed), inserted);
    }
    let verdict = schema.validator().check(None, Some(&damaged));
    let mut builder = RowBuilder::new(schema.columns());
    assert_eq!(builder.append(schema, None, Some(&damaged)), verdict);
    builder.append(schema, None, Some(sample)).unwrap();
    let rows = table(schema.columns(), &builder.finish());
    assert_eq!(rows.len(), 1 + usize::from(verdict.is_ok()));
    assert_eq!(rows.last(), Some(&land_bytes(schema, sample)));
    if let Ok(json) = schema.decode_to_json(Part::Value, &damaged) {
        serde_json::from_slice::<Value>(&json.unwrap()).unwrap();
    }
}
