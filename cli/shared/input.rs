//! The arguments that say how a file of records is read.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::Context;
use lake_client::json::{Codec, Encoder, Input, Layout, Reading};

use super::terminal::note;

#[derive(clap::Args)]
pub(crate) struct InputArgs {
    /// How the input is laid out
    #[arg(long, default_value = "json")]
    format: Format,
    /// What each piece of JSON is [default: worked out from its members and the schema]
    #[arg(long)]
    input: Option<Kind>,
    /// Take each record's key from this field of its value; dots lead into objects
    #[arg(long, value_name = "FIELD")]
    key_field: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One array of records, or JSON Lines
    Json,
    /// JSON Lines, even if the first record is an array
    Jsonl,
    /// Lines of any text, each a value as it stands
    Text,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// An object with value, and perhaps key, headers and meta
    Envelope,
    /// The value alone
    Value,
}

/// An open file, or standard input.
pub(crate) struct Source {
    pub input: Input,
    pub name: String,
    pub size_bytes: Option<u64>,
    /// Whether someone is typing it.
    pub is_terminal: bool,
}

impl InputArgs {
    /// Opens `path`. No path, or `-`, is standard input.
    pub(crate) fn open(&self, path: Option<&Path>) -> anyhow::Result<Source> {
        let layout = match self.format {
            Format::Json => Layout::ArrayOrSequence,
            Format::Jsonl => Layout::Sequence,
            Format::Text => Layout::TextLines,
        };
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            let is_terminal = io::stdin().is_terminal();
            if is_terminal {
                note("reading standard input; end with Ctrl-D");
            }
            let input = Input::new(io::stdin(), layout);
            return Ok(Source {
                input,
                name: "standard input".into(),
                size_bytes: None,
                is_terminal,
            });
        };
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        let size_bytes = file
            .metadata()
            .ok()
            .filter(|it| it.is_file())
            .map(|it| it.len());
        Ok(Source {
            input: Input::new(file, layout),
            name,
            size_bytes,
            is_terminal: false,
        })
    }

    pub(crate) fn encoder(&self, codec: Codec) -> Encoder {
        let reading = match (self.format, self.input) {
            (Format::Text, _) => Some(Reading::Text),
            (_, Some(Kind::Envelope)) => Some(Reading::Envelope),
            (_, Some(Kind::Value)) => Some(Reading::Value),
            (_, None) => None,
        };
        Encoder::new(codec, reading, self.key_field.clone())
    }
}
