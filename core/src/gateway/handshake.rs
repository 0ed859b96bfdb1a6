//! What the client port answers over HTTP: the upgrade at `/ws`, the browser client, and the health
//! checks.

use bytes::Bytes;
use tungstenite::http::header::{IF_NONE_MATCH, ORIGIN};
use tungstenite::http::{HeaderValue, Method};

use super::conn::{Active, ConnId, Phase, State};
use super::{Cause, Gateway};
use crate::asset::Asset;
use crate::ws::Decoder;
use crate::ws::upgrade::{self, Answer, Request};

impl Gateway {
    /// Has the shard serve the browser client at `/moorline.js`.
    pub fn serving(self, script: Asset) -> Self {
        Self { script: Some(script), ..self }
    }

    /// Takes the next bytes of a request, and gives those that follow it.
    pub(super) fn read_request<'a>(&mut self, id: ConnId, input: &'a mut [u8]) -> &'a mut [u8] {
        let State::Upgrading(reader) = &mut self.conns[id].state else { return input };
        let mut is_head = false;
        let upgraded = match reader.push(input, self.config.limits.request_size) {
            Ok(None) => return &mut [],
            Ok(Some((request, used))) => {
                self.note_forwarding(id, &request);
                is_head = request.method() == Method::HEAD;
                if self.serve_script(id, &request, is_head) {
                    return &mut [];
                }
                self.route(request).map(|response| (response, used))
            }
            Err(answer) => Err(answer),
        };
        match upgraded {
            Ok((response, used)) => {
                self.write(id, |out| out.extend_from_slice(&response));
                let (decoder, phase) = (Decoder::default(), Phase::Greeting);
                let active = Active { decoder, parked: None, phase };
                self.enter(id, State::Active(active), Cause::Upgraded);
                &mut input[used..]
            }
            Err(answer) if is_head => {
                self.write(id, |out| _ = answer.write_head(out));
                self.drain(id, Cause::Answered, answer.status);
                &mut []
            }
            Err(answer) => {
                self.answer_http(id, Cause::Answered, &answer);
                &mut []
            }
        }
    }

    pub(super) fn answer_http(&mut self, id: ConnId, cause: Cause, answer: &Answer) {
        self.write(id, |out| answer.write(out));
        self.drain(id, cause, answer.status);
    }

    /// Says whether that is what `request` asked for. No connection gets a copy of the body.
    fn serve_script(&mut self, id: ConnId, request: &Request, is_head: bool) -> bool {
        let is_asked = request.uri().path() == "/moorline.js";
        let Some(script) = self.script.as_ref().filter(|_| is_asked) else { return false };
        let known = request.headers().get_all(IF_NONE_MATCH).iter().map(HeaderValue::as_bytes);
        let served = script.serve(known);
        let (status, head, body) = (served.status, served.head(), served.body);
        self.write(id, |out| out.extend_from_slice(head.as_bytes()));
        if !is_head && !body.is_empty() {
            self.write_shared(id, Bytes::from_static(body.as_bytes()));
        }
        self.drain(id, Cause::Answered, status);
        true
    }

    fn route(&self, request: Request) -> Result<Vec<u8>, Answer> {
        match request.uri().path().trim_end_matches('/') {
            "/ws" if self.admits_origin(&request) => {
                let mut response = Vec::with_capacity(160);
                upgrade::accept(request, &mut response).map(|()| response)
            }
            "/ws" => Err(Answer::new(403, "this Origin is not in `allowed_origins`")),
            "/healthz" => Err(Answer::new(200, "ok")),
            "/readyz" if self.is_ready() => Err(Answer::new(200, "ok")),
            "/readyz" => Err(Answer::new(503, "not ready")),
            _ => {
                Err(Answer::new(404, "clients connect at /ws; the HTTP API has a port of its own"))
            }
        }
    }

    /// Browsers always send `Origin`. Other clients need not, and could send any.
    fn admits_origin(&self, request: &Request) -> bool {
        let Some(allowed) = &self.config.allowed_origins else { return true };
        let mut origins = request.headers().get_all(ORIGIN).iter();
        origins.all(|origin| allowed.iter().any(|one| one.matches(origin.as_bytes())))
    }
}
