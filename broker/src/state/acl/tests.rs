use proptest::prelude::*;

use super::Operation::*;
use super::*;

fn acls(each: &[(i8, &str, &str, i8, i8, &str)]) -> Acls {
    let mut acls = Acls::default();
    for &(permission, principal, host, operation, pattern_type, name) in each {
        let (principal, host) = (format!("User:{principal}"), host.into());
        let rule = AclRule {
            principal,
            host,
            operation,
            permission,
        };
        acls.add(Acl {
            resource_type: TOPIC,
            pattern_type,
            name: name.into(),
            rule,
        })
        .unwrap();
    }
    acls
}

fn ana() -> Principal {
    Principal {
        name: "ana".into(),
        host: "::1".parse().unwrap(),
        is_super: false,
    }
}

#[test]
fn denial_beats_permission_and_implies_nothing() {
    let acls = acls(&[
        (ALLOW, "*", "*", Read as i8, PREFIXED, "shop."),
        (
            DENY,
            "ana",
            "0:0:0:0:0:0:0:1",
            Read as i8,
            LITERAL,
            "shop.pay",
        ),
        (ALLOW, "ana", "10.0.0.1", ALL, LITERAL, "*"),
        (ALLOW, "bo", "*", ALL, LITERAL, "*"),
    ]);
    let may = |operation, name| acls.allows(Some(&ana()), operation, Guarded::Topic(name));
    assert!(may(Read, "shop.orders") && may(Describe, "shop.pay"));
    assert!(!may(Read, "shop.pay") && !may(Write, "shop.orders") && !may(Describe, "shop"));
    assert!(!acls.allows(Some(&ana()), Read, Guarded::Group("shop.orders")));
    assert!(!acls.allows_writing_some_topic(&ana()));
}

#[test]
fn some_topic_is_writable_unless_denials_cover_every_permission() {
    let with_denied = |pattern, name| {
        let allowed = (ALLOW, "ana", "*", Write as i8, PREFIXED, "ab");
        acls(&[allowed, (DENY, "ana", "*", ALL, pattern, name)]).allows_writing_some_topic(&ana())
    };
    assert!(with_denied(LITERAL, "ab") && with_denied(PREFIXED, "abc"));
    assert!(!with_denied(PREFIXED, "a") && !with_denied(LITERAL, "*"));
}

proptest! {
    #[test]
    fn prefix_search_finds_what_a_scan_does(
        keys in prop::collection::btree_set("[aéè]{1,4}", 0..30),
        name in "[aéè]{0,6}",
    ) {
        let map = keys.iter().map(|key| (key.clone(), key.clone())).collect();
        let scanned = keys.iter().rev().filter(|key| name.starts_with(*key));
        prop_assert!(under_prefixes_of(&name, &map).eq(scanned));
    }
}
