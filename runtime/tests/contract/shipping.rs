//! What comes with the gateway: `moorline doctor`, completions, and the manifests.

use std::fs;

use crate::support::*;

/// The command, with this hard limit on open files.
fn limited(home: &Home, files: u64, args: &str) -> std::process::Command {
    let mut command = isolated("/bin/sh", &home.path(""));
    command.args(["-c", &format!("ulimit -n {files} && exec \"$0\" {args}"), BINARY]);
    command
}

#[test]
fn the_open_file_limit_that_it_asks_for_is_one_with_which_serve_starts() {
    let home = Home::new("limits.connections = 1500");
    let doctor = |files| {
        let args = "doctor --connections 1,500 --threads 2";
        let mut process = Process::spawn(&mut limited(&home, files, args));
        (process.wait().code(), process.stdout())
    };
    let (code, report) = doctor(1024);
    assert_eq!(code, Some(1));
    assert_mentions(&report, &["SHORT   open files", "somaxconn", "swappiness", "sync latency"]);
    assert_eq!(fs::read_dir(home.path("")).unwrap().count(), 1, "it has made nothing");

    let asked = report.split("--nofile=").nth(1).unwrap().split(' ').next().unwrap();
    let files = asked.parse().unwrap();
    assert_mentions(&doctor(files).1, &["ok      open files"]);
    let serve =
        format!("serve --config test.toml --threads 2 --listen {ANY_PORT} --api-listen {ANY_PORT}");
    home.start_with(&mut limited(&home, files, &serve));
}

#[test]
fn bash_completes_commands_and_flags() {
    let home = Home::new("");
    fs::write(home.path("script"), succeeds(&mut home.moorline(&["completions", "bash"]))).unwrap();
    let complete = |before: &str, word: &str| {
        let ask = format!(
            "source ./script; COMP_WORDS=({before} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _moorline moorline {word} ''; echo \"${{COMPREPLY[@]}}\""
        );
        succeeds(isolated("/bin/bash", &home.path("")).args(["-c", &ask]))
    };
    assert_eq!(complete("moorline", "doc"), "doctor\n");
    assert_eq!(complete("moorline serve", "--tls-c"), "--tls-cert\n");
}

#[test]
fn the_gateway_starts_with_the_manifests_file_and_the_tables_that_it_suggests() {
    let manifests = include_str!("../../../deploy/kubernetes.yaml");
    let file = manifests.split("moorline.toml: |").nth(1).unwrap().split("---").next().unwrap();
    let lines = file.lines().map(|line| match line.trim().strip_prefix("# ") {
        Some(setting) if setting.starts_with('[') || setting.contains(" = ") => setting,
        _ => line,
    });
    // Not every machine allows the files for its cap.
    let file = lines.collect::<Vec<_>>().join("\n").replace("= 50000", "= 50");
    let file = file.replace("/etc/moorline-tls/tls.crt", "cert.pem");
    let file = file.replace("/etc/moorline-tls/tls.key", "key.pem");
    let server = crate::tls::pki::Authority::new("ca").home(&file).start();
    assert_mentions(&server.process.stdout(), &["wss://", "up to 50 connections"]);
    for probe in ["/healthz", "/readyz"] {
        assert!(manifests.contains(&format!("path: {probe}, port: api")));
        assert_eq!(http(server.api_address, &format!("GET {probe}"), &[], b"").status, 200);
    }
}
