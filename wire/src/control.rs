//! lake's own operations, carried as JSON in one extra Kafka API.
//!
//! They share the Kafka port so that one address, and one login, serves every command. A
//! broker that lists [`API_KEY`] in its ApiVersions reply is lake.

use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
use kafka_protocol::protocol::{
    Decodable, Encodable, HeaderVersion, Message, Request, VersionRange,
};
use serde::{Deserialize, Serialize};

/// Far from Kafka's own keys and from those that other brokers have taken.
pub const API_KEY: i16 = 24_000;
/// No API: lake lists this key to a connection that has yet to log in. Kafka's protocol has no
/// other way to say so than to hang up.
pub const LOGIN_NEEDED_KEY: i16 = 24_001;

/// An operation that Kafka's protocol has no request for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControlRequest {
    /// Wait until everything committed is in the lake. Answered with [`ControlResponse::Done`].
    Flush {
        /// One topic, or all of them.
        topic: Option<String>,
        /// How long to wait before failing with the cause.
        timeout_ms: u32,
    },
    /// Answered with [`ControlResponse::Status`].
    Status,
    /// The schema that records sent to this name must fit, whether or not the topic exists yet.
    /// Answered with [`ControlResponse::Schema`].
    Schema {
        /// The topic's name.
        topic: String,
    },
    /// The schema file that looks meant for a topic which has none. Answered with
    /// [`ControlResponse::NearMiss`].
    NearMiss {
        /// The topic's name.
        topic: String,
    },
    /// Delete a topic and its lake files. Answered with [`ControlResponse::Purged`].
    Purge {
        /// The topic's name. The files of a topic that is already deleted go too.
        topic: String,
    },
    /// Set a topic's lake folder aside and start it afresh from the log, under the schema that its
    /// file holds now. Answered with [`ControlResponse::Rebuilding`]; a flush waits for the rest.
    Rebuild {
        /// The topic's name.
        topic: String,
    },
    /// Check the log's checksums, and the lake against the log. Answered with
    /// [`ControlResponse::Verified`].
    Verify {
        /// One topic, or everything.
        topic: Option<String>,
    },
}

/// The answer to a [`ControlRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControlResponse {
    /// The operation succeeded and has nothing to report.
    Done,
    /// The broker's state.
    Status(Status),
    /// A `lake_schema::SchemaSource`, or nothing for a topic without a schema.
    Schema(Option<serde_json::Value>),
    /// The file's path in the schema folder, if any has nearly the topic's name.
    NearMiss(Option<String>),
    /// The topic and its files are gone.
    Purged {
        /// How many files were deleted.
        files: u64,
    },
    /// The lake has started the topic again.
    Rebuilding {
        /// Where the old files are now, if there were any.
        set_aside: Option<String>,
        /// How many offsets retention had dropped, which the new table lacks.
        dropped_offsets: i64,
        /// Whether compaction had dropped records, which it lacks too.
        compacted: bool,
    },
    /// The check has ended, whatever it found.
    Verified(Verification),
    /// The operation failed, for a reason that is written for the user.
    Failed(String),
}

/// What `lake verify` read, and what it found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// The segments and checkpoints that are sound.
    pub log_files: u64,
    /// The record batches that are sound, with their indexes.
    pub batches: u64,
    /// The Parquet files that are sound.
    pub lake_files: u64,
    /// The rows in them.
    pub rows: u64,
    /// Those of the rows whose every value was compared with the log.
    pub compared_rows: u64,
    /// Each names a file, or an offset. Only the first hundred are kept.
    pub problems: Vec<String>,
}

impl Verification {
    /// Adds a problem, unless it is there already.
    pub fn note(&mut self, problem: impl ToString) {
        let problem = problem.to_string();
        if self.problems.len() < 100 && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

/// What `lake status` shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// Where the Parquet goes: a local path or an `s3://` URL.
    pub data_lake: String,
    /// Why the schema folder is not being applied, if it is not.
    pub schema_error: Option<String>,
    /// Every topic, by name.
    pub topics: Vec<TopicStatus>,
}

/// One topic's part of a [`Status`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicStatus {
    /// The topic's name.
    pub name: String,
    /// The number of partitions.
    pub partitions: i32,
    /// The schema's files and how they were read.
    pub schema: Option<String>,
    /// Why the topic's schema file is not the schema in force, if it is not.
    pub schema_error: Option<String>,
    /// The offsets that consumers can read, over all partitions. Compaction leaves fewer records.
    pub records: i64,
    /// The topic's table, if it has one.
    pub lake: Option<LakeStatus>,
    /// How many records were refused since the broker started.
    pub refused: u64,
    /// The latest refusals, oldest first.
    pub refusals: Vec<RefusalReport>,
}

/// How far a topic's table has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LakeStatus {
    /// `parquet` or `iceberg`.
    #[serde(default)]
    pub format: String,
    /// The format that the settings ask for, if it is another. `lake rebuild` makes the change.
    pub wanted_format: Option<String>,
    /// The rows in the table.
    pub rows: u64,
    /// The rows in the table of rejects.
    pub rejected: u64,
    /// The records that are stored but not yet in the lake.
    pub lag: i64,
    /// Why the last write failed, until one succeeds.
    pub error: Option<String>,
    /// The oldest open transaction with records in the topic. Nothing behind them can land yet.
    pub held_by: Option<OpenTransaction>,
}

/// A transaction that the lake waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenTransaction {
    /// Its producer's `transactional.id`.
    pub transactional_id: String,
    /// When it began, in milliseconds since the Unix epoch.
    pub started_at: i64,
    /// When the broker will abort it, if it is still open.
    pub times_out_at: i64,
}

/// Why a record was refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusalReport {
    /// When, in milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// The producer's client id and address.
    pub client: String,
    /// The path of the field at fault.
    pub path: String,
    /// The rule that it broke.
    pub rule: String,
    /// The whole reason, as the producer got it.
    pub reason: String,
}

impl Request for ControlRequest {
    const KEY: i16 = API_KEY;
    type Response = ControlResponse;
}

/// Makes a serde type a Kafka message whose body is its JSON.
macro_rules! json_message {
    ($message:ty, header_version = $header_version:literal) => {
        impl Message for $message {
            const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
            const DEPRECATED_VERSIONS: Option<VersionRange> = None;
        }

        impl HeaderVersion for $message {
            fn header_version(_: i16) -> i16 {
                $header_version
            }
        }

        impl Encodable for $message {
            fn encode<B: ByteBufMut>(&self, out: &mut B, _: i16) -> anyhow::Result<()> {
                out.put_slice(&serde_json::to_vec(self)?);
                Ok(())
            }

            fn compute_size(&self, _: i16) -> anyhow::Result<usize> {
                Ok(serde_json::to_vec(self)?.len())
            }
        }

        impl Decodable for $message {
            fn decode<B: ByteBuf>(input: &mut B, _: i16) -> anyhow::Result<Self> {
                Ok(serde_json::from_slice(&input.get_bytes(input.remaining()))?)
            }
        }
    };
}

json_message!(ControlRequest, header_version = 1);
json_message!(ControlResponse, header_version = 0);
