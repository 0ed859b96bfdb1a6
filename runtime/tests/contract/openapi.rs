//! The OpenAPI description, and whether the gateway keeps to it.

use crate::support::*;

fn description(server: &Server) -> Value {
    http(server.api_address, "GET /v1/openapi.json", &[], b"").json(200)
}

/// Every value under a field called `name`, at any depth.
fn all_called<'a>(name: &str, value: &'a Value) -> Vec<&'a Value> {
    let inner: Vec<_> = match value {
        Value::Object(fields) => fields.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    };
    value.get(name).into_iter().chain(inner.into_iter().flat_map(|v| all_called(name, v))).collect()
}

#[test]
fn every_reference_in_the_description_leads_somewhere() {
    let description = description(&Server::start());
    let references = all_called("$ref", &description);
    assert!(references.contains(&&json!("#/components/schemas/Position")));
    for reference in references {
        let pointer = reference.as_str().unwrap().trim_start_matches('#');
        assert!(description.pointer(pointer).is_some(), "{reference}");
    }
}

#[test]
fn every_operation_has_its_parameters_described_and_wants_the_key_unless_it_is_for_operators() {
    let server = Server::start();
    let mut open = Vec::new();
    for (path, item) in description(&server)["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let described = all_called("name", &operation["parameters"]);
            for name in path.split('/').filter_map(|s| s.strip_prefix('{')?.strip_suffix('}')) {
                assert!(described.contains(&&json!(name)), "`{name}` of {method} {path}");
            }
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            let status = http(server.api_address, &line, &[], b"").status;
            assert!(operation["responses"][status.to_string()].is_object(), "{line}: {status}");
            if status != 401 {
                open.push(line);
            }
        }
    }
    open.sort();
    assert_eq!(open, ["GET /healthz", "GET /metrics", "GET /readyz", "GET /v1/openapi.json"]);
}

#[test]
fn the_description_has_the_configured_limits() {
    let server = Server::with("limits.page_messages = 7\ntimeouts.long_poll = '9s'");
    let read = &description(&server)["paths"]["/v1/channels/{channel}/messages"]["get"];
    let limits: Vec<_> = all_called("maximum", read).into_iter().map(Value::as_f64).collect();
    assert_eq!(limits, [Some(7.0), Some(9.0)]);
}

#[test]
#[ignore = "needs schemathesis, which .ci/venv installs"]
fn schemathesis_finds_nothing() {
    let server = Server::with(
        "timeouts.long_poll = '10ms'\n[[channels]]\npattern = 'room:*'\npresence = true",
    );
    let _member = server.reader("room:1", json!({}));
    // The description's example channel, so that pages with every kind of field are checked.
    let entry = json!({"channel": "room:1", "data": 1, "from": "ann", "headers": {"a": "b"}});
    server.post_batch(json!([entry, {"channel": "room:1", "data": null}])).json(200);

    let mut schemathesis = server.home.venv("schemathesis");
    schemathesis
        .env("SCHEMATHESIS_HOOKS", in_repository("runtime/tests/python/schemathesis_hooks.py"))
        .arg("--config-file")
        .arg(in_repository("runtime/tests/python/schemathesis.toml"))
        .args(["run", &format!("http://{}/v1/openapi.json", server.api_address)])
        .args(["--header", &format!("Authorization: Bearer {API_KEY}")])
        // A count and not a time, so that every machine sends the same requests.
        .args(["--checks", "all", "--max-examples", "325"]);
    passes(&mut schemathesis);
}
