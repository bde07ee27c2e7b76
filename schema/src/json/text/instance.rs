//! A parsed text as an instance that the `jsonschema` crate validates.

use std::borrow::Cow;
use std::cell::Cell;

use jsonschema::JsonType;
use jsonschema::json::{self as traits, JsonNumber, NodeIdentity, cmp};
use jsonschema_value::LazyInstance;
use serde_json::Value;

use super::{Elements, Json, Members, Name, Node, Number, Tag, with_string, write_name};

/// To explain a failed `anyOf`, the validator builds every error of every branch: half a million
/// for one large array. After this many, containers look empty to it. The verdict is known by then.
const MAX_ERRORS: u32 = 32;

/// How much of a string an error quotes.
const MAX_QUOTED_CHARS: usize = 48;

/// Names this representation to the validator.
pub(crate) struct Text;

impl traits::Json for Text {
    type Node<'a> = Node<'a>;
    type PreparedKey = (u32, String);
    type StringBuffer = ();

    // Lookups are cheap, above all in the order of the members.
    const MEMBERS_PER_PROPERTY: usize = 0;
    const ACYCLIC: bool = true;

    fn prepare_key(name: &str) -> Self::PreparedKey {
        (Name::new(name).fingerprint, name.to_owned())
    }

    fn with_string_node<T>((): &mut (), text: &str, read: impl FnOnce(Node<'_>) -> T) -> T {
        with_string(text, read)
    }
}

impl<'a> traits::Node<'a, Text> for Node<'a> {
    type Object = Object<'a>;
    type Array = Elements<'a>;
    type Number = Number<'a>;

    #[inline(always)]
    fn as_object(&self) -> Option<Object<'a>> {
        (self.token().tag == Tag::Object).then(|| Object {
            node: *self,
            unasked: Cell::new(Members(self.contents())),
        })
    }

    #[inline(always)]
    fn as_array(&self) -> Option<Elements<'a>> {
        (self.token().tag == Tag::Array).then(|| self.contents())
    }

    #[inline(always)]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.is_string().then(|| Cow::Borrowed(self.text()))
    }

    #[inline(always)]
    fn as_number(&self) -> Option<Number<'a>> {
        let Json::Number(number) = self.read() else {
            return None;
        };
        Some(number)
    }

    #[inline(always)]
    fn as_boolean(&self) -> Option<bool> {
        let Json::Boolean(value) = self.read() else {
            return None;
        };
        Some(value)
    }

    #[inline(always)]
    fn is_null(&self) -> bool {
        self.token().tag == Tag::Null
    }

    #[inline(always)]
    fn is_number(&self) -> bool {
        self.json_type() == JsonType::Number
    }

    #[inline(always)]
    fn json_type(&self) -> JsonType {
        match self.token().tag {
            Tag::Null => JsonType::Null,
            Tag::False | Tag::True => JsonType::Boolean,
            Tag::Integer | Tag::Fraction | Tag::Decimal => JsonType::Number,
            Tag::String | Tag::Unescaped => JsonType::String,
            Tag::Array => JsonType::Array,
            Tag::Object => JsonType::Object,
        }
    }

    #[inline(always)]
    fn is_string(&self) -> bool {
        matches!(self.token().tag, Tag::String | Tag::Unescaped)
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

    #[inline(always)]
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

    // The default hashes so loosely that a record can make it compare every pair.
    fn is_unique(&self) -> bool {
        let mut text = Vec::new();
        let write = |element| {
            let start = text.len();
            write_canonical(element, &mut text);
            start..text.len()
        };
        let mut spans: Vec<_> = self.map(write).collect();
        spans.sort_unstable_by_key(|span| &text[span.clone()]);
        spans
            .windows(2)
            .all(|pair| text[pair[0].clone()] != text[pair[1].clone()])
    }
}

/// Appends a text that is the same for equal values, and only for them.
fn write_canonical(node: Node<'_>, out: &mut Vec<u8>) {
    match node.read() {
        Json::Number(number) => out.extend_from_slice(number.to_number().to_string().as_bytes()),
        Json::Array(elements) => {
            out.push(b'[');
            elements.for_each(|element| write_canonical(element, out));
        }
        Json::Object(members) => {
            out.push(b'{');
            let mut members: Vec<_> = members.collect();
            members.sort_unstable_by_key(|(name, _)| name.text);
            for (name, value) in members {
                write_name(name.text, out);
                write_canonical(value, out);
            }
        }
        _ => node.write(out),
    }
    out.push(b';');
}

/// An object, as the validator reads it.
pub(crate) struct Object<'a> {
    node: Node<'a>,
    /// Schemas tend to name properties in the order that records have them: the next is tried first.
    unasked: Cell<Members<'a>>,
}

impl<'a> traits::Object<'a, Text> for Object<'a> {
    type Node = Node<'a>;
    type MemberName = Name<'a>;
    type MembersIter = UntilExplained<'a, Members<'a>>;

    fn len(&self) -> usize {
        self.node.contents().left
    }

    #[inline(always)]
    fn get(&self, (fingerprint, text): &(u32, String)) -> Option<Node<'a>> {
        if self.node.document.errors.get() > MAX_ERRORS {
            return None;
        }
        let name = Name {
            text,
            fingerprint: *fingerprint,
        };
        let mut unasked = self.unasked.get();
        match unasked.next_nodes() {
            Some((next, value)) if next.is(name) => {
                self.unasked.set(unasked);
                Some(value)
            }
            _ => self.node.member(name),
        }
    }

    #[inline(always)]
    fn members(&self) -> Self::MembersIter {
        UntilExplained {
            items: Members(self.node.contents()),
            errors: &self.node.document.errors,
        }
    }
}

/// The contents of a container, cut short after [`MAX_ERRORS`].
pub(crate) struct UntilExplained<'a, I> {
    items: I,
    errors: &'a Cell<u32>,
}

impl<I: Iterator> Iterator for UntilExplained<'_, I> {
    type Item = I::Item;

    #[inline(always)]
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
