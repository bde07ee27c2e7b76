//! Turns the validator's error into a violation that names the field at fault.

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::temporal;
use super::text::{Node, Text};
use crate::Violation;

/// Why `validator` does not accept `root`.
#[cold]
pub(super) fn explain(validator: &Validator<Text>, root: Node<'_>) -> Violation {
    match validator.validate(root) {
        Err(error) => describe(&error),
        Ok(()) => Violation::new("schema", "does not match the schema"),
    }
}

fn describe(error: &ValidationError<'_>) -> Violation {
    let rule = error.kind().keyword();
    let violation = match (error.kind(), error.instance().as_ref()) {
        (Kind::AnyOf { context } | Kind::OneOfNotValid { context }, _)
            if let Some(cause) = intended_branch(error, context) =>
        {
            return describe(cause);
        }
        (
            Kind::Required {
                property: Value::String(name),
            },
            _,
        ) => Violation::new(rule, "a required property is missing").under(name),
        (
            Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected },
            _,
        ) if let Some(name) = unexpected.first() => {
            Violation::new(rule, "the schema allows no such property").under(name)
        }
        (Kind::Format { format }, Value::String(text))
            if format == "date-time"
                && let Err(fault) = temporal::timestamp(text) =>
        {
            fault.violation(text)
        }
        (Kind::BacktrackLimitExceeded { .. }, _) => Violation::new(
            "pattern",
            "a pattern with look-around or back-references takes too many steps on it",
        ),
        (_, Value::Array(_)) => Violation::new(rule, error.masked_with("the array")),
        (_, Value::Object(_)) => Violation::new(rule, error.masked_with("the object")),
        _ => Violation::new(rule, error),
    };
    violation.at(error.instance_path())
}

/// The first error of the only branch that takes values of this type, such as the branch of an
/// optional field that is not `null`.
fn intended_branch<'e>(
    union: &ValidationError<'_>,
    branches: &'e [Vec<ValidationError<'static>>],
) -> Option<&'e ValidationError<'static>> {
    let wrong_type = |error: &ValidationError<'_>| {
        matches!(error.kind(), Kind::Type { .. }) && error.instance_path() == union.instance_path()
    };
    let mut of_this_type = branches
        .iter()
        .filter(|errors| !errors.iter().any(wrong_type));
    match (of_this_type.next(), of_this_type.next()) {
        (Some(errors), None) => errors.first(),
        _ => None,
    }
}
