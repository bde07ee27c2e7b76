//! The lake's progress shows as a consumer group that nobody can change.

use kafka_protocol::ResponseError::GroupAuthorizationFailed;
use kafka_protocol::messages::{DeleteGroupsRequest, ListGroupsRequest};

use crate::support::groups::{commit, first_heartbeat, join};
use crate::support::{Lake, text, wait_until};

const GROUP: &str = "__lake";

fn lake_with_a_table() -> Lake {
    let schema = r#"{"type": "object", "properties": {"id": {"type": "integer"}}}"#;
    let lake = Lake::new().schema("events.json", schema).started();
    lake.cluster().create_topic("events", 1, &[]);
    lake
}

#[test]
fn its_offsets_follow_what_has_landed() {
    let lake = lake_with_a_table();
    let mut connection = lake.cluster().connect();
    let listed = connection.call(4, &ListGroupsRequest::default()).groups;
    assert_eq!(listed[0].group_id.as_str(), GROUP);
    assert_eq!(
        connection.describe_group(GROUP).group_state.as_str(),
        "Empty"
    );

    connection.append("events", 0, &[r#"{"id": 1}"#, r#"{"id": 2}"#]);
    wait_until("the lag to reach 0", || {
        connection.committed(GROUP, "events", 0).committed_offset == 2
    });
}

#[test]
fn nobody_can_join_move_or_delete_it() {
    let lake = lake_with_a_table();
    let mut connection = lake.cluster().connect();
    let delete = DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP)]);
    let heartbeat = first_heartbeat(GROUP, "ana", &["events"]);
    let errors = [
        connection.call(5, &join(GROUP, "", "events")).error_code,
        connection.call(1, &heartbeat).error_code,
        connection.commit(&commit(GROUP, "events", &[(0, 9)])),
        connection.call(2, &delete).results[0].error_code,
    ];
    assert_eq!(errors, [GroupAuthorizationFailed.code(); 4]);
}
