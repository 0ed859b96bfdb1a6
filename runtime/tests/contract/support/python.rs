//! The Python programs that `.ci/venv` installs. A test that runs one is `#[ignore]`d.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;

/// A path from the repository's root.
pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

impl Home {
    /// A program of the virtual environment, such as `python`, with no variables of the developer's.
    pub(crate) fn venv(&self, program: &str) -> Command {
        let program = in_repository("target/venv/bin").join(program);
        assert!(program.exists(), "run .ci/venv, which installs {}", program.display());
        isolated(program.to_str().unwrap(), &self.path(""))
    }
}

/// Runs a command that ends by itself, and shows its output if it fails.
#[track_caller]
pub(crate) fn passes(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}\n{stderr}");
    stdout.into()
}
