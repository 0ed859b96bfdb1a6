//! The unit's own commands, with the test in systemd's place.

use std::os::unix::net::UnixDatagram;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// The process that systemd would take for the service's.
struct Main(Pid);

impl Drop for Main {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::KILL);
    }
}

#[test]
fn a_reload_ends_once_the_new_process_is_the_main_one_or_has_failed() {
    let unit = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/moorline.service");
    let unit = std::fs::read_to_string(unit).unwrap().replace("/usr/local/bin/moorline", BINARY);
    let home = Home::new("");
    let systemd = UnixDatagram::bind(home.path("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let heard = || {
        let mut text = [0; 256];
        let length = uninterrupted(|| systemd.recv(&mut text)).unwrap();
        String::from_utf8_lossy(&text[..length]).replace('\n', " ").trim().to_owned()
    };
    let exec = |key| {
        let words =
            shlex::split(unit.lines().find_map(|it| it.strip_prefix(key)).unwrap()).unwrap();
        let mut command = isolated(&words[0], &home.path(""));
        command.args(&words[1..]).env("NOTIFY_SOCKET", home.path("notify"));
        command.env("MOORLINE_LISTEN", ANY_PORT).env("MOORLINE_API_LISTEN", ANY_PORT);
        command.env("MOORLINE_SECRET", SECRET).env("MOORLINE_CONFIG", "test.toml");
        command
    };
    let mut old = home.start_with(&mut exec("ExecStart="));
    assert!(heard().ends_with("READY=1"));
    let mut ann = old.user("ann");

    home.configure("nonsense = 1");
    assert_mentions(&fails(&mut exec("ExecReload=")), &["nonsense"]);
    home.configure("");
    succeeds(&mut exec("ExecReload="));
    // Both say it, since either may be the first.
    let pids =
        [heard(), heard()].map(|text| text.split(['=', ' ']).nth(1).unwrap().parse().unwrap());
    let main = Main(Pid::from_raw(pids[0]).unwrap());
    assert!(pids[0] == pids[1] && old.process.wait().success());
    assert_like!(ann.publish("c", 1), {"offset": 1});
    kill_process(main.0, Signal::TERM).unwrap();
    assert_eq!(heard(), "STOPPING=1");
    ann.expect_refusal(1012);
}
