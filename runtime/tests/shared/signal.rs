//! Signals for a test's child processes.

use std::process::Child;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

/// After `SIGSTOP` it waits until every thread has stopped. They run on until one of them has been
/// scheduled to take the signal, which on a busy machine is time enough to serve a request.
pub(crate) fn send(child: &Child, signal: Signal) {
    let pid = Pid::from_child(child);
    kill_process(pid, signal).unwrap();
    if signal == Signal::STOP {
        let until = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        assert!(waitid(WaitId::Pid(pid), until).unwrap().unwrap().stopped());
    }
}
