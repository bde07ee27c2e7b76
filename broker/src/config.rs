//! The settings of one broker.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use crate::lake::{LakeFormat, LakeSettings};

/// How a [`Broker`](crate::Broker) listens, stores and writes. The defaults are those of
/// `lake broker`, but for the HTTP port, and each setting is checked when the broker starts.
///
/// A location is a path, `file://./relative`, `file:///absolute` or `s3://bucket/prefix`.
#[derive(Clone)]
pub struct Config {
    pub(crate) listener_url: String,
    pub(crate) advertised_listener_url: Option<String>,
    pub(crate) http_listener_url: Option<String>,
    pub(crate) storage_engine: OsString,
    pub(crate) segment_store: Option<OsString>,
    pub(crate) schema_registry: Option<OsString>,
    pub(crate) data_lake: OsString,
    pub(crate) lake: LakeSettings,
    pub(crate) max_connections: usize,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) default_partitions: i32,
    pub(crate) auto_create_topics: bool,
    pub(crate) initial_rebalance_delay: Duration,
    pub(crate) allow_anonymous: bool,
    pub(crate) authenticate: bool,
    pub(crate) admin_password: Option<String>,
    pub(crate) super_users: Vec<String>,
    pub(crate) session_lifetime: Duration,
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) tls_client_ca: Option<PathBuf>,
    pub(crate) tls_require_client_cert: bool,
    pub(crate) http_hosts: Vec<String>,
    pub(crate) s3_options: Vec<(String, String)>,
}

impl Config {
    /// The default of [`Config::listener_url`]: loopback, on IPv4 and IPv6.
    pub const DEFAULT_LISTENER_URL: &str = "tcp://localhost:9092";
    /// What `lake broker` gives [`Config::http_listener_url`]. If this port is taken, the broker
    /// warns and runs without it.
    pub const DEFAULT_HTTP_LISTENER_URL: &str = "tcp://localhost:8081";
    /// The default of [`Config::storage_engine`].
    pub const DEFAULT_STORAGE_ENGINE: &str = "file://./data";
    /// The default of [`Config::schema_registry`], and the only such folder that may be absent.
    pub const DEFAULT_SCHEMA_REGISTRY: &str = "file://./etc/schema";
    /// The default of [`Config::data_lake`].
    pub const DEFAULT_DATA_LAKE: &str = "file://./lake";
    /// The default of [`Config::lake_flush_interval`] for plain Parquet.
    pub const DEFAULT_LAKE_FLUSH_INTERVAL: Duration = Duration::from_secs(30);
    /// The default of [`Config::lake_flush_interval`] for Iceberg tables.
    pub const DEFAULT_ICEBERG_FLUSH_INTERVAL: Duration = Duration::from_secs(5);
    /// The default of [`Config::lake_grace_period`].
    pub const DEFAULT_LAKE_GRACE_PERIOD: Duration = Duration::from_secs(3600);
    /// The default of [`Config::max_connections`].
    pub const DEFAULT_MAX_CONNECTIONS: usize = 10_000;
    /// The default of [`Config::shutdown_timeout`].
    pub const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

    /// Where to listen, as `tcp://host:port`. Port 0 takes any free port.
    pub fn listener_url(mut self, url: impl Into<String>) -> Self {
        self.listener_url = url.into();
        self
    }

    /// Where clients are told to connect, if not to the listener's own address.
    pub fn advertised_listener_url(mut self, url: impl Into<String>) -> Self {
        self.advertised_listener_url = Some(url.into());
        self
    }

    /// Opens an HTTP port, as `tcp://host:port`, for the Schema Registry API and `/health`.
    /// Without this call there is none.
    pub fn http_listener_url(mut self, url: impl Into<String>) -> Self {
        self.http_listener_url = Some(url.into());
        self
    }

    /// Where the log is kept: a local folder, `memory://`, `s3://bucket/prefix` or a `postgres://`
    /// URL. Brokers that are given the same of the last two are one cluster. PostgreSQL needs the
    /// cargo feature `postgres`.
    pub fn storage_engine(mut self, location: impl AsRef<OsStr>) -> Self {
        self.storage_engine = location.as_ref().into();
        self
    }

    /// Keeps the record bytes of a `postgres://` storage engine at this `s3://` location.
    pub fn segment_store(mut self, location: impl AsRef<OsStr>) -> Self {
        self.segment_store = Some(location.as_ref().into());
        self
    }

    /// The location of the schema files.
    pub fn schema_registry(mut self, location: impl AsRef<OsStr>) -> Self {
        self.schema_registry = Some(location.as_ref().into());
        self
    }

    /// The location that Parquet is written to.
    pub fn data_lake(mut self, location: impl AsRef<OsStr>) -> Self {
        self.data_lake = location.as_ref().into();
        self
    }

    /// The longest that a record waits for its file. Zero writes a file for each record batch.
    pub fn lake_flush_interval(mut self, interval: Duration) -> Self {
        self.lake.flush_interval = Some(interval);
        self
    }

    /// The format of new tables, unless a topic's `lake.format` says otherwise.
    pub fn lake_format(mut self, format: LakeFormat) -> Self {
        self.lake.format = format;
        self
    }

    /// How long an Iceberg table keeps the files that it no longer needs: the longest that a query
    /// may safely run.
    pub fn lake_grace_period(mut self, period: Duration) -> Self {
        self.lake.grace_period = period;
        self
    }

    /// The most Kafka connections at once. The process's limit on open files may allow fewer.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.max_connections = count;
        self
    }

    /// How long a stop may take to drain and flush. Closing the journal gets five seconds more.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.shutdown_timeout = timeout;
        self
    }

    /// The partitions of a topic that is created on first use.
    pub fn default_partitions(mut self, count: i32) -> Self {
        self.default_partitions = count;
        self
    }

    /// Whether a topic is created on first use, as it is by default, or only on request.
    pub fn auto_create_topics(mut self, create: bool) -> Self {
        self.auto_create_topics = create;
        self
    }

    /// How long an empty classic group waits for another member before it assigns. None by default.
    pub fn initial_rebalance_delay(mut self, delay: Duration) -> Self {
        self.initial_rebalance_delay = delay;
        self
    }

    /// Permits a listener beyond loopback, which anyone who can reach it may read and write.
    pub fn allow_anonymous(mut self, allow: bool) -> Self {
        self.allow_anonymous = allow;
        self
    }

    /// Sets what an `AWS_*` environment variable of that name would, for this broker alone.
    pub fn s3_option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.s3_options.push((name.into(), value.into()));
        self
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listener_url: Self::DEFAULT_LISTENER_URL.into(),
            advertised_listener_url: None,
            http_listener_url: None,
            storage_engine: Self::DEFAULT_STORAGE_ENGINE.into(),
            segment_store: None,
            schema_registry: None,
            data_lake: Self::DEFAULT_DATA_LAKE.into(),
            lake: LakeSettings::default(),
            max_connections: Self::DEFAULT_MAX_CONNECTIONS,
            shutdown_timeout: Self::DEFAULT_SHUTDOWN_TIMEOUT,
            default_partitions: 1,
            auto_create_topics: true,
            initial_rebalance_delay: Duration::ZERO,
            allow_anonymous: false,
            authenticate: false,
            admin_password: None,
            super_users: Vec::new(),
            session_lifetime: Duration::ZERO,
            tls: None,
            tls_client_ca: None,
            tls_require_client_cert: false,
            http_hosts: Vec::new(),
            s3_options: Vec::new(),
        }
    }
}
