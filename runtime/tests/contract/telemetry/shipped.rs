//! The dashboard, the alert rules and the manual, held to what a gateway really serves.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::support::*;
use crate::tls::pki::{Authority, CLIENT_PORT};
use crate::webhooks::backend::Backend;

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

/// The metrics of a gateway that has everything which adds some.
fn scrape() -> String {
    let backend = Backend::new();
    let server =
        Authority::new("ours").home(&(CLIENT_PORT.to_owned() + &backend.config(""))).start();
    http(server.api_address, "GET /metrics", &[], b"").text
}

fn queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("deploy/monitoring/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter_map(|panel| panel["targets"].as_array()).flatten();
    targets.map(|target| target["expr"].as_str().unwrap().into()).collect()
}

/// The metrics that `text` names, each with the words between its braces.
fn selectors(text: &str) -> Vec<(&str, Vec<&str>)> {
    let is_break = |it: char| !it.is_ascii_alphanumeric() && it != '_';
    let starts = text.match_indices("moorline_").chain(text.match_indices("process_"));
    let selector = |(start, _)| {
        let rest: &str = &text[start..];
        let (name, rest) = rest.split_at(rest.find(is_break).unwrap_or(rest.len()));
        let labels = rest.strip_prefix('{').map_or("", |rest| rest.split_once('}').unwrap().0);
        // Prometheus adds these two.
        let words = labels.split(is_break).filter(|word| !["", "job", "instance"].contains(word));
        (name, words.collect())
    };
    starts.map(selector).collect()
}

#[test]
fn every_metric_and_label_that_the_dashboard_or_an_alert_names_is_served() {
    let (page, named) = (scrape(), queries().join("\n") + &read("deploy/monitoring/alerts.yml"));
    let samples: String = page.split_inclusive('\n').filter(|it| !it.starts_with('#')).collect();
    let (served, named) = (selectors(&samples), selectors(&named));
    assert!(named.len() > 50);
    for (name, words) in named {
        let series: Vec<_> = served.iter().filter(|it| it.0 == name).collect();
        assert!(!series.is_empty(), "{name} is not served");
        for word in words {
            assert!(series.iter().any(|it| it.1.contains(&word)), "{name} has no {word}");
        }
    }
}

#[test]
fn the_manual_lists_every_metric_cause_and_outcome() {
    let (page, manual) = (scrape(), read("docs/monitoring.md") + &read("docs/webhooks.md"));
    let listed: BTreeSet<_> = manual.split('`').collect();
    let names = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let names =
        names.map(|name| name.trim_start_matches("moorline_").trim_start_matches("webhook_"));
    let kinds = ["moorline_closes_total", "moorline_publishes_total"];
    let kinds = page.lines().filter(|line| kinds.iter().any(|name| line.starts_with(name)));
    let kinds = kinds.map(|line| line.split('"').nth(1).unwrap());
    let missing: Vec<_> = names.chain(kinds).filter(|word| !listed.contains(word)).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
#[ignore = "needs promtool, which .ci/promtool installs"]
fn promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries() {
    let (home, program) = (Home::new(""), in_repository("target/promtool/usr/bin/promtool"));
    assert!(program.exists(), "run .ci/promtool");
    let promtool = || Command::new(&program);
    fs::write(home.path("metrics"), scrape()).unwrap();
    let metrics = fs::File::open(home.path("metrics")).unwrap();
    passes(promtool().args(["check", "metrics"]).stdin(metrics));

    let rule = |(index, query): (usize, &String)| json!({"record": format!("panel:{index}"), "expr": query.replace("$__rate_interval", "1m")});
    let rules: Value = queries().iter().enumerate().map(rule).collect();
    let rules = json!({"groups": [{"name": "dashboard", "rules": rules}]});
    fs::write(home.path("queries.yml"), rules.to_string()).unwrap();
    passes(promtool().args(["check", "rules"]).arg(home.path("queries.yml")));

    let cases = "deploy/monitoring/alerts.test.yml";
    passes(promtool().args(["check", "rules"]).arg(in_repository("deploy/monitoring/alerts.yml")));
    passes(promtool().args(["test", "rules"]).arg(in_repository(cases)));
    let names = |path, key| -> Vec<String> {
        read(path).lines().filter_map(|line| Some(line.split_once(key)?.1.to_owned())).collect()
    };
    assert_eq!(names(cases, "- alertname: "), names("deploy/monitoring/alerts.yml", "- alert: "));
}
