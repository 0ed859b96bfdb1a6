//! The HTTP API, through ureq.

use std::net::SocketAddr;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Request;

use super::*;

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) text: String,
}

impl Reply {
    /// The body of a reply that must have this status.
    #[track_caller]
    pub(crate) fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.500}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// Asserts the status and the form of an error, and gives its text.
    #[track_caller]
    pub(crate) fn error(&self, status: u16) -> String {
        let body = self.json(status);
        assert_like!(body, {"code": status});
        body["msg"].as_str().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn no_content(&self) {
        assert_eq!((self.status, &*self.text), (204, ""));
    }
}

/// Sends a request such as `"GET /healthz"` with only these headers.
pub(crate) fn http(to: SocketAddr, line: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    let (method, path) = line.split_once(' ').unwrap();
    let request = Request::builder().method(method).uri(format!("http://{to}{path}"));
    let request =
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
    let response = match method {
        "POST" | "PUT" => agent.run(request.body(body).unwrap()),
        _ => agent.run(request.body(()).unwrap()),
    };
    let mut response = response.unwrap_or_else(|error| panic!("{line}: {error}"));
    Reply { status: response.status().into(), text: response.body_mut().read_to_string().unwrap() }
}

/// The path of a channel.
pub(crate) fn path(channel: &str) -> String {
    format!("/v1/channels/{}", utf8_percent_encode(channel, NON_ALPHANUMERIC))
}

impl Server {
    /// Calls the API with its key and these headers.
    pub(crate) fn api_with(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let bearer = format!("Bearer {API_KEY}");
        let headers = [headers, &[("Authorization", &bearer)]].concat();
        http(self.api_address, line, &headers, body.as_bytes())
    }

    pub(crate) fn api(&self, line: &str, body: &str) -> Reply {
        self.api_with(line, &[], body)
    }

    /// Publishes, and gives the new message's position.
    #[track_caller]
    pub(crate) fn post(&self, channel: &str, data: impl Into<Value>) -> Value {
        let line = format!("POST {}/messages", path(channel));
        position(&self.api(&line, &data.into().to_string()).json(201))
    }

    pub(crate) fn post_batch(&self, entries: Value) -> Reply {
        self.api("POST /v1/messages", &entries.to_string())
    }

    /// Publishes the numbers from 1 to `count`, and gives their positions.
    pub(crate) fn fill(&self, channel: &str, count: u64) -> Vec<Value> {
        let entries = (1..=count).map(|data| json!({"channel": channel, "data": data}));
        self.post_batch(entries.collect())
            .json(200)
            .as_array()
            .unwrap()
            .iter()
            .map(position)
            .collect()
    }

    /// Publishes more than the kernel buffers for a reader who does not read, and gives how many.
    pub(crate) fn flood(&self, channel: &str) -> u64 {
        let (data, count) = (sized(512 * KIB), 24);
        (0..count).for_each(|_| _ = self.post(channel, data.clone()));
        count
    }

    #[track_caller]
    pub(crate) fn page(&self, channel: &str, query: &str) -> Value {
        self.api(&format!("GET {}/messages?{query}", path(channel)), "").json(200)
    }

    /// Every message of a channel that has lost none.
    pub(crate) fn stored(&self, channel: &str) -> Vec<Value> {
        let mut all = Vec::new();
        loop {
            let page = self.page(channel, &format!("after={}&limit=1000", all.len()));
            assert_like!(page, {"gap": null});
            match page["messages"].as_array().unwrap().as_slice() {
                [] => return all,
                messages => all.extend_from_slice(messages),
            }
        }
    }

    #[track_caller]
    pub(crate) fn info(&self, channel: &str) -> Value {
        self.api(&format!("GET {}", path(channel)), "").json(200)
    }

    #[track_caller]
    pub(crate) fn head(&self, channel: &str) -> u64 {
        self.info(channel)["head"]["offset"].as_u64().unwrap()
    }

    /// Waits until retention has removed the messages up to `offset`.
    #[track_caller]
    pub(crate) fn await_expiry(&self, channel: &str, offset: u64) {
        eventually("messages expire", || {
            self.page(channel, "after=0&limit=1")["gap"]["position"]["offset"] == offset
        });
    }
}
