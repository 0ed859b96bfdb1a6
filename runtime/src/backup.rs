//! Copies a store while it runs, and puts such a copy back.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;

use crate::{DataDir, Error, store};

impl DataDir<'_> {
    /// Writes a new file with all that was acknowledged before the call, and gives its size. A
    /// gateway that runs here is not held up. The file appears whole or not at all.
    pub fn backup(self, to: &Path) -> Result<u64, Error> {
        let failed = || Error::io(format!("write {}", to.display()));
        if to.symlink_metadata().is_ok() {
            return Err(failed()(io::Error::other("it exists; name a new file")));
        }
        let to = std::path::absolute(to).map_err(failed())?;
        let dir = to.parent().unwrap_or(&to);
        let file = copy(&self.database(), dir)?.persist_noclobber(&to);
        let size = file.map_err(|it| it.error).and_then(|file| file.metadata());
        size.and_then(|it| sync(dir).map(|()| it.len())).map_err(failed())
    }

    /// Makes a [`backup`](Self::backup) this directory's store, unless a gateway runs here. The store
    /// that was here is moved into a new folder, which is given.
    pub fn restore(self, from: &Path) -> Result<Option<PathBuf>, Error> {
        let (lock, database) = (self.lock()?, self.database());
        let dir = database.parent().expect("it is in the directory");
        let file = copy(from, dir)?;
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let aside = dir.join(format!("replaced-{}", now.replace(':', "")));
        let swap = || {
            let had_store = fs::metadata(&database)?.len() > 0;
            // A log that stayed would be replayed into the copy. It goes last, with its database
            // gone, so that no crash leaves a store that only seems whole.
            let names = ["moorline.db", "moorline.db-wal", "moorline.db-shm"];
            fs::create_dir(&aside)?;
            for name in names.into_iter().filter(|name| dir.join(name).exists()) {
                fs::rename(dir.join(name), aside.join(name))?;
            }
            sync(&aside).and_then(|()| sync(dir))?;
            // Made under sudo, they would be closed to the gateway. Only root can give them away.
            let owner = Some(fs::metadata(dir)?.uid());
            _ = (fchown(&file, owner, None), fchown(&lock, owner, None));
            file.persist(&database)?;
            if !had_store {
                fs::remove_dir_all(&aside)?;
            }
            sync(dir).map(|()| had_store.then_some(aside))
        };
        swap().map_err(Error::io(format!("replace {}", database.display())))
    }
}

/// A checked and synced copy in `dir`, which only its owner can read.
fn copy(from: &Path, dir: &Path) -> Result<NamedTempFile, Error> {
    let unreadable = Error::io(format!("read {}", from.display()));
    let is_file = |found: fs::Metadata| found.is_file().then_some(());
    fs::metadata(from)
        .and_then(|found| is_file(found).ok_or(io::ErrorKind::IsADirectory.into()))
        .map_err(unreadable)?;
    let unwritable = || Error::io(format!("write in {}", dir.display()));
    let file = NamedTempFile::with_prefix_in(".moorline-copy-", dir).map_err(unwritable())?;
    // SQLite would take a relative path that begins with `file:` for a URI.
    let pages = copy_pages(&Path::new(".").join(from), &Path::new(".").join(file.path()));
    pages.map_err(|source| Error::Copy { path: from.into(), source })?;
    file.as_file().sync_all().map_err(unwritable())?;
    Ok(file)
}

fn copy_pages(from: &Path, to: &Path) -> Result<(), store::Error> {
    let from = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    store::format_of(&from)?;
    let mut to = Connection::open(to)?;
    // One step is one read transaction. With several, each commit would start the copy again.
    if Backup::new(&from, &mut to)?.step(-1)? != StepResult::Done {
        return Err(store::Error::Damaged("another program keeps it locked"));
    }
    to.execute_batch("PRAGMA journal_mode = DELETE")?;
    // A restored store reuses offsets, and Centrifugo's clients notice that only by a new epoch.
    if to.table_exists(None, "epoch")? {
        to.execute_batch("DELETE FROM epoch")?;
    }
    match to.query_row("PRAGMA quick_check(1)", (), |row| row.get::<_, String>(0))?.as_str() {
        "ok" => Ok(()),
        _ => Err(store::Error::Damaged("the copy fails SQLite's check")),
    }
}

fn sync(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}
