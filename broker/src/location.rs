//! The places that settings name, and the object stores behind them.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Location {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
    Memory,
}

impl Location {
    pub(crate) fn parse(text: &OsStr) -> Result<Self, String> {
        let (scheme, rest) = match text.to_str().and_then(|text| text.split_once("://")) {
            Some(url) => url,
            None if text.is_empty() => return Err("the location is empty".into()),
            None if text.to_string_lossy().contains("password=") => {
                return Err("a database is given as a postgres:// URL".into());
            }
            None if text.as_encoded_bytes().starts_with(b"~/") => {
                return Err("only a shell expands ~, so write ${HOME} in its place".into());
            }
            None => return Ok(Self::Folder(text.into())),
        };
        match scheme {
            "file" | "s3" if rest.is_empty() => Err(format!("{scheme}:// names nothing")),
            "file" => Ok(Self::Folder(rest.into())),
            "memory" => Ok(Self::Memory),
            "s3" => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                Ok(Self::S3 {
                    bucket: bucket.into(),
                    prefix: prefix.trim_matches('/').into(),
                })
            }
            "sqlite" => Err("there is no SQLite engine: file://./data is the local one".into()),
            // The rest of the URL may hold a password, so it stays out of the message.
            _ => Err(format!("{scheme}:// is not supported")),
        }
    }

    /// As a reader must name it: the store escapes some characters of a prefix in its keys.
    pub(crate) fn for_readers(&self) -> Self {
        match self {
            Self::S3 { bucket, prefix } => Self::S3 {
                bucket: bucket.clone(),
                prefix: object_store::path::Path::from(&**prefix).to_string(),
            },
            other => other.clone(),
        }
    }

    /// The objects at this location. A folder must exist.
    pub(crate) fn object_store(
        &self,
        s3_options: &[(String, String)],
    ) -> Result<Arc<dyn ObjectStore>, String> {
        match self {
            Self::Memory => Err("memory:// serves only as a storage engine".into()),
            Self::Folder(path) if !path.is_dir() => Err(format!("{self} is not a folder")),
            Self::Folder(path) => {
                let folder =
                    LocalFileSystem::new_with_prefix(path).map_err(|error| error.to_string())?;
                Ok(Arc::new(folder.with_fsync(true)))
            }
            Self::S3 { bucket, prefix } => {
                let bucket = s3(s3_options)?.with_bucket_name(bucket).build();
                Ok(Arc::new(PrefixStore::new(
                    bucket.map_err(|error| error.to_string())?,
                    &**prefix,
                )))
            }
        }
    }
}

fn s3(options: &[(String, String)]) -> Result<AmazonS3Builder, String> {
    // Callers try again themselves, and report the failure meanwhile.
    let retry = RetryConfig {
        max_retries: 2,
        retry_timeout: Duration::from_secs(10),
        ..Default::default()
    };
    let mut builder = AmazonS3Builder::from_env().with_retry(retry);
    for (name, value) in options {
        let key = name
            .to_lowercase()
            .parse()
            .map_err(|_| format!("{name} is no S3 option"))?;
        builder = builder.with_config(key, value);
    }
    let set = |key: Key| {
        builder
            .get_config_value(&key)
            .filter(|value| !value.is_empty())
    };
    let Some(endpoint) = set(Key::S3Endpoint).or_else(|| set(Key::Endpoint)) else {
        return Ok(builder);
    };
    if !endpoint.starts_with("http://") && !endpoint.starts_with("https://") {
        return Err("AWS_ENDPOINT must start with http:// or https://".into());
    }
    let allows_http =
        set(Key::Client(ClientConfigKey::AllowHttp)).is_some_and(|allow| allow != "false");
    if endpoint.starts_with("http://") && !allows_http {
        return Err("an http:// endpoint needs AWS_ALLOW_HTTP=true".into());
    }
    // Given no source of keys, the client would ask the cloud's instance metadata address.
    let sources = [
        Key::AccessKeyId,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
        Key::MetadataEndpoint,
    ];
    if sources.into_iter().all(|key| set(key).is_none()) {
        return Err("a custom endpoint needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
    }
    Ok(builder)
}

/// As DuckDB would be given it, with no slash at the end.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.components().as_path().display().fmt(formatter),
            Self::S3 { bucket, prefix } if prefix.is_empty() => write!(formatter, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(formatter, "s3://{bucket}/{prefix}"),
            Self::Memory => formatter.write_str("memory://"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, String> {
        Location::parse(text.as_ref()).map(|location| location.to_string())
    }

    #[test]
    fn locations_are_read_as_people_write_them() {
        assert_eq!(parse("file://./lake/").unwrap(), "./lake");
        assert_eq!(parse("file:///var/lake").unwrap(), "/var/lake");
        assert_eq!(parse("my lake").unwrap(), "my lake");
        assert_eq!(parse("s3://lake/").unwrap(), "s3://lake");
        assert_eq!(parse("s3://lake/a/b/").unwrap(), "s3://lake/a/b");
        assert_eq!(parse("memory://tansu/").unwrap(), "memory://");
    }

    #[test]
    fn unsupported_location_is_named_without_its_password() {
        assert!(parse("sqlite://tansu.db").unwrap_err().contains("file://"));
        assert_eq!(
            parse("mysql://ana:secret@db").unwrap_err(),
            "mysql:// is not supported"
        );
    }

    #[test]
    fn custom_endpoint_without_keys_is_refused() {
        let options = [
            ("AWS_ENDPOINT", "https://127.0.0.1:1"),
            ("AWS_ACCESS_KEY_ID", ""),
        ];
        let refused = s3(&options.map(|(name, value)| (name.into(), value.into())))
            .err()
            .unwrap();
        assert!(refused.contains("AWS_ACCESS_KEY_ID"), "{refused}");
    }
}
