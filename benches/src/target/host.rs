//! What a run needs of this machine: open files, cores and a real disk.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

pub(super) use self::linux::uncache;

/// Open files that a generator or a server needs besides its clients' sockets.
const SPARE_FILES: u64 = 64;

/// The cores to which the two sides are pinned.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Placement {
    pub(crate) server_cores: Vec<usize>,
    pub(crate) generator_core: usize,
}

/// Raises the soft limit on open files to the hard one, which must allow so many `sockets`.
pub(crate) fn allow_sockets(sockets: usize) -> Result<()> {
    let needed = sockets as u64 + SPARE_FILES;
    let limit = rlimit::increase_nofile_limit(u64::MAX)?;
    ensure!(
        limit >= needed,
        "this run needs {needed} open files, and the limit (`ulimit -Hn`) is {limit}: use fewer \
         connections, or have the limit raised"
    );
    Ok(())
}

/// Calls `spawn` on `count` cores, which the child and all its threads inherit, then moves this
/// thread to another core. With too few cores for that, nothing is pinned.
pub(super) fn apart<T>(
    count: usize,
    spawn: impl FnOnce() -> Result<T>,
) -> Result<(T, Option<Placement>)> {
    let cores = linux::allowed_cores()?;
    // The generator takes the first core, which tends to serve interrupts.
    let placement = (cores.len() > count)
        .then(|| Placement { generator_core: cores[0], server_cores: cores[1..=count].to_vec() });
    Ok((again(placement.as_ref(), spawn)?, placement))
}

/// As [`apart`], on the cores that it chose.
pub(super) fn again<T>(
    placement: Option<&Placement>,
    spawn: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(placement) = placement else { return spawn() };
    linux::pin(&placement.server_cores)?;
    let child = spawn()?;
    linux::pin(&[placement.generator_core])?;
    Ok(child)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;

    use anyhow::Result;
    use rustix::fs::{Advice, fadvise};
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    pub(super) fn allowed_cores() -> Result<Vec<usize>> {
        let allowed = sched_getaffinity(None)?;
        Ok((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect())
    }

    pub(super) fn pin(cores: &[usize]) -> Result<()> {
        let mut set = CpuSet::new();
        cores.iter().for_each(|&core| set.set(core));
        Ok(sched_setaffinity(None, &set)?)
    }

    /// Drops a file from the page cache.
    pub(crate) fn uncache(file: &File) -> Result<()> {
        file.sync_all()?;
        Ok(fadvise(file, 0, None, Advice::DontNeed)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod linux {
    use anyhow::{Result, bail};

    pub(super) fn allowed_cores() -> Result<Vec<usize>> {
        bail!("measuring needs Linux")
    }

    pub(super) fn pin(_: &[usize]) -> Result<()> {
        allowed_cores().map(drop)
    }

    pub(crate) fn uncache(_: &std::fs::File) -> Result<()> {
        allowed_cores().map(drop)
    }
}

/// Says so if syncs to `directory` cost nothing, which would flatter the figures.
pub(super) fn warn_if_in_memory(directory: &Path) {
    const TMPFS_MAGIC: i128 = 0x0102_1994;
    if rustix::fs::statfs(directory).is_ok_and(|fs| i128::from(fs.f_type) == TMPFS_MAGIC) {
        eprintln!(
            "moorline-bench: {} is in memory, where syncs are free; give --data-dir on a disk",
            directory.display()
        );
    }
}
