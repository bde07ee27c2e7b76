//! A schema file of any format.

use crate::{Document, SchemaSource};

/// A schema file, before it is known which part of a record it describes.
#[derive(Debug)]
pub(crate) struct SchemaFile {
    whole: Document,
    envelope: Option<SchemaSource>,
}

impl SchemaFile {
    /// `envelope` is what the file says of both parts, if it has the form for that.
    pub(crate) fn new(envelope: Option<SchemaSource>, whole: Document) -> Self {
        Self { whole, envelope }
    }

    pub(crate) fn path(&self) -> &str {
        self.whole.path()
    }

    /// The file as the schema of one part.
    pub(crate) fn whole(&self) -> Document {
        self.whole.clone()
    }

    /// The file as that of a whole topic: an envelope, or else the value's schema.
    pub(crate) fn for_topic(&self) -> SchemaSource {
        let of_value = || SchemaSource::of_files(None, Some(self.whole()));
        self.envelope.clone().unwrap_or_else(of_value)
    }
}
