//! Runs `cluster` at a small size.
#![cfg(target_os = "linux")]

use std::process::Command;

use anyhow::Result;
use serde_json::Value;

#[test]
#[ignore = "needs Redis"]
fn every_client_of_a_killed_and_of_a_drained_node_comes_back_and_gets_everything() -> Result<()> {
    let args = "cluster --nodes 3 --connections 30 --duration 300ms --broadcast-every 50ms --json";
    let output =
        Command::new(env!("CARGO_BIN_EXE_moorline-bench")).args(args.split(' ')).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let count = |name: &str| report[name].as_u64().unwrap_or_default();
    assert_eq!([count("connections"), count("cuts")], [31, 20]);
    assert!(count("direct_messages") >= 300 && count("broadcasts") >= 6, "{report}");
    assert_eq!(count("deliveries"), count("direct_messages") + 31 * count("broadcasts"));
    assert!(report["during_faults"]["direct_latency_ms"]["max"].as_f64() >= Some(40.0), "{report}");
    Ok(())
}
