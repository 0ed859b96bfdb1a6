//! The files of a server that was started here, and a second start on them.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::net::Endpoint;
use crate::target::{Target, host};

impl Target {
    /// What its data takes on the disk, without the reserve that it keeps for a full disk.
    pub(crate) fn disk_bytes(&self) -> Result<u64> {
        let files = self.files()?.into_iter().filter(|file| !file.ends_with("reserve"));
        // A file may go between listing it and looking at it.
        let sizes = files.filter_map(|file| file.metadata().ok());
        Ok(sizes.map(|file| file.blocks() * 512).sum())
    }

    /// Kills the server and drops its files from the page cache, as a restart of the machine would.
    pub(crate) fn crash(&mut self) -> Result<()> {
        self.started.as_mut().expect("it was started here").0.kill();
        self.files()?.iter().try_for_each(|file| host::uncache(&File::open(file)?))
    }

    /// Starts it again after a crash, with more `config` before that of its file.
    pub(crate) fn restart(&mut self, config: &str, timeout: Duration) -> Result<()> {
        let (child, directory) = self.started.as_mut().expect("it was started here");
        let file = directory.path().join("config.toml");
        let before = fs::read_to_string(&file)?;
        write!(File::create(file)?, "{config}\n{before}")?;
        host::again(self.placement.as_ref(), || child.respawn())?;
        self.process = Some(child.process());
        self.endpoint.address = child.url(timeout)?.parse::<Endpoint>()?.address;
        Ok(())
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let directory = self.started.as_ref().expect("it was started here").1.path().join("data");
        let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
        Ok(paths.collect::<Result<Vec<_>>>()?.into_iter().filter(|path| path.is_file()).collect())
    }
}
