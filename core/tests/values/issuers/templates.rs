//! Rights from templates, which no claim's text may widen.

use proptest::prelude::*;

use super::*;

/// The patterns that these templates give a token with these claims.
fn filled(templates: &[&str], claims: Value) -> Result<Vec<String>, String> {
    let grant = judge(json!({"subscribe": templates}), claims)?;
    Ok(grant.rights.as_stored().lines().map(|line| line[1..].into()).collect())
}

#[test]
fn each_list_gives_its_own_right() {
    let settings = json!({"subscribe": ["r:{sub}"], "publish": ["w:{sub}"], "signal": ["s:{sub}"]});
    let grant = judge(settings, json!({"sub": 7})).unwrap();
    assert_eq!(grant.rights.as_stored(), "rr:7\nss:7\nww:7\n");
}

#[test]
fn a_tokens_own_rights_count_only_where_configured() {
    let claims = json!({"subscribe": ["*"], "publish": ["a"]});
    assert_eq!(judge(json!({}), claims.clone()).unwrap().rights.as_stored(), "");
    judge(json!({}), json!({"publish": true})).unwrap();
    let trusting = json!({"rights_from_claims": true, "signal": ["b"]});
    assert_eq!(judge(trusting, claims).unwrap().rights.as_stored(), "r*\nsb\nwa\n");
}

#[test]
fn the_prefix_goes_before_sub_everywhere() {
    let settings = json!({"user_prefix": "idp:", "subscribe": ["t:{sub}", "o:{org}"]});
    let grant = judge(settings.clone(), json!({"org": "1"})).unwrap();
    assert_eq!((&*grant.user, grant.rights.as_stored()), ("idp:ann", "ro:1\nrt:idp:ann\n"));
    assert!(judge(settings.clone(), json!({"sub": ""})).unwrap_err().contains("is empty"));
    assert!(judge(settings, json!({"sub": "a".repeat(247)})).unwrap_err().contains("longer than"));
}

#[test]
fn a_missing_claim_gives_nothing_and_a_list_gives_each_entry_that_fits() {
    for claims in [json!({}), json!({"org": ""}), json!({"org": []})] {
        assert_eq!(filled(&["org:{org}:*", "news"], claims).unwrap(), ["news"]);
    }
    let claims = json!({"org": [1, "*", "a:b", "", {}, "2"], "team": {"ids": ["x", "y"]}});
    let patterns = filled(&["o:{org}:{team.ids}"], claims).unwrap();
    assert_eq!(patterns, ["o:1:x", "o:1:y", "o:2:x", "o:2:y"]);
}

#[test]
fn one_template_makes_at_most_a_thousand_patterns() {
    let with = |count| filled(&["o:{a}:{b}"], json!({"a": vec![1; count], "b": vec![2; 10]}));
    assert_eq!(with(100).unwrap().len(), 1000);
    assert!(with(101).unwrap_err().contains("over 1000 patterns"));
}

#[test]
fn text_that_would_reach_beyond_its_place_is_refused_by_name() {
    for (org, expected) in [
        (json!("*"), "contains `*`"),
        (json!("1:admin"), "contains `:`"),
        (json!("1.private"), "contains `.`"),
        (json!("1\nr"), "contains a control character"),
        (json!(true), "must be a string"),
    ] {
        let error = filled(&["org:{org}", "org:{org}.private"], json!({"org": org})).unwrap_err();
        assert!(error.contains("`org` claim") && error.contains(expected), "{error}");
    }
    let patterns = filled(&["m:{org}", "news.*"], json!({"org": "a.b/{sub}"})).unwrap();
    assert_eq!(patterns, ["m:a.b/{sub}", "news.*"]);
}

#[test]
fn a_template_must_keep_each_claim_to_one_part_and_not_the_first() {
    for bad in [
        "{sub}",
        "{sub}:*",
        "${sub}",
        "u{sub}",
        "a:{sub}*",
        "a:{sub}x",
        "a:{a}{b}",
        "a:{}",
        "a:{sub",
        "a:sub}",
        "a:*:{sub}",
    ] {
        let error = serde_json::from_value::<Issuers>(json!([table(json!({"publish": [bad]}))]));
        assert!(error.unwrap_err().to_string().contains(&format!("the template {bad:?}")), "{bad}");
    }
}

proptest! {
    #[test]
    fn two_users_never_share_a_channel(a in "[a:./*$]{1,4}", b in "[a:./*$]{1,4}") {
        let templates = ["t:{sub}", "t:{sub}:*", "t:{sub}.a"];
        let grant = |sub: &str| judge(json!({"subscribe": templates}), json!({"sub": sub}));
        if let (Ok(first), Ok(_)) = (grant(&a), grant(&b)) {
            for theirs in templates.map(|it| it.replace("{sub}", &b).replace('*', "a")) {
                prop_assert_eq!(first.rights.allows(&a, Right::Subscribe, &theirs), a == b);
            }
        }
    }
}
