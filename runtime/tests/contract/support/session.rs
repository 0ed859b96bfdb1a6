//! Sessions over streams that a test has prepared: with TLS, or after a proxy's header.

use std::io::{Read, Write};

use tungstenite::client::IntoClientRequest;

use super::*;

#[track_caller]
pub(crate) fn session<S: Read + Write>(stream: S, user: &str) -> Conn<S> {
    session_with(stream, user, &[])
}

/// With these lines of `X-Forwarded-For` in its request.
#[track_caller]
pub(crate) fn session_with<S: Read + Write>(stream: S, user: &str, forwarded: &[&str]) -> Conn<S> {
    let mut request = "ws://gateway.test/ws".into_client_request().unwrap();
    for line in forwarded {
        request.headers_mut().append("X-Forwarded-For", line.parse().unwrap());
    }
    let opened = tungstenite::client(request, stream).map_err(|error| error.to_string());
    let mut conn = Conn::over(opened.unwrap().0);
    conn.send(json!({"type": "hello", "token": token(json!({"sub": user}))}));
    conn.welcomed()
}

impl Server {
    /// The address of the user's first connection.
    #[track_caller]
    pub(crate) fn address_of(&self, user: &str) -> Value {
        let answer = self.api(&format!("GET /v1/users/{user}/connections"), "").json(200);
        answer["connections"][0]["address"].clone()
    }
}
