//! Replays the committed corpus.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

fn replay(target: &str, check: fn(&[u8])) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    let files: Vec<_> = fs::read_dir(&directory).unwrap().map(|f| f.unwrap().path()).collect();
    assert!(!files.is_empty(), "{} is empty", directory.display());
    for file in files {
        let input = fs::read(&file).unwrap();
        assert!(catch_unwind(|| check(&input)).is_ok(), "{} fails", file.display());
    }
}

macro_rules! replays {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            replay(stringify!($target), crate::$target::check);
        }
    )*};
}

replays!(handshake, frames, messages, tokens, gateway, client);
