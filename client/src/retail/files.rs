//! Numbered JSON Lines files that appear whole, survive a power cut and are never overwritten.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A file that is on disk for good.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    /// Where it is.
    pub path: PathBuf,
    /// How many events it holds.
    pub events: usize,
    /// Its size.
    pub size_bytes: usize,
}

/// The files `TOPIC_batch_NNNN.jsonl` of one folder, which several processes may write to.
#[derive(Clone, Debug)]
pub(super) struct BatchFiles {
    pub(super) folder: PathBuf,
    topic: String,
    next_number: u64,
}

impl BatchFiles {
    /// Makes the folder if need be. Numbers go on from the highest that is there.
    pub(super) fn open(folder: &Path, topic: &str) -> io::Result<Self> {
        let missing = folder.ancestors().take_while(|path| !path.exists()).count();
        fs::create_dir_all(folder)?;
        folder
            .canonicalize()?
            .ancestors()
            .skip(1)
            .take(missing)
            .try_for_each(sync_folder)?;
        let last = list(folder, topic)?.pop();
        Ok(Self {
            folder: folder.to_owned(),
            topic: topic.to_owned(),
            next_number: last.map_or(0, |(number, _)| u64::from(number) + 1),
        })
    }

    /// Writes the next file. Once this returns, the file survives a power cut.
    pub(super) fn write(&mut self, lines: &[u8], events: usize) -> io::Result<Written> {
        let create = |path: &Path| File::create_new(path); // With the usual permissions.
        let mut staged = tempfile::Builder::new().make_in(&self.folder, create)?;
        staged.write_all(lines)?;
        staged.as_file().sync_all()?;
        let path = loop {
            let path = self.folder.join(format!(
                "{}_batch_{:04}.jsonl",
                self.topic, self.next_number
            ));
            self.next_number += 1;
            match staged.persist_noclobber(&path) {
                Ok(_) => break path,
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    staged = taken.file
                }
                Err(failed) => return Err(failed.error),
            }
        };
        sync_folder(&self.folder)?;
        Ok(Written {
            path,
            events,
            size_bytes: lines.len(),
        })
    }
}

/// The topic's files in `folder`, by number.
pub(super) fn list(folder: &Path, topic: &str) -> io::Result<Vec<(u32, PathBuf)>> {
    let number = |path: &Path| {
        let name = path.file_name()?.to_str()?.strip_prefix(topic)?;
        name.strip_prefix("_batch_")?
            .strip_suffix(".jsonl")?
            .parse()
            .ok()
    };
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        files.extend(number(&path).map(|number| (number, path)));
    }
    files.sort();
    Ok(files)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    // Windows cannot open a folder, and journals its entries by itself.
    if cfg!(unix) {
        File::open(folder)?.sync_all()
    } else {
        Ok(())
    }
}
