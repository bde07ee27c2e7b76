//! Kafka's APIs, one to a file. A handler translates the request, calls the rule and shapes the
//! response; the rules themselves live in `state`, `ingest` and `group`.

mod admin;
mod client;
mod cluster;
mod control;
mod error;
mod groups;
mod permit;
mod records;
mod security;
mod transactions;

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{
    Decodable, Encodable, HeaderVersion, Message, Request, StrBytes, VersionRange,
};
use lake_wire::control::ControlRequest;
use lake_wire::frame::{self, FrameError};

pub(crate) use client::{Client, max_frame_bytes};
pub(crate) use records::produce::{PendingProduce, produce};

use crate::access::LoginError;
use crate::node::Node;
use crate::server::Output;
use crate::state::{Principal, Refusal};

/// How much of a client's id goes into a message.
const MAX_SHOWN_CHARS: usize = 100;

/// One request's context.
pub(crate) struct Call<'a> {
    node: &'a Node,
    client: &'a Client,
    /// Unset without authentication, and for the APIs that lead up to a login.
    principal: Option<Arc<Principal>>,
    client_id: StrBytes,
    correlation_id: i32,
    version: i16,
}

pub(crate) enum Incoming<'a> {
    Produce(Call<'a>, ProduceRequest),
    /// Nothing is done until the reply is polled.
    Other(Reply<'a>),
}

/// A framed response.
pub(crate) type Reply<'a> = BoxFuture<'a, Result<Output, RequestError>>;

/// What a handler answers with.
trait Response {
    fn framed(self, correlation_id: i32, version: i16) -> Result<Output, FrameError>;
}

impl<R: Encodable + HeaderVersion> Response for R {
    fn framed(self, correlation_id: i32, version: i16) -> Result<Output, FrameError> {
        let mut framed = BytesMut::new();
        frame::put_response(&mut framed, correlation_id, &self, version)?;
        Ok(framed.into())
    }
}

/// A request that has no answer but to close its connection, as Kafka does.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("the request ends inside its header")]
    NoHeader,
    #[error("client {client_id:?} sent {api} v{version}, {fault}")]
    Refused {
        client_id: String,
        api: String,
        version: i16,
        fault: String,
    },
    #[error("a write with acks=0 was refused, and there is no other way to say so")]
    Unacknowledged,
    #[error("it was made before this broker was dropped from the cluster")]
    Dropped,
    #[error("the answer might be out of date: {0}")]
    Behind(Refusal),
    #[error(transparent)]
    Login(#[from] LoginError),
}

/// Lists the APIs that are served, each at every version that `kafka-protocol` has.
macro_rules! apis {
    ($($request:ty => $handler:path,)*) => {
        /// The key and the versions of each API.
        const SERVED: &[(i16, VersionRange)] = &[
            (ProduceRequest::KEY, ProduceRequest::VERSIONS),
            $((<$request>::KEY, <$request>::VERSIONS),)*
        ];

        fn route(client: &Client, key: i16, version: i16, frame: Bytes) -> Result<Incoming<'_>, String> {
            let principal = client.principal_for(key).map_err(|error| format!("but {error}"))?;
            match key {
                ProduceRequest::KEY => {
                    records::produce_bounds::check(&frame, version)?;
                    decode(client, principal, version, frame).map(|(call, request)| Incoming::Produce(call, request))
                }
                $(<$request>::KEY => {
                    let (call, request) = decode::<$request>(client, principal, version, frame)?;
                    Ok(Incoming::Other(Box::pin(async move {
                        client.prepare(key).await?;
                        call.reply($handler(&call, request).await)
                    })))
                })*
                _ => Err("which is not served".into()),
            }
        }
    };
}

apis! {
    FetchRequest => records::fetch::handle,
    ListOffsetsRequest => records::list_offsets::handle,
    OffsetForLeaderEpochRequest => records::offset_for_leader_epoch::handle,

    InitProducerIdRequest => transactions::init_producer_id::handle,
    AddPartitionsToTxnRequest => transactions::add_partitions_to_txn::handle,
    AddOffsetsToTxnRequest => transactions::add_offsets_to_txn::handle,
    TxnOffsetCommitRequest => transactions::txn_offset_commit::handle,
    EndTxnRequest => transactions::end_txn::handle,
    DescribeTransactionsRequest => transactions::describe_transactions::handle,
    ListTransactionsRequest => transactions::list_transactions::handle,
    DescribeProducersRequest => transactions::describe_producers::handle,

    ApiVersionsRequest => cluster::api_versions::handle,
    MetadataRequest => cluster::metadata::handle,
    DescribeClusterRequest => cluster::describe_cluster::handle,
    DescribeTopicPartitionsRequest => cluster::describe_topic_partitions::handle,
    DescribeLogDirsRequest => cluster::describe_log_dirs::handle,
    ListPartitionReassignmentsRequest => cluster::list_partition_reassignments::handle,

    CreateTopicsRequest => admin::create_topics::handle,
    DeleteTopicsRequest => admin::delete_topics::handle,
    CreatePartitionsRequest => admin::create_partitions::handle,
    DeleteRecordsRequest => admin::delete_records::handle,
    DescribeConfigsRequest => admin::describe_configs::handle,
    AlterConfigsRequest => admin::alter_configs::handle,
    IncrementalAlterConfigsRequest => admin::incremental_alter_configs::handle,
    ListConfigResourcesRequest => admin::list_config_resources::handle,

    FindCoordinatorRequest => groups::find_coordinator::handle,
    JoinGroupRequest => groups::join_group::handle,
    SyncGroupRequest => groups::sync_group::handle,
    HeartbeatRequest => groups::heartbeat::handle,
    LeaveGroupRequest => groups::leave_group::handle,
    ConsumerGroupHeartbeatRequest => groups::consumer_group_heartbeat::handle,
    OffsetCommitRequest => groups::offset_commit::handle,
    OffsetFetchRequest => groups::offset_fetch::handle,
    OffsetDeleteRequest => groups::offset_delete::handle,
    ListGroupsRequest => groups::list_groups::handle,
    DescribeGroupsRequest => groups::describe_groups::handle,
    ConsumerGroupDescribeRequest => groups::consumer_group_describe::handle,
    DeleteGroupsRequest => groups::delete_groups::handle,

    SaslHandshakeRequest => security::sasl_handshake::handle,
    SaslAuthenticateRequest => security::sasl_authenticate::handle,
    DescribeUserScramCredentialsRequest => security::describe_user_scram_credentials::handle,
    AlterUserScramCredentialsRequest => security::alter_user_scram_credentials::handle,
    DescribeAclsRequest => security::describe_acls::handle,
    CreateAclsRequest => security::create_acls::handle,
    DeleteAclsRequest => security::delete_acls::handle,

    ControlRequest => control::handle,
}

/// Decodes a request.
pub(crate) fn accept(client: &Client, frame: Bytes) -> Result<Incoming<'_>, RequestError> {
    client.check_seat()?;
    if let Some(login) = client
        .login
        .as_ref()
        .filter(|login| login.awaits_bare_message())
    {
        let reply = security::sasl_authenticate::handle_bare(&client.node, login, frame);
        return Ok(Incoming::Other(Box::pin(reply)));
    }
    // Every version of the header starts as version 1 does.
    let header =
        RequestHeader::decode(&mut frame.clone(), 1).map_err(|_| RequestError::NoHeader)?;
    let (key, version) = (header.request_api_key, header.request_api_version);
    if key == ApiVersionsRequest::KEY && !has_version::<ApiVersionsRequest>(version) {
        let call = Call::new(client, None, header, 0);
        return Ok(Incoming::Other(Box::pin(async move {
            call.reply(cluster::api_versions::unsupported())
        })));
    }
    route(client, key, version, frame).map_err(|fault| RequestError::Refused {
        client_id: header
            .client_id
            .unwrap_or_default()
            .chars()
            .take(MAX_SHOWN_CHARS)
            .collect(),
        api: ApiKey::try_from(key).map_or(format!("API {key}"), |api| format!("{api:?}")),
        version,
        fault,
    })
}

fn decode<R: Request>(
    client: &Client,
    principal: Option<Arc<Principal>>,
    version: i16,
    mut frame: Bytes,
) -> Result<(Call<'_>, R), String> {
    if !has_version::<R>(version) {
        return Err(format!(
            "and only versions {} to {} are served",
            R::VERSIONS.min,
            R::VERSIONS.max
        ));
    }
    let header = RequestHeader::decode(&mut frame, R::header_version(version));
    let decoded = header.and_then(|header| {
        Ok((
            Call::new(client, principal, header, version),
            R::decode(&mut frame, version)?,
        ))
    });
    decoded.map_err(|error| format!("which is malformed: {}", error.to_string().trim_end()))
}

fn has_version<R: Message>(version: i16) -> bool {
    (R::VERSIONS.min..=R::VERSIONS.max).contains(&version)
}

impl<'a> Call<'a> {
    fn new(
        client: &'a Client,
        principal: Option<Arc<Principal>>,
        header: RequestHeader,
        version: i16,
    ) -> Self {
        let client_id = header.client_id.unwrap_or_default();
        Self {
            node: &client.node,
            client,
            principal,
            client_id,
            correlation_id: header.correlation_id,
            version,
        }
    }

    fn reply(&self, response: impl Response) -> Result<Output, RequestError> {
        Ok(response.framed(self.correlation_id, self.version)?)
    }

    /// The client as a log line or a report names it. Its id is its own text, so it is quoted.
    fn sender(&self) -> String {
        let client_id: String = self.client_id.chars().take(MAX_SHOWN_CHARS).collect();
        match &self.principal {
            Some(who) => format!(
                "{client_id:?} of user {:?} at {}",
                who.name, self.client.peer
            ),
            None => format!("{client_id:?} at {}", self.client.peer),
        }
    }

    /// A value that responses carry only from version `since` on. Earlier ones need the default.
    fn since<T>(&self, since: i16, value: T, default: T) -> T {
        if self.version >= since {
            value
        } else {
            default
        }
    }
}

fn text(text: impl Into<String>) -> StrBytes {
    StrBytes::from_string(text.into())
}

/// The first item with each key. Answering repeats would let a small request ask for a huge reply.
fn distinct<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(move |item| seen.insert(key(item)))
}

/// The items whose key appears more than once.
fn repeated<K: Eq + Hash + Clone>(keys: impl IntoIterator<Item = K>) -> HashSet<K> {
    let mut seen = HashSet::new();
    keys.into_iter()
        .filter(|key| !seen.insert(key.clone()))
        .collect()
}
