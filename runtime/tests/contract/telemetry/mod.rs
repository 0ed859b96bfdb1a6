//! Metrics, logs and spans, as an operator's tools get them.

mod collector;
mod logs;
mod metrics;
mod shipped;
mod spans;

use rustix::process::Signal;

use crate::support::*;

fn start(config: &str, variables: &[(&str, &str)]) -> Server {
    let home = Home::new(config);
    home.start_with(home.serve().envs(variables.iter().copied()))
}

/// Stops the server as an operator does, so that it sends all that it has, and gives its log.
fn stop(mut server: Server) -> String {
    server.process.signal(Signal::TERM);
    assert!(server.process.wait().success());
    server.process.stderr()
}
