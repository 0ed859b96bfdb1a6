//! Spans by OTLP, and a trace's way from a publisher to a webhook.

use std::time::Instant;

use super::collector::Collector;
use super::{start, stop};
use crate::support::*;
use crate::webhooks::backend::Backend;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const SPAN: &str = "00f067aa0ba902b7";

fn trace(number: u32) -> String {
    format!("{number:032x}")
}

fn sampled(number: u32) -> String {
    format!("00-{}-{SPAN}-01", trace(number))
}

fn unsampled(number: u32) -> String {
    format!("00-{}-{SPAN}-00", trace(number))
}

fn entry(traceparent: String) -> Value {
    json!({"channel": "a", "data": 1, "headers": {"traceparent": traceparent}})
}

fn parent_of(span: &Value) -> String {
    format!("00-{}-{}-01", span["trace"].as_str().unwrap(), span["id"].as_str().unwrap())
}

#[test]
fn a_trace_goes_from_either_kind_of_publisher_through_the_commit_to_the_webhook() {
    let (collector, backend) = (Collector::new(), Backend::new());
    let server = start(&backend.config(""), &[(ENDPOINT, &collector.url)]);
    let headers = json!({"headers": {"TraceParent": sampled(1), "tracestate": "a=1"}});
    let first = server.user("ann").publish_with("a", "hush", headers);
    let mut seen = Vec::new();
    let mut answer = |head| {
        let posted = backend.next();
        seen.push(["traceparent", "tracestate"].map(|name| posted.headers[name].clone()));
        posted.respond(head, "");
    };
    answer("500 Oops");
    answer("200 OK");
    let headers = [("traceparent", &*sampled(2)), ("tracestate", "b=2"), ("tracestate", "c=3")];
    server.api_with("POST /v1/channels/b/messages", &headers, r#""hush""#).json(201);
    answer("200 OK");
    server.await_webhook_metric("delivered_total", 2);
    stop(server);

    let (commits, mut publishes) = (collector.spans("commit"), collector.spans("publish"));
    publishes.sort_by_key(|span| span["trace"].to_string());
    assert_like!(json!(publishes), [
        {"trace": trace(1), "parent": SPAN, "moorline.outcome": "stored", "moorline.offset": 1,
            "messaging.destination.name": "a", "messaging.message.id": first["id"], "error": null},
        {"trace": trace(2), "parent": SPAN, "messaging.destination.name": "b"},
    ]);
    assert!(
        publishes
            .iter()
            .all(|it| commits.iter().any(|commit| it["links"] == json!([commit["id"]])))
    );
    let posts = collector.spans("webhook");
    assert_like!(json!(posts), [
        {"trace": trace(1), "parent": SPAN, "error": "the status was 500"},
        {"trace": trace(1), "parent": SPAN, "error": null, "messaging.message.id": first["id"]},
        {"trace": trace(2), "parent": SPAN, "moorline.webhook": "shop"},
    ]);
    let sent = posts
        .iter()
        .zip(["a=1", "a=1", "b=2,c=3"])
        .map(|(it, state)| [parent_of(it), state.into()]);
    assert_eq!(seen, sent.collect::<Vec<_>>());
    assert!(!json!(collector.spans("")).to_string().contains("hush"));
}

#[test]
fn a_request_with_several_traces_goes_on_with_the_first_sampled_and_the_others_link_to_it() {
    let (collector, backend) = (Collector::new(), Backend::new());
    let server = start(&backend.config(""), &[(ENDPOINT, &collector.url)]);
    server.post_batch(json!([unsampled(1), sampled(2), sampled(3)].map(entry))).json(200);
    let posted = backend.next();
    let (count, header) = (posted.messages().len(), posted.headers["traceparent"].clone());
    posted.accept("");
    stop(server);
    let posts = collector.spans("webhook");
    assert_like!(json!(posts), [
        {"trace": trace(2), "links": []}, {"trace": trace(3), "links": [posts[0]["id"]]},
    ]);
    assert_eq!((count, header), (3, parent_of(&posts[0])));
    assert!(collector.spans("").iter().all(|span| span["trace"] != trace(1)));
}

#[test]
fn with_no_collector_the_context_is_passed_on_as_it_came() {
    let backend = Backend::new();
    let server = Server::with(&backend.config("[limits]\nheaders_size = 90"));
    let batch = json!([{"channel": "a", "data": 1, "headers": {"k": "a long enough value"}}, entry(sampled(2))]);
    server
        .api_with("POST /v1/messages", &[("Traceparent", &sampled(1))], &batch.to_string())
        .json(200);
    let posted = backend.next();
    assert_eq!(posted.headers["traceparent"], sampled(1));
    assert_like!(posted.body(), {"messages": [
        {"headers": {"k": "a long enough value", "traceparent": sampled(1)}},
        {"headers": {"traceparent": sampled(2)}},
    ]});

    let rejected = posted.messages()[1]["id"].clone();
    posted.accept(json!({"reject": [{"id": rejected}]}));
    server.await_webhook_metric("rejected_total", 1);
    server.api("POST /v1/dead/1/replay", "").json(201);
    assert_eq!(backend.next().headers["traceparent"], sampled(2));
}

#[test]
fn a_malformed_context_neither_stops_a_message_nor_reaches_a_header() {
    let backend = Backend::new();
    let server = Server::with(&backend.config(""));
    let mut ann = server.user("ann");
    for (headers, passed_on) in [
        (json!({"traceparent": sampled(1) + "\r\nX-More: 1"}), None),
        (json!({"traceparent": sampled(1), "tracestate": "a=1\r\nX-More: 1"}), Some(sampled(1))),
    ] {
        ann.publish_with("a", 1, json!({"headers": headers}));
        let posted = backend.next();
        assert_eq!(posted.messages()[0]["headers"], headers);
        let found =
            ["traceparent", "tracestate", "x-more"].map(|name| posted.headers.get(name).cloned());
        assert_eq!(found, [passed_on, None, None]);
        posted.accept("");
    }
    server.api_with("POST /v1/channels/a/messages", &[("traceparent", "00-1-2-01")], "1").json(201);
    assert_like!(backend.next().body(), {"messages": [{"headers": null}]});
}

#[test]
fn the_standard_variables_name_the_service_and_the_collector() {
    let collector = Collector::new();
    let variables = [
        (ENDPOINT, &*format!("{}/elsewhere", collector.url)),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!(" {}/v1/traces\r", collector.url)),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/protobuf"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=open%20sesame"),
        ("OTEL_SERVICE_NAME", "edge"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=other,region=north"),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
        ("MOORLINE_LOG", "trace"),
    ];
    let server = start("", &variables);
    http(server.address, "GET /healthz", &[], b"");
    server.hello(json!({"token": "wrong"})).expect_close(4401);
    eventually("the spans come", || !collector.spans("connection").is_empty());
    assert_like!(json!(collector.spans("")), [
        {"name": "upgrade", "event_type": "upgrade_success", "error": null, "key": "open sesame",
            "resource": {"service.name": "edge", "region": "north"}},
        {"name": "connection", "cause": "denied", "error_code": 4401, "client.address": "127.0.0.1", "error": "denied"},
    ]);
    assert!(!stop(server).contains("sesame"));
}

#[test]
fn the_sampler_is_the_one_that_is_named() {
    // The spans of an unsampled publish, of a sampled one, and of the commit.
    for (sampler, ratio, expected) in [
        ("", "", (vec![2], 1)),
        ("always_on", "", (vec![1, 2], 1)),
        ("Always_Off", "", (vec![], 0)),
        ("traceidratio", "0", (vec![], 0)),
        ("parentbased_traceidratio", "0", (vec![2], 0)),
    ] {
        let collector = Collector::new();
        let variables = [
            (ENDPOINT, &*format!("{}/", collector.url)),
            ("OTEL_TRACES_SAMPLER", sampler),
            ("OTEL_TRACES_SAMPLER_ARG", ratio),
        ];
        let server = start("", &variables);
        server.post_batch(json!([unsampled(1), sampled(2)].map(entry))).json(200);
        stop(server);
        let like =
            |number| json!({"trace": trace(number), "resource": {"service.name": "moorline"}});
        assert_like!(
            json!(collector.spans("publish")),
            expected.0.into_iter().map(like).collect::<Value>()
        );
        assert_eq!(collector.spans("commit").len(), expected.1, "{sampler}");
    }
}

#[test]
fn by_default_publishers_get_a_thousand_spans_a_second() {
    let collector = Collector::new();
    let server = start("", &[(ENDPOINT, &collector.url), ("OTEL_BSP_MAX_QUEUE_SIZE", "50000")]);
    let (batch, began) = ((1..=20_000).map(sampled).map(entry).collect(), Instant::now());
    server.post_batch(batch).json(200);
    let allowed = 1000..=1001 + began.elapsed().as_millis() as usize;
    stop(server);
    assert!(allowed.contains(&collector.spans("publish").len()));
}

#[test]
fn nothing_is_exported_unless_a_variable_asks_for_it() {
    let collector = Collector::new();
    let here = (ENDPOINT, &*collector.url);
    for (variables, exports) in [
        (&[][..], false),
        (
            &[(ENDPOINT, ""), ("OTEL_SERVICE_NAME", "a"), ("OTEL_TRACES_SAMPLER", "always_on")],
            false,
        ),
        (&[here, ("OTEL_SDK_DISABLED", "TRUE")], false),
        (&[here, ("OTEL_TRACES_EXPORTER", "none")], false),
        (&[here, ("OTEL_TRACES_EXPORTER", "otlp")], true),
    ] {
        let server = start("", variables);
        server.post("a", 1);
        assert_eq!(stop(server).contains("sending spans"), exports);
        assert_eq!(collector.spans("").len(), usize::from(exports));
    }
}

#[test]
fn a_collector_that_refuses_costs_one_line_and_no_publish() {
    let collector = Collector::new();
    let url = format!("{}/hunter2", collector.url.replace("//", "//me:hunter2@"));
    let server = start("", &[(ENDPOINT, &url), ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")]);
    (0..5).for_each(|data| _ = server.post("a", data));
    let log = stop(server);
    assert_mentions(&log, &["404"]);
    assert_eq!((log.matches("cannot send spans").count(), log.contains("hunter2")), (1, false));
}

#[test]
fn a_variable_that_cannot_be_obeyed_stops_the_start() {
    let (home, collector) = (Home::new(""), Collector::new());
    for (name, value, hint) in [
        (ENDPOINT, collector.url.trim_start_matches("http://"), "http://"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s", "milliseconds"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "otlp"),
        ("OTEL_TRACES_SAMPLER", "ratio", "parentbased_traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "10%", "0 to 1"),
        ("MOORLINE_LOG", "verbose", "debug"),
        ("MOORLINE_LOG", "lifecycle=debug", "moorline"),
        ("MOORLINE_LOG_FORMAT", "xml", "json"),
    ] {
        let mut serve = home.serve();
        serve.env(ENDPOINT, &collector.url).env("OTEL_TRACES_SAMPLER", "traceidratio");
        assert_mentions(&fails(serve.env(name, value)), &[&format!("{name}: "), hint]);
    }
}
