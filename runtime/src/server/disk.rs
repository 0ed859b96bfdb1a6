//! The real disk under the store, and the file that holds the store's reserve on it.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

use crate::store::{Disk, Survey};

#[derive(Debug)]
pub(super) struct RealDisk {
    database: PathBuf,
    reserve: File,
    reserved: u64,
    /// The file system cannot set space aside. The store then only leaves it unused.
    is_unable: bool,
}

impl RealDisk {
    /// The disk of the database at `path`. If it is nearly full the reserve is given up, since
    /// starting takes space too.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let reserve = options.write(true).create(true).mode(0o600);
        let reserve = reserve.open(path.with_file_name("reserve"))?;
        let reserved = reserve.metadata()?.len();
        let mut disk = Self { database: path.into(), reserve, reserved, is_unable: false };
        // A copy of the directory may have the file's length and none of its blocks.
        let is_hollow = rustix::fs::fstat(&disk.reserve)?.st_blocks as u64 * 512 < reserved;
        if is_hollow || disk.survey().is_some_and(|survey| survey.free < reserved) {
            disk.reserve(0);
        }
        Ok(disk)
    }
}

impl Disk for RealDisk {
    fn survey(&mut self) -> Option<Survey> {
        let disk = fstatvfs(&self.reserve).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(Survey {
            capacity: disk.f_blocks.saturating_mul(disk.f_frsize),
            free: disk.f_bavail.saturating_mul(disk.f_frsize),
            reserved: self.reserved,
            // By its name: closing a descriptor of ours would drop SQLite's locks on the file.
            database: fs::metadata(&self.database).ok()?.len(),
        })
    }

    fn reserve(&mut self, bytes: u64) {
        let more = bytes.saturating_sub(self.reserved);
        if more == 0 {
            _ = self.reserve.set_len(bytes);
        } else if !self.is_unable {
            let result = fallocate(&self.reserve, FallocateFlags::empty(), self.reserved, more);
            self.is_unable = result == Err(rustix::io::Errno::OPNOTSUPP);
        }
        self.reserved = self.reserve.metadata().map_or(self.reserved, |file| file.len());
    }
}
