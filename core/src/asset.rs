//! A file that is built into the binary, and how it is served on either port.

use sha2::{Digest, Sha256};

/// A file with its headers.
#[derive(Clone, Debug)]
pub struct Asset {
    body: &'static str,
    etag: String,
    headers: &'static [(&'static str, &'static str)],
}

/// The answer to a `GET` of an [`Asset`].
#[derive(Debug)]
pub struct Served<'a> {
    /// 200, or 304 if the browser has it already.
    pub status: u16,
    /// All but those about the body's length and the connection.
    pub headers: Vec<(&'static str, &'a str)>,
    /// Empty for 304.
    pub body: &'static str,
}

impl Asset {
    /// `headers` must have its `content-type`, and their names are in lower case.
    pub fn new(body: &'static str, headers: &'static [(&'static str, &'static str)]) -> Self {
        let digest = Sha256::digest(body);
        let tag = u64::from_be_bytes(*digest.first_chunk().expect("a digest has 32 bytes"));
        Self { body, etag: format!("\"{tag:016x}\""), headers }
    }

    /// A module that any page may import. A browser fetches a module by CORS, and a page that is
    /// cross-origin isolated wants the resource policy too.
    pub fn public_module(body: &'static str) -> Self {
        Self::new(
            body,
            &[
                ("content-type", "text/javascript; charset=utf-8"),
                ("access-control-allow-origin", "*"),
                ("cross-origin-resource-policy", "cross-origin"),
            ],
        )
    }

    /// Answers a request with these `If-None-Match` lines. Browsers are told to ask each time, so
    /// that an upgrade of the gateway reaches them at once.
    pub fn serve<'a>(&self, if_none_match: impl IntoIterator<Item = &'a [u8]>) -> Served<'_> {
        let mut tags = if_none_match.into_iter().flat_map(|line| line.split(|&byte| byte == b','));
        // A proxy that compresses the file marks its tag as weak.
        let is_known = tags.any(|tag| {
            let tag = tag.trim_ascii();
            tag == b"*" || tag.strip_prefix(b"W/").unwrap_or(tag) == self.etag.as_bytes()
        });
        let common = [
            ("etag", self.etag.as_str()),
            ("cache-control", "no-cache"),
            ("x-content-type-options", "nosniff"),
        ];
        let (status, body) = if is_known { (304, "") } else { (200, self.body) };
        Served { status, headers: [self.headers, &common].concat(), body }
    }
}

impl Served<'_> {
    /// What goes before the body, on a connection that then closes.
    pub(crate) fn head(&self) -> String {
        let first = match self.status {
            200 => format!("200 OK\r\ncontent-length: {}", self.body.len()),
            _ => "304 Not Modified".into(),
        };
        let lines = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        format!("HTTP/1.1 {first}\r\n{}connection: close\r\n\r\n", lines.collect::<String>())
    }
}
