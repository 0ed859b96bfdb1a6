//! `moorline backup` and `moorline restore`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use moorline::{DataDir, Settings};

use super::note;

#[derive(clap::Args)]
pub(super) struct Backup {
    /// The file to make. It holds every message, and no secret
    file: PathBuf,
}

#[derive(clap::Args)]
pub(super) struct Restore {
    /// A file that `moorline backup` made
    file: PathBuf,
}

impl Backup {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let size = embedded(settings)?.backup(&self.file)?;
        note(&format!("wrote {size} bytes to {}", self.file.display()));
        Ok(())
    }
}

impl Restore {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let aside = embedded(settings)?.restore(&self.file)?;
        note(&format!("restored {} into {}", self.file.display(), settings.data_dir.display()));
        if let Some(aside) = aside {
            note(&format!(
                "the store that was there is in {}; delete it when you can",
                aside.display()
            ));
        }
        Ok(())
    }
}

fn embedded(settings: &Settings) -> Result<DataDir<'_>> {
    ensure!(settings.redis.url.is_none(), "the store is in Redis; use Redis's own backups");
    Ok(DataDir::new(&settings.data_dir))
}
