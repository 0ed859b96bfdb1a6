//! The figures of each port that has TLS, under a `port` label.

use std::time::UNIX_EPOCH;

use super::page::Page;
use crate::server::secure::Secure;

pub(super) fn add(page: &mut Page, secure: &Secure) {
    let handshakes = secure.ports().flat_map(|(port, tls)| {
        tls.handshakes().map(|(kind, count)| (vec![("port", port), ("kind", kind)], count))
    });
    page.counters_by("moorline_tls_handshakes", "Handshakes that finished", handshakes);
    let failures = secure.ports().flat_map(|(port, tls)| {
        tls.failures().map(move |(cause, count)| (vec![("port", port), ("cause", cause)], count))
    });
    page.counters_by("moorline_tls_failures", "Connections whose TLS failed", failures);
    let expiries = secure.ports().map(|(port, tls)| {
        (port, tls.expires().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
    });
    let name = "moorline_tls_certificate_expiry_timestamp_seconds";
    page.gauges(name, "When the certificate expires, since 1970", "port", expiries);
    let troubles = secure.ports().map(|(port, tls)| (port, tls.is_troubled().into()));
    page.gauges("moorline_tls_files_unusable", "1 while a file cannot be used", "port", troubles);
}
