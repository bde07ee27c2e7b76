//! What a record holds that its schema has no column for.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Part;
use crate::json::{Extra, KEY_MEMBER};
use crate::protobuf::UnknownField;

/// The leftovers of the row being built.
#[derive(Default)]
pub(crate) struct Leftovers {
    /// The undeclared properties of JSON.
    pub extra: Extra,
    /// The raw bytes of Protobuf's unknown fields, by path.
    pub unknown_fields: Extra,
}

impl Leftovers {
    pub(crate) fn clear(&mut self) {
        self.extra.clear();
        self.unknown_fields.clear();
    }

    pub(crate) fn add_unknown(&mut self, part: Part, fields: Vec<UnknownField>) {
        for UnknownField { path, raw } in fields {
            let path = match part {
                Part::Key => format!("{KEY_MEMBER}.{path}"),
                Part::Value => path,
            };
            let raw = BASE64_STANDARD.encode(raw);
            self.unknown_fields.add_text(&path, &raw);
        }
    }
}
