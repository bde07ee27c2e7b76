//! ApiVersions, versions 0 to 5.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse, ProduceRequest};
use kafka_protocol::protocol::{Request, VersionRange};
use lake_wire::control::LOGIN_NEEDED_KEY;

use super::{cluster_id, own_id};
use crate::api::{Call, SERVED, text};

/// The consumer protocol (KIP-848), and the second protocol for transactions (KIP-890).
const FEATURES: [(&str, i16); 2] = [("group.version", 1), ("transaction.version", 2)];

pub(in crate::api) async fn handle(
    call: &Call<'_>,
    request: ApiVersionsRequest,
) -> ApiVersionsResponse {
    let software = [
        &request.client_software_name,
        &request.client_software_version,
    ];
    let error = match (&request.cluster_id, request.node_id) {
        _ if call.version >= 3 && !software.iter().all(|word| is_software_word(word)) => {
            ResponseError::InvalidRequest
        }
        (None, -1) => return served(call),
        (None, _) | (Some(_), -1) => ResponseError::InvalidRequest,
        // The client says which broker it means to reach (KIP-1242).
        (Some(cluster), id) if id == own_id(call) && *cluster == cluster_id(call) => {
            return served(call);
        }
        (Some(_), _) => ResponseError::RebootstrapRequired,
    };
    ApiVersionsResponse::default().with_error_code(error.code())
}

/// The answer, at version 0, to a version from the future (KIP-511).
pub(in crate::api) fn unsupported() -> ApiVersionsResponse {
    let own = SERVED
        .iter()
        .filter(|(key, _)| *key == ApiVersionsRequest::KEY)
        .map(describe);
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(own.collect())
}

fn served(call: &Call<'_>) -> ApiVersionsResponse {
    let mut apis: Vec<_> = SERVED.iter().map(describe).collect();
    if call.client.is_stranger() {
        apis.push(ApiVersion::default().with_api_key(LOGIN_NEEDED_KEY));
    }
    apis.sort_unstable_by_key(|api| api.api_key);
    let response = ApiVersionsResponse::default().with_api_keys(apis);
    if call.version < 3 {
        return response;
    }
    let supported = FEATURES.map(|(name, level)| {
        SupportedFeatureKey::default()
            .with_name(text(name))
            .with_max_version(level)
    });
    let finalized = FEATURES.map(|(name, level)| {
        FinalizedFeatureKey::default()
            .with_name(text(name))
            .with_min_version_level(level)
            .with_max_version_level(level)
    });
    response
        // Clients before version 4 cannot read a range that starts at 0.
        .with_supported_features(call.since(4, supported.into(), Vec::new()))
        .with_finalized_features(finalized.into())
        .with_finalized_features_epoch(1)
}

fn describe(&(key, versions): &(i16, VersionRange)) -> ApiVersion {
    // Older librdkafka compresses only if Produce v0 is listed. Kafka 4 lists it and refuses it too.
    let min = if key == ProduceRequest::KEY {
        0
    } else {
        versions.min
    };
    ApiVersion::default()
        .with_api_key(key)
        .with_min_version(min)
        .with_max_version(versions.max)
}

fn is_software_word(word: &str) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    word.starts_with(alphanumeric)
        && word.ends_with(alphanumeric)
        && word
            .chars()
            .all(|each| alphanumeric(each) || ".-".contains(each))
}
