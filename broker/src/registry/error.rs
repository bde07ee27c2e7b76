//! Why the registry turns a request down, with Confluent's code for each reason.

use crate::state::Refusal;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RegistryError {
    #[error("{0}")]
    BadRequest(String),
    #[error("requests from web pages are refused")]
    FromBrowser,
    #[error("the broker does not answer to this Host; --http-hosts adds a name")]
    ForeignHost,
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Denied(String),
    #[error("lake's registry has no such resource")]
    NoRoute,
    #[error("a request's body may take at most {0} MiB")]
    TooLarge(usize),
    #[error("Subject '{0}' not found.")]
    UnknownSubject(String),
    #[error("Version {0} not found.")]
    UnknownVersion(String),
    #[error("Schema not found")]
    UnknownSchema,
    #[error("Subject '{0}' was soft deleted. Set permanent=true to delete it permanently.")]
    SubjectDeleted(String),
    #[error("Subject '{0}' must be soft deleted before it is deleted permanently.")]
    SubjectNotDeleted(String),
    #[error("Version {0} was soft deleted. Set permanent=true to delete it permanently.")]
    VersionDeleted(u32),
    #[error("Version {0} must be soft deleted before it is deleted permanently.")]
    VersionNotDeleted(u32),
    #[error("Subject '{0}' has no compatibility level of its own.")]
    NoOwnLevel(String),
    #[error("The change is incompatible: {0}")]
    Incompatible(String),
    #[error("Invalid schema: {0}")]
    InvalidSchema(String),
    #[error("'{0}' is no version: give a number from 1, or latest")]
    InvalidVersion(String),
    #[error(
        "compatibility must be NONE, BACKWARD, FORWARD or FULL, the last three with or without _TRANSITIVE"
    )]
    InvalidLevel,
    #[error("Subject '{0}' is read-only: it shows a schema file, so change that file.")]
    ReadOnly(String),
    #[error("{0}")]
    Full(String),
    #[error("The schema with id {0} refers to this version.")]
    Referenced(u32),
    #[error("A subject has 1 to {0} bytes, and no control characters.")]
    InvalidSubject(usize),
    #[error(transparent)]
    Store(#[from] Refusal),
}

impl RegistryError {
    /// Its first three digits are the HTTP status.
    pub(crate) fn code(&self) -> u16 {
        match self {
            Self::BadRequest(_) => 400,
            Self::Unauthenticated(_) => 401,
            Self::FromBrowser | Self::ForeignHost => 403,
            Self::Denied(_) => 40301,
            Self::NoRoute => 404,
            Self::Incompatible(_) => 409,
            Self::TooLarge(_) => 413,
            Self::UnknownSubject(_) => 40401,
            Self::UnknownVersion(_) => 40402,
            Self::UnknownSchema => 40403,
            Self::SubjectDeleted(_) => 40404,
            Self::SubjectNotDeleted(_) => 40405,
            Self::VersionDeleted(_) => 40406,
            Self::VersionNotDeleted(_) => 40407,
            Self::NoOwnLevel(_) => 40408,
            Self::InvalidSchema(_) => 42201,
            Self::InvalidVersion(_) => 42202,
            Self::InvalidLevel => 42203,
            Self::ReadOnly(_) | Self::Full(_) => 42205,
            Self::Referenced(_) => 42206,
            Self::InvalidSubject(_) => 42208,
            Self::Store(_) => 50001,
        }
    }

    pub(crate) fn status(&self) -> u16 {
        match self.code() {
            code @ ..1000 => code,
            code => code / 100,
        }
    }
}

impl From<lake_schema::SchemaError> for RegistryError {
    fn from(error: lake_schema::SchemaError) -> Self {
        Self::InvalidSchema(error.to_string())
    }
}
