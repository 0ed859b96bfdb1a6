//! Certificates, keys and OCSP responses: as they are saved, as they change, and when they are wrong.

use std::fs;
use std::process::Command;

use super::*;

fn shown(client: &Dialer, address: std::net::SocketAddr) -> Vec<u8> {
    let mut stream = client.dial(address);
    exchange(&mut stream, HEALTH);
    stream.conn.peer_certificates().unwrap()[0].to_vec()
}

#[test]
fn a_new_certificate_is_taken_once_its_key_is_there_and_nobody_is_dropped() {
    let ca = Authority::new("ca");
    let server = ca.home(&[CLIENT_PORT, API_PORT].concat()).start();
    let shown = |address| shown(&ca.client(&TLS13), address);
    let (old, new, client) = (shown(server.address), ca.issue("127.0.0.1"), ca.client(&TLS13));
    let mut alice = client.user(&server, "alice");

    fs::write(server.home.path("cert.pem"), &new.cert).unwrap();
    eventually("it warns", || server.process.stderr().contains("not the key of the first"));
    assert_eq!(shown(server.address), old);
    new.install(&server.home);
    for address in [server.address, server.api_address] {
        eventually("it shows the new one", || shown(address) == *new.der);
    }
    assert_like!(alice.publish("room", 1), {"type": "published"});
    assert_eq!(client.user(&server, "bob").socket.get_ref().conn.handshake_kind(), Some(Resumed));
    let copy = || fs::read_to_string(server.home.path("data/certificate.pem")).unwrap();
    eventually("the commands know it", || copy() == new.cert);
}

#[test]
fn the_commands_copy_of_a_new_certificate_is_saved_once_it_can_be() {
    let ca = Authority::new("ca");
    let (server, new) = (ca.home(CLIENT_PORT).start(), ca.issue("127.0.0.1"));
    let copy = server.home.path("data/certificate.pem");
    fs::remove_file(&copy).unwrap();
    fs::create_dir(&copy).unwrap();
    new.install(&server.home);
    eventually("it warns", || server.process.stderr().contains("know the new certificate"));
    fs::remove_dir(&copy).unwrap();
    eventually("it is saved", || fs::read_to_string(&copy).is_ok_and(|it| it == new.cert));
}

#[test]
fn pem_is_read_as_people_save_it_and_flags_may_name_it() {
    let ca = Authority::new("ca");
    let (home, issued) = (Home::new(""), ca.issue("127.0.0.1"));
    let joined = format!("{}{}\nBag Attributes\n{}", issued.cert.trim(), ca.pem(), issued.key);
    fs::write(home.path("all.pem"), format!("\u{feff}{}", joined.replace('\n', " \r\n  ")))
        .unwrap();
    let mut command = home.serve();
    command.args(["--tls-cert", "all.pem"]).env("MOORLINE_TLS_KEY", "all.pem");
    let server = home.start_with(&mut command);
    assert_eq!(shown(&ca.client(&TLS13), server.address), *issued.der);
    let expiry = metric(&server, &["tls_certificate_expiry_timestamp_seconds"]);
    // rcgen's default is the year 4096.
    assert_eq!(expiry, 67_090_118_400.0);
}

#[test]
fn a_file_that_cannot_be_used_stops_the_start_and_is_named() {
    let ca = Authority::new("ca");
    let other = ca.issue("127.0.0.1");
    let encrypted = other.key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY");
    for (file, text, cause) in [
        ("cert.pem", "", "BEGIN CERTIFICATE"),
        ("cert.pem", &other.cert[..200], "cut short"),
        ("key.pem", &other.cert, "no private key"),
        ("key.pem", &encrypted, "passphrase"),
        ("key.pem", &other.key, "not the key of the first certificate in cert.pem"),
    ] {
        let home = ca.home(CLIENT_PORT);
        fs::write(home.path(file), text).unwrap();
        assert_mentions(&fails(&mut home.serve()), &[file, cause]);
        assert!(!home.path("data").exists());
    }
    let refusal = |config, args: &[&str]| fails(ca.home(config).serve().args(args));
    assert_mentions(&refusal(CLIENT_PORT, &["--tls-key", "gone"]), &["cannot read gone"]);
    assert_mentions(&refusal(CLIENT_PORT, &["--tls-ocsp", "ca.pem"]), &["ca.pem", "OCSP"]);
    assert_mentions(&refusal("", &["--api-tls-cert", "cert.pem"]), &["--api-tls-key"]);
    assert_mentions(&refusal("[tls]\ncert = 'cert.pem'", &[]), &["line 1", "`key`"]);
}

#[test]
#[ignore = "needs the openssl command"]
fn openssl_gets_a_stapled_response_only_while_it_is_about_the_certificate() {
    let home = Home::new("tls = { cert = 'cert.pem', key = 'key.pem', ocsp = 'ocsp.der' }");
    let openssl = |args: &str| {
        let mut command = Command::new("openssl");
        command.current_dir(home.path("")).stdin(std::process::Stdio::null());
        succeeds(command.args(args.split(' ')))
    };
    let respond = || {
        let signer = "-CA cert.pem -rsigner cert.pem -rkey key.pem -issuer cert.pem";
        openssl(&format!("ocsp -index index {signer} -cert cert.pem -ndays 1 -respout ocsp.der"))
    };
    let make = "req -x509 -subj /CN=a.test -out cert.pem";
    openssl(&format!("{make} -newkey rsa:2048 -nodes -keyout key.pem -set_serial 4660"));
    let entry = |serial| format!("V\t491231000000Z\t\t{serial}\tunknown\t/CN={serial}\n");
    fs::write(home.path("index"), entry(1234) + &entry(1235)).unwrap();
    respond();
    let server = home.start();
    let status =
        |version| openssl(&format!("s_client -connect {} -status {version}", server.address));
    for version in ["-tls1_3", "-tls1_2"] {
        assert_mentions(&status(version), &["Cert Status: good", "Serial Number: 1234"]);
    }
    succeeds(
        home.moorline(&["pub", "--data-dir", "data", "a", "1"]).env("MOORLINE_SECRET", SECRET),
    );

    openssl(&format!("{make} -key key.pem -set_serial 4661"));
    eventually("it is left out", || status("-tls1_3").contains("no response sent"));
    server.process.await_log(&["ocsp.der", "another certificate"]);
    respond();
    eventually("the new one is stapled", || status("-tls1_3").contains("Serial Number: 1235"));
}
