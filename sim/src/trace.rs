//! The record of a run: always its hash, and on a second run the story of what went wrong.

use std::collections::VecDeque;

use sha2::{Digest, Sha256};

use crate::Time;

/// How many lines about a client a story keeps, besides those about its message and the faults.
const RECENT: usize = 150;
/// The length at which a line is cut.
const WIDTH: usize = 220;

/// Whose story to tell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Focus {
    pub message: Option<usize>,
    pub peer: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Trace {
    hash: Sha256,
    focus: Option<Focus>,
    /// Each line with its number.
    kept: Vec<(usize, String)>,
    recent: VecDeque<(usize, String)>,
    lines: usize,
}

impl Trace {
    pub(crate) fn new(focus: Option<Focus>) -> Self {
        Self { hash: Sha256::new(), focus, kept: Vec::new(), recent: VecDeque::new(), lines: 0 }
    }

    pub(crate) fn digest(&mut self, now: Time, who: usize, bytes: &[u8]) {
        self.hash.update(now.to_le_bytes());
        self.hash.update((who as u64).to_le_bytes());
        self.hash.update(bytes);
    }

    /// A line about a peer, a message, or, with neither, everyone.
    pub(crate) fn note(&mut self, now: Time, about: Focus, text: impl FnOnce() -> String) {
        let Some(focus) = self.focus else { return };
        let is_general = about.peer.is_none() && about.message.is_none();
        let is_kept = is_general || (about.message.is_some() && about.message == focus.message);
        if !is_kept && (about.peer.is_none() || about.peer != focus.peer) {
            return;
        }
        let who = about.peer.map_or(String::new(), |peer| format!("client {peer} "));
        let line = format!("{:>10.3}s  {who}{}", now as f64 / 1e6, text());
        self.lines += 1;
        let line = (self.lines, line.chars().take(WIDTH).collect());
        if is_kept {
            self.kept.push(line);
        } else {
            self.recent.push_back(line);
            self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        }
    }

    pub(crate) fn hash(&self) -> String {
        hex(&self.hash.clone().finalize())
    }

    pub(crate) fn story(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.kept.iter().chain(&self.recent).cloned().collect();
        lines.sort();
        lines.into_iter().map(|(_, line)| line).collect()
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
