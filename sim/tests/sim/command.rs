//! The `moorline-sim` command, each run in a process of its own.

use std::process::Command;

use serde_json::Value;

/// The exit code, the output, and its last line as JSON.
fn run(args: &str) -> (i32, String, Value) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_moorline-sim"));
    let output = command.args(args.split(' ')).arg("--json").output().expect("it was built");
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    let last =
        serde_json::from_str(text.lines().last().unwrap_or("null")).expect("JSON comes last");
    (output.status.code().expect("it exits"), text, last)
}

#[test]
fn a_seed_gives_the_same_trace_in_two_processes_under_both_drivers() {
    for scenario in ["chaos", "chaos-turmoil"] {
        let [first, again, other] = [7, 7, 700]
            .map(|seed| run(&format!("run --scenario {scenario} --seed {seed} --seeds 20")));
        assert_eq!((first.0, &first.2["violations"]), (0, &0.into()), "{}", first.1);
        for field in ["connections", "messages", "faults"] {
            assert!(first.2[field].as_u64() > Some(0), "{field}");
        }
        assert_eq!(first.2, again.2);
        assert_ne!(first.2["trace_hash"], other.2["trace_hash"]);
    }
}

#[test]
fn a_violation_prints_the_story_of_its_message_and_a_command_that_replays_it() {
    let (code, text, summary) = run("run --seed 0 --seeds 50 --plant blind-retry");
    assert!(code == 1 && summary["violations"].as_u64() > Some(0));
    assert!(text.contains("publishes message"), "{text}");
    let verdict =
        |text: &str| text.lines().find(|line| line.starts_with("Seed ")).map(String::from);
    let replay = text.lines().find_map(|line| line.strip_prefix("Replay it with: moorline-sim "));
    let (code, replayed, _) = run(replay.unwrap());
    assert_eq!((code, verdict(&replayed).unwrap()), (1, verdict(&text).unwrap()));
}

#[test]
fn the_report_is_one_page_with_three_plots_and_every_fault() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run.html");
    let (_, _, summary) = run(&format!("run --seed 3 --report {}", path.display()));
    let page = std::fs::read_to_string(path).unwrap();
    for title in ["Connections", "Deliveries", "Duplicates suppressed"] {
        assert!(page.contains(&format!(">{title}")), "{title}");
    }
    assert_eq!(Some(page.matches("</title></rect>").count() as u64), summary["faults"].as_u64());
    assert!(!page.contains("src=") && !page.contains("href="));
}

#[test]
fn a_report_that_cannot_be_written_is_an_error_before_the_run() {
    let (code, text, _) = run("run --scenario hundred-thousand --report /no/such/folder/run.html");
    assert_eq!((code, text.as_str()), (2, ""));
}
