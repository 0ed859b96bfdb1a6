//! The files under `web` that are built into the binary. They are served as they are committed.

use std::sync::LazyLock;

use moorline_core::asset::Asset;

/// The console may load its own files and speak to its own port, and nothing else. With trusted
/// types required and none allowed, no string can be parsed as markup either.
const POLICY: (&str, &str) = (
    "content-security-policy",
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
     base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
     require-trusted-types-for 'script'; trusted-types 'none'",
);

/// The browser client.
pub(crate) static SCRIPT: LazyLock<Asset> =
    LazyLock::new(|| Asset::public_module(include_str!("../web/dist/moorline.js")));

macro_rules! console_files {
    ($($kind:literal: $($name:literal),+;)+) => {
        [$($(($name, Asset::new(
            include_str!(concat!("../web/console/", $name)),
            &[("content-type", concat!($kind, "; charset=utf-8")), POLICY],
        ))),+),+]
    };
}

/// The console's files, by name.
pub(crate) fn console() -> impl Iterator<Item = (&'static str, Asset)> {
    let files = console_files! {
        "text/html": "index.html";
        "text/css": "base.css", "views.css";
        "image/svg+xml": "icon.svg";
        "text/javascript":
            "api.js", "channel.js", "dom.js", "format.js", "link.js", "main.js", "overview.js",
            "panel.js", "parts.js", "player.js", "playground.js", "plot.js", "samples.js",
            "sign-in.js", "tail.js", "tally.js", "types.js", "user.js";
    };
    files.into_iter()
}
