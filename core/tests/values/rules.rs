//! `[[channels]]` rules, and the retention that follows from them.

use std::time::Duration;

use moorline_core::config::Config;
use moorline_core::rules::{Policy, Rules};
use proptest::prelude::*;
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);

fn with_rules(rules: Value) -> Config {
    Config { channels: serde_json::from_value(rules).unwrap(), ..Config::default() }
}

fn policy(mut settings: Value) -> Policy {
    settings["pattern"] = "c".into();
    with_rules(json!([settings])).policy("c")
}

#[test]
fn without_rules_the_defaults_hold() {
    let usual = Policy {
        retention: 24 * HOUR,
        max_messages: None,
        max_bytes: None,
        data_size: 1 << 20,
        dedup_content: None,
    };
    assert_eq!(Config::default().policy("room:1"), usual);
    assert_eq!(Config::default().policy("user:ann"), Policy { retention: 7 * 24 * HOUR, ..usual });
}

#[test]
fn a_rule_sets_every_part_of_a_policy() {
    let set = policy(json!({
        "retention": "2h", "max_messages": 5, "max_bytes": "1KiB", "data_size": 100,
        "dedup_content": "30s",
    }));
    let expected = Policy {
        retention: 2 * HOUR,
        max_messages: Some(5),
        max_bytes: Some(1024),
        data_size: 100,
        dedup_content: Some(Duration::from_secs(30)),
    };
    assert_eq!(set, expected);
}

proptest! {
    #[test]
    fn the_most_specific_rule_wins_each_setting_in_any_order(
        rules in Just(vec![
            json!({"pattern": "*", "retention": "1h", "max_messages": 1, "max_bytes": 1}),
            json!({"pattern": "a:*", "retention": "2h", "max_messages": 2}),
            json!({"pattern": "a:b:*", "retention": "3h"}),
            json!({"pattern": "a:b:", "max_messages": 4}),
        ]).prop_shuffle(),
    ) {
        let config = with_rules(rules.into());
        let cases = [("ab", 1, 1), ("a:c", 2, 2), ("a:b:c", 3, 2), ("a:b:", 3, 4)];
        for (channel, hours, count) in cases {
            let policy = config.policy(channel);
            let found = (policy.retention, policy.max_messages, policy.max_bytes);
            prop_assert_eq!(found, (hours * HOUR, Some(count), Some(1)), "{}", channel);
        }
    }
}

#[test]
fn a_lone_star_leaves_inboxes_and_system_channels_alone() {
    let config = with_rules(json!([{"pattern": "*", "max_messages": 1}]));
    let limits = ["room", "user:ann", "$events"].map(|name| config.policy(name).max_messages);
    assert_eq!(limits, [Some(1), None, None]);
}

#[test]
fn a_bad_rule_is_refused_with_its_cause() {
    for (rules, cause) in [
        (json!([{"pattern": "a"}, {"pattern": "b"}, {"pattern": "a"}]), r#"the pattern "a""#),
        (json!([{"pattern": "org:1*"}]), "org:1*"),
        (json!([{"retention": "1h"}]), "pattern"),
        (json!([{"pattern": "a", "retension": "1h"}]), "retension"),
        (json!([{"pattern": "a", "retention": 30}]), r#"such as "30s""#),
        (json!([{"pattern": "a", "retention": "0s"}]), "above zero"),
        (json!([{"pattern": "a", "max_bytes": 0}]), "above zero"),
        (json!([{"pattern": "a", "max_messages": 0}]), "above zero"),
    ] {
        let error = serde_json::from_value::<Rules>(rules).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_rule_may_not_allow_data_that_no_frame_can_carry() {
    let config = with_rules(json!([{"pattern": "big", "data_size": "1536KiB"}]));
    assert_eq!((config.largest_data(), config.check().is_ok()), (1536 * 1024, true));
    let conflict = with_rules(json!([{"pattern": "big", "data_size": "2MiB"}])).check();
    assert!(conflict.unwrap_err().keys.contains(&"limits.frame_size"));
}

#[test]
fn the_oldest_message_goes_exactly_at_each_limit() {
    let policy = policy(json!({"retention": "1h", "max_messages": 3, "max_bytes": 100}));
    let young = HOUR - Duration::from_millis(1);
    assert!(!policy.drops_oldest(young, 3, 100));
    assert!(policy.drops_oldest(HOUR, 3, 100));
    assert!(policy.drops_oldest(young, 4, 100));
    assert!(policy.drops_oldest(young, 3, 101));
}

#[test]
fn the_newest_message_outlasts_max_bytes_but_not_its_age() {
    let policy = policy(json!({"retention": "1h", "max_bytes": 100}));
    assert!(!policy.drops_oldest(Duration::ZERO, 1, 5000));
    assert!(policy.drops_oldest(HOUR, 1, 5000));
    assert!(!policy.drops_oldest(HOUR, 0, 0));
}
