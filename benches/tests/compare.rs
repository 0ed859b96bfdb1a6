//! Runs `compare` at a small size with the one peer that needs no installing.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

fn compare(directory: &TempDir, args: &str) -> Result<Output> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_moorline-bench"));
    command.args("compare --connections 20 --duration 40ms --hold 40ms".split(' '));
    Ok(command.args(args.split(' ')).current_dir(directory).output()?)
}

#[test]
fn every_workload_is_measured_and_saved_and_drawn() -> Result<()> {
    let directory = TempDir::new()?;
    let output = compare(&directory, "--peers floor --rounds 1 --save a.json --chart a.svg")?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let saved: Value = serde_json::from_slice(&fs::read(directory.path().join("a.json"))?)?;
    let results = saved["results"].as_array().map_or(&[][..], |results| results);
    let count = |server| results.iter().filter(|cell| cell["server"] == server).count();
    assert_eq!([count("moorline"), count("floor")], [12, 7]);
    for cell in results.iter().filter(|cell| cell["workload"] != "idle") {
        assert!(cell["figures"]["cpu_us"]["median"].as_f64() > Some(0.0), "{cell}");
    }
    assert_eq!(saved["targets"], Value::Array(Vec::new()), "so small a run is not judged");
    assert_eq!(String::from_utf8(output.stdout)?.matches("\n  the floor").count(), 7);
    let chart = fs::read_to_string(directory.path().join("a.svg"))?;
    assert_eq!(chart.matches(">the floor<").count(), 8, "memory has a panel of its own");
    Ok(())
}

#[test]
fn a_peer_that_is_not_installed_is_named_before_anything_runs() -> Result<()> {
    let output = compare(&TempDir::new()?, "--peers bun")?;
    let stderr = String::from_utf8(output.stderr)?;
    assert!(
        stderr.starts_with("moorline-bench: Bun is not installed in benches/peers"),
        "{stderr}"
    );
    assert_eq!(output.status.code(), Some(1));
    Ok(())
}

#[test]
fn a_peer_that_fails_has_no_figures_and_the_others_keep_theirs() -> Result<()> {
    let directory = TempDir::new()?;
    let impostor = directory.path().join("bin/centrifuge");
    fs::create_dir(directory.path().join("bin"))?;
    fs::write(
        &impostor,
        format!("#!/bin/sh\nexec '{}' floor", env!("CARGO_BIN_EXE_moorline-bench")),
    )?;
    fs::set_permissions(&impostor, fs::Permissions::from_mode(0o755))?;
    let args = "--workloads single --peers centrifuge --peer-dir . --rounds 2 --json";
    let output = compare(&directory, args)?;
    let results = &serde_json::from_slice::<Value>(&output.stdout)?["results"];
    assert_eq!(results[0]["figures"]["cpu_us"]["rounds"].as_array().map(Vec::len), Some(2));
    assert!(results[1]["error"].is_string() && results[1]["figures"]["cpu_us"].is_null());
    assert_eq!(output.status.code(), Some(1));
    Ok(())
}
