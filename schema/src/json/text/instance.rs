//! A parsed text as an instance that the `jsonschema` crate validates.

use std::borrow::Cow;
use std::cell::Cell;

use jsonschema::JsonType;
use jsonschema::json::{self as traits, JsonNumber, NodeIdentity, cmp};
use jsonschema_value::LazyInstance;
use serde_json::Value;

use super::{Elements, Json, Members, Name, Node, Number, Tag, fingerprint, with_string};

/// To explain a failed `anyOf`, the validator builds every error of every branch: half a million
/// for one large array. After this many, containers look empty to it. The verdict is known by then.
const MAX_ERRORS: u32 = 32;

/// How much of a string an error quotes.
const MAX_QUOTED_CHARS: usize = 48;

/// Names this representation to the validator.
pub struct Text;

impl traits::Json for Text {
    type Node<'a> = Node<'a>;
    type PreparedKey = (u32, String);
    type StringBuffer = ();

    // A lookup may walk the whole object, so one pass over its members is never worse.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(name: &str) -> Self::PreparedKey {
        (fingerprint(name), name.to_owned())
    }

    fn with_string_node<T>((): &mut (), text: &str, read: impl FnOnce(Node<'_>) -> T) -> T {
        with_string(text, read)
    }
}

impl<'a> traits::Node<'a, Text> for Node<'a> {
    type Object = Object<'a>;
    type Array = Elements<'a>;
    type Number = Number<'a>;

    #[inline]
    fn as_object(&self) -> Option<Object<'a>> {
        let Json::Object(all) = self.read() else {
            return None;
        };
        Some(Object {
            all,
            after_last_found: Cell::new(all),
        })
    }

    #[inline]
    fn as_array(&self) -> Option<Elements<'a>> {
        let Json::Array(elements) = self.read() else {
            return None;
        };
        Some(elements)
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.is_string().then(|| Cow::Borrowed(self.text()))
    }

    #[inline]
    fn as_number(&self) -> Option<Number<'a>> {
        let Json::Number(number) = self.read() else {
            return None;
        };
        Some(number)
    }

    #[inline]
    fn as_boolean(&self) -> Option<bool> {
        let Json::Boolean(value) = self.read() else {
            return None;
        };
        Some(value)
    }

    #[inline]
    fn is_null(&self) -> bool {
        self.token().tag == Tag::Null
    }

    #[inline]
    fn is_number(&self) -> bool {
        self.json_type() == JsonType::Number
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        match self.token().tag {
            Tag::Null => JsonType::Null,
            Tag::False | Tag::True => JsonType::Boolean,
            Tag::Integer | Tag::Decimal => JsonType::Number,
            Tag::String | Tag::Unescaped => JsonType::String,
            Tag::Array => JsonType::Array,
            Tag::Object => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match (self.read(), expected) {
            (Json::Null, Value::Null) => true,
            (Json::Boolean(value), Value::Bool(expected)) => value == *expected,
            (Json::Number(number), Value::Number(expected)) => {
                cmp::equal_numbers(&number, expected)
            }
            (Json::String(text), Value::String(expected)) => text == expected,
            (Json::Array(elements), Value::Array(expected)) => {
                elements.left == expected.len()
                    && elements
                        .zip(expected)
                        .all(|(element, other)| element.equals_value(other))
            }
            (Json::Object(mut members), Value::Object(expected)) => {
                members.len() == expected.len()
                    && members.all(|(name, value)| {
                        expected
                            .get(name.text)
                            .is_some_and(|other| value.equals_value(other))
                    })
            }
            _ => false,
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        let owned = |node: Node<'_>| node.to_value().into_owned();
        Cow::Owned(match self.read() {
            Json::Null => Value::Null,
            Json::Boolean(value) => value.into(),
            Json::Number(number) => number.to_number().into_owned().into(),
            Json::String(text) => text.into(),
            Json::Array(elements) => elements.map(owned).collect(),
            Json::Object(members) => members
                .map(|(name, value)| (name.text, owned(value)))
                .collect(),
        })
    }

    /// What an error keeps of the value: a container's type, or the start of a scalar.
    fn lazy_value(&self) -> LazyInstance<'a> {
        self.document
            .errors
            .update(|errors| errors.saturating_add(1));
        LazyInstance::Ready(match self.read() {
            Json::Array(_) => Cow::Owned(Value::Array(Vec::new())),
            Json::Object(_) => Cow::Owned(Value::Object(serde_json::Map::new())),
            Json::String(text) => Cow::Owned(match text.char_indices().nth(MAX_QUOTED_CHARS) {
                Some((end, _)) => format!("{}...", &text[..end]).into(),
                None => text.into(),
            }),
            _ => self.to_value(),
        })
    }

    #[inline]
    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(std::ptr::from_ref(self.token()).addr()))
    }
}

impl<'a> traits::Array<'a, Text> for Elements<'a> {
    type Node = Node<'a>;
    type ElementsIter = UntilExplained<'a, Self>;

    fn len(&self) -> usize {
        self.left
    }

    fn elements(&self) -> Self::ElementsIter {
        UntilExplained {
            items: *self,
            errors: &self.document.errors,
        }
    }
}

pub struct Object<'a> {
    all: Members<'a>,
    /// Schemas tend to name properties in the order that records have them.
    after_last_found: Cell<Members<'a>>,
}

impl<'a> traits::Object<'a, Text> for Object<'a> {
    type Node = Node<'a>;
    type MemberName = Name<'a>;
    type MembersIter = UntilExplained<'a, Members<'a>>;

    fn len(&self) -> usize {
        self.all.len()
    }

    #[inline]
    fn get(&self, (fingerprint, text): &(u32, String)) -> Option<Node<'a>> {
        let find = |mut members: Members<'a>| {
            while let Some((name, value)) = members.next_nodes() {
                if name.token().detail == *fingerprint && name.text() == text {
                    self.after_last_found.set(members);
                    return Some(value);
                }
            }
            None
        };
        let later = self.after_last_found.get();
        find(later).or_else(|| {
            find(Members(Elements {
                left: self.len() - later.len(),
                ..self.all.0
            }))
        })
    }

    #[inline]
    fn members(&self) -> Self::MembersIter {
        UntilExplained {
            items: self.all,
            errors: &self.all.0.document.errors,
        }
    }
}

/// The contents of a container, cut short after [`MAX_ERRORS`].
pub struct UntilExplained<'a, I> {
    items: I,
    errors: &'a Cell<u32>,
}

impl<I: Iterator> Iterator for UntilExplained<'_, I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        if self.errors.get() > MAX_ERRORS {
            None
        } else {
            self.items.next()
        }
    }
}

impl AsRef<str> for Name<'_> {
    fn as_ref(&self) -> &str {
        self.text
    }
}

impl<'a> From<Name<'a>> for Cow<'a, str> {
    fn from(name: Name<'a>) -> Self {
        Cow::Borrowed(name.text)
    }
}
