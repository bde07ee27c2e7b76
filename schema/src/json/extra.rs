//! The text of `_extra`: a row's undeclared properties, each at the path that it had in the record.

use super::shape::Shape;
use super::text::{Json, Members, Name, Node, separate, write_name, write_string};
use crate::Part;
use crate::columns::VALUE_COLUMN;

/// The member that holds what the key does not declare.
pub(crate) const KEY_MEMBER: &str = "_kafka_key";

/// The `_extra` of the row being built.
#[derive(Default)]
pub(crate) struct Extra {
    /// An object that is still open.
    text: Vec<u8>,
}

impl Extra {
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.text.push(b'{');
    }

    /// Adds what is undeclared in a key or a value.
    pub(crate) fn add(&mut self, part: Part, shape: &Shape, node: Node<'_>) {
        match (part, shape) {
            (Part::Key, _) => self.member(KEY_MEMBER, Some(shape), node),
            (Part::Value, Shape::Struct(_)) => self.add_record(shape, node),
            (Part::Value, _) => self.member(VALUE_COLUMN, Some(shape), node),
        }
    }

    pub(crate) fn add_text(&mut self, name: &str, text: &str) {
        write_name(name, &mut self.text);
        write_string(text, &mut self.text);
    }

    /// Adds what is undeclared in a value whose fields are the top-level columns.
    fn add_record(&mut self, shape: &Shape, node: Node<'_>) {
        let (Shape::Struct(fields), Json::Object(members)) = (shape, node.read()) else {
            return;
        };
        for (name, value) in members {
            // One more underscore keeps the value's own properties apart from the key's member.
            if name
                .text
                .strip_suffix(KEY_MEMBER)
                .is_some_and(|rest| rest.bytes().all(|b| b == b'_'))
            {
                self.member(&format!("_{}", name.text), fields.get(name), value);
            } else {
                self.member(name.text, fields.get(name), value);
            }
        }
    }

    /// The row's text, or `None` if nothing was added.
    pub(crate) fn finish(&mut self) -> Option<&[u8]> {
        self.close(1, b'}').then_some(&self.text)
    }

    /// Writes all of a member that has no shape, and what is undeclared in one that has.
    fn member(&mut self, name: &str, shape: Option<&Shape>, value: Node<'_>) {
        let start = self.text.len();
        match shape {
            None => {
                write_name(name, &mut self.text);
                value.write(&mut self.text);
            }
            Some(shape @ (Shape::Struct(_) | Shape::List(_) | Shape::Map(_))) => {
                write_name(name, &mut self.text);
                if !self.within(shape, value) {
                    self.text.truncate(start);
                }
            }
            Some(_) => {}
        }
    }

    /// Writes what is undeclared inside `node`. If that is nothing, returns false, and the caller
    /// takes back what was written.
    fn within(&mut self, shape: &Shape, node: Node<'_>) -> bool {
        match (shape, node.read()) {
            (Shape::Struct(fields), Json::Object(members)) => {
                self.object(members, |name| fields.get(name))
            }
            (Shape::Map(value), Json::Object(members)) => self.object(members, |_| Some(value)),
            (Shape::List(shape), Json::Array(elements)) => {
                self.text.push(b'[');
                let empty = self.text.len();
                let mut needed = empty;
                for element in elements {
                    separate(&mut self.text);
                    let start = self.text.len();
                    if self.within(shape, element) {
                        needed = self.text.len();
                    } else {
                        // A null keeps the later elements at their indexes.
                        self.text.truncate(start);
                        self.text.extend_from_slice(b"null");
                    }
                }
                self.text.truncate(needed);
                self.close(empty, b']')
            }
            _ => false,
        }
    }

    fn object<'s>(
        &mut self,
        members: Members<'_>,
        shape_of: impl Fn(Name<'_>) -> Option<&'s Shape>,
    ) -> bool {
        self.text.push(b'{');
        let empty = self.text.len();
        for (name, value) in members {
            self.member(name.text, shape_of(name), value);
        }
        self.close(empty, b'}')
    }

    /// Closes a container, and tells whether the text grew since it was `empty`.
    fn close(&mut self, empty: usize, bracket: u8) -> bool {
        self.text.push(bracket);
        self.text.len() > empty + 1
    }
}
