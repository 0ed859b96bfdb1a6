//! Runs the workloads about what a server keeps, at small sizes.
#![cfg(target_os = "linux")]

use std::process::Command;

use anyhow::Result;
use serde_json::Value;

fn measure(args: &str) -> Result<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_moorline-bench"));
    let output = command.args(args.split(' ')).arg("--json").output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

#[test]
fn what_was_stored_before_a_crash_is_caught_up_on() -> Result<()> {
    let outcome = measure("catch-up --messages 3000 --channels 7")?;
    assert_eq!(outcome["operations"], 3000);
    let disk = outcome["restart"]["disk_bytes"].as_u64();
    assert!((Some(3000 * 128)..Some(32 << 20)).contains(&disk), "{disk:?}");
    Ok(())
}

#[test]
fn stored_channels_go_on_from_their_heads_even_as_they_expire() -> Result<()> {
    let args = "stored --messages 2000 --channels 50 --connections 60 --publishers 3 --rate 1000";
    assert_eq!(measure(&format!("{args} --duration 200ms"))?["operations"], 200);
    assert_eq!(measure(&format!("{args} --duration 1500ms --expire"))?["operations"], 1500);
    Ok(())
}

#[test]
fn inboxes_are_delivered_to_and_acknowledged() -> Result<()> {
    let args = "delivery --inboxes --connections 9 --publishers 2 --rate 500 --duration 200ms";
    assert_eq!(measure(args)?["operations"], 100);
    Ok(())
}

#[test]
fn churn_takes_a_sample_after_each_lot() -> Result<()> {
    let outcome = measure("churn --connections 20 --rate 100 --duration 1500ms")?;
    let lots = outcome["samples"].as_array().map_or(0, Vec::len);
    assert_eq!([&outcome["users"], &outcome["messages"]], [22 * lots, 100 * lots]);
    assert!(outcome["samples"][0]["disk_bytes"].as_u64() > Some(0));
    Ok(())
}
