//! A compiled file as `.proto` text, for the clients of a registry that read no other form.
//!
//! It holds what decides how records are read: no services, and no options but those of encoding.

use prost_reflect::prost_types::field_descriptor_proto::Type;
use prost_reflect::{
    Cardinality, EnumDescriptor, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, Syntax,
};

pub(super) fn print(file: &FileDescriptor) -> String {
    let syntax = if file.syntax() == Syntax::Proto3 {
        3
    } else {
        2
    };
    let mut lines = vec![format!("syntax = \"proto{syntax}\";")];
    if !file.package_name().is_empty() {
        lines.push(format!("package {};", file.package_name()));
    }
    let proto = file.file_descriptor_proto();
    for (import, at) in proto.dependency.iter().zip(0..) {
        let public = if proto.public_dependency.contains(&at) {
            " public"
        } else {
            ""
        };
        lines.push(format!("import{public} {import:?};"));
    }
    lines.extend(file.messages().flat_map(|one| message(&one)));
    lines.extend(file.enums().flat_map(|one| enumeration(&one)));
    lines.join("\n") + "\n"
}

fn block(head: String, body: impl IntoIterator<Item = String>) -> Vec<String> {
    let body = body.into_iter().map(|line| format!("  {line}"));
    [head + " {"]
        .into_iter()
        .chain(body)
        .chain(["}".into()])
        .collect()
}

fn message(message: &MessageDescriptor) -> Vec<String> {
    block(format!("message {}", message.name()), body(message))
}

fn body(of: &MessageDescriptor) -> Vec<String> {
    let mut fields: Vec<_> = of.fields().collect();
    fields.sort_by_key(|field| field.path().last().copied());
    let oneof =
        |field: &FieldDescriptor| field.containing_oneof().filter(|one| !one.is_synthetic());
    // Maps and groups declare messages too, and a record's prefix counts messages in their order.
    let mut children = of.child_messages().peekable();
    let mut lines = Vec::new();
    for run in fields.chunk_by(|a, b| oneof(a).is_some() && oneof(a) == oneof(b)) {
        for implied in run
            .iter()
            .filter(|field| field.is_map() || field.is_group())
        {
            let kind = implied.kind();
            let earlier = children
                .by_ref()
                .take_while(|child| Some(child) != kind.as_message());
            lines.extend(earlier.flat_map(|child| message(&child)));
        }
        let members = run.iter().flat_map(|one| field(one, oneof(one).is_some()));
        match oneof(&run[0]) {
            Some(oneof) => lines.extend(block(format!("oneof {}", oneof.name()), members)),
            None => lines.extend(members),
        }
    }
    lines.extend(children.flat_map(|child| message(&child)));
    lines.extend(of.child_enums().flat_map(|child| enumeration(&child)));
    let ranges = of.extension_ranges();
    lines.extend(ranges.map(|range| {
        format!(
            "extensions {} to {};",
            range.start,
            range.end.saturating_sub(1)
        )
    }));
    lines
}

fn field(field: &FieldDescriptor, in_oneof: bool) -> Vec<String> {
    let proto = field.field_descriptor_proto();
    let is_proto2 = field.parent_file().syntax() == Syntax::Proto2;
    let label = match field.cardinality() {
        _ if in_oneof || field.is_map() => "",
        Cardinality::Repeated => "repeated ",
        Cardinality::Required => "required ",
        Cardinality::Optional if is_proto2 || proto.proto3_optional() => "optional ",
        Cardinality::Optional => "",
    };
    let (name, number) = (field.name(), field.number());
    if let (Kind::Message(group), true) = (field.kind(), field.is_group()) {
        return block(
            format!("{label}group {} = {number}", group.name()),
            body(&group),
        );
    }
    let default = proto
        .default_value
        .as_ref()
        .map(|value| match proto.r#type() {
            Type::String => format!("default = {}", serde_json::Value::from(value.as_str())),
            Type::Bytes => format!("default = \"{value}\""),
            _ => format!("default = {value}"),
        });
    let packed = proto.options.as_ref().and_then(|options| options.packed);
    let options = Vec::from_iter(
        default
            .into_iter()
            .chain(packed.map(|packed| format!("packed = {packed}"))),
    );
    let options = match options.is_empty() {
        true => String::new(),
        false => format!(" [{}]", options.join(", ")),
    };
    vec![format!(
        "{label}{} {name} = {number}{options};",
        type_name(field)
    )]
}

fn type_name(field: &FieldDescriptor) -> String {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let types: Vec<_> = entry.fields().map(|part| type_name(&part)).collect();
            format!("map<{}>", types.join(", "))
        }
        Kind::Message(message) => format!(".{}", message.full_name()),
        Kind::Enum(names) => format!(".{}", names.full_name()),
        plain => format!("{plain:?}"),
    }
}

fn enumeration(of: &EnumDescriptor) -> Vec<String> {
    let proto = of.enum_descriptor_proto();
    let aliased = proto.options.iter().filter(|options| options.allow_alias());
    let aliased = aliased.map(|_| "option allow_alias = true;".to_owned());
    let values = proto
        .value
        .iter()
        .map(|value| format!("{} = {};", value.name(), value.number()));
    block(format!("enum {}", of.name()), aliased.chain(values))
}
