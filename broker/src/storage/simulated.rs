//! A disk in memory that fails, and that loses what was not synced when its power is cut.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::disk::Disk;

/// The parts of a write that survive, or do not, each by itself.
const SECTOR_BYTES: usize = 64;

/// The place in the code that asks for a sync.
type SyncSite = &'static Location<'static>;

#[derive(Clone)]
pub(crate) struct SimulatedDisk(Arc<Mutex<Platter>>);

pub(crate) struct Platter {
    random: StdRng,
    files: Vec<File>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// Changes fail once this has counted down.
    steps_left: u64,
    pub(crate) sync_sites: BTreeSet<SyncSite>,
    /// A sync that does nothing, as if its line were removed.
    pub(crate) removed_sync: Option<SyncSite>,
    pub(crate) read_bytes: usize,
}

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl SimulatedDisk {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Platter {
            random: StdRng::seed_from_u64(seed),
            files: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            steps_left: u64::MAX,
            sync_sites: BTreeSet::new(),
            removed_sync: None,
            read_bytes: 0,
        })))
    }

    pub(crate) fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock()
    }

    /// Lets `count` more changes or syncs through. A write that fails may be done in part.
    pub(crate) fn fail_after(&self, count: u64) {
        self.platter().steps_left = count;
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.platter().steps_left == 0
    }

    pub(crate) fn heal(&self) {
        self.fail_after(u64::MAX);
    }

    /// Keeps a random part of what was not synced: any sectors of a write, and any of the names.
    pub(crate) fn cut_power(&self) {
        let platter = &mut *self.platter();
        let random = &mut platter.random;
        let survival = [0.0, 0.5, 0.9, 1.0][random.random_range(0..4)];
        for file in platter
            .files
            .iter_mut()
            .filter(|file| !file.unsynced.is_empty())
        {
            for change in file.unsynced.drain(..) {
                let Change::Write(position, bytes) = change else {
                    if random.random_bool(survival) {
                        change.apply(&mut file.durable);
                    }
                    continue;
                };
                let positions = (position..).step_by(SECTOR_BYTES);
                for (position, sector) in positions.zip(bytes.chunks(SECTOR_BYTES)) {
                    if random.random_bool(survival) {
                        Change::Write(position, sector.into()).apply(&mut file.durable);
                    }
                }
            }
            file.bytes = file.durable.clone();
        }
        let all = platter.names.keys().chain(platter.durable_names.keys());
        for name in BTreeSet::from_iter(all.cloned()) {
            match platter.names.get(&name) {
                _ if random.random_bool(0.5) => None,
                Some(file) => platter.durable_names.insert(name, *file),
                None => platter.durable_names.remove(&name),
            };
        }
        platter.names = platter.durable_names.clone();
    }
}

impl Platter {
    fn step(&mut self) -> io::Result<()> {
        let left = self.steps_left.checked_sub(1);
        self.steps_left = left.ok_or(io::ErrorKind::StorageFull)?;
        Ok(())
    }

    /// Whether the sync is to take effect.
    fn sync(&mut self, site: SyncSite) -> io::Result<bool> {
        self.step()?;
        self.sync_sites.insert(site);
        Ok(self.removed_sync != Some(site))
    }

    fn change(&mut self, file: usize, change: Change) {
        change.apply(&mut self.files[file].bytes);
        self.files[file].unsynced.push(change);
    }
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write(position, bytes) => {
                file.resize(file.len().max(position + bytes.len()), 0);
                file[*position..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Resize(length) => file.resize(*length, 0),
        }
    }
}

impl Disk for SimulatedDisk {
    type File = usize;

    const PADDING_BYTES: (usize, usize) = (200, 400);
    const BLOCK_BYTES: usize = 2 * SECTOR_BYTES;
    const CACHED_BYTES: u64 = 500;

    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let platter = self.platter();
        let size = |file: usize| platter.files[file].bytes.len() as u64;
        let names = platter.names.iter();
        Ok(names
            .map(|(name, file)| (name.clone(), size(*file)))
            .collect())
    }

    fn open(&self, name: &str) -> io::Result<usize> {
        let file = self.platter().names.get(name).copied();
        Ok(file.ok_or(io::ErrorKind::NotFound)?)
    }

    fn create(&self, name: &str) -> io::Result<usize> {
        let platter = &mut *self.platter();
        platter.step()?;
        Ok(*platter.names.entry(name.into()).or_insert_with(|| {
            platter.files.push(File::default());
            platter.files.len() - 1
        }))
    }

    fn read_at(&self, file: &usize, bytes: &mut [u8], position: u64) -> io::Result<()> {
        let mut platter = self.platter();
        platter.read_bytes += bytes.len();
        let range = position as usize..position as usize + bytes.len();
        let stored = platter.files[*file].bytes.get(range);
        bytes.copy_from_slice(stored.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, file: &usize, bytes: &[u8], position: u64) -> io::Result<()> {
        let mut platter = self.platter();
        let done = platter.step();
        let length = match done {
            Ok(()) => bytes.len(),
            Err(_) => platter.random.random_range(0..=bytes.len()),
        };
        if length > 0 {
            platter.change(
                *file,
                Change::Write(position as usize, bytes[..length].into()),
            );
        }
        done
    }

    fn set_len(&self, file: &usize, length: u64) -> io::Result<()> {
        let mut platter = self.platter();
        platter.step()?;
        platter.change(*file, Change::Resize(length as usize));
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut platter = self.platter();
        platter.step()?;
        let file = platter.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        platter.names.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut platter = self.platter();
        platter.step()?;
        platter.names.remove(name).ok_or(io::ErrorKind::NotFound)?;
        Ok(())
    }

    #[track_caller]
    fn sync_file(&self, file: &usize) -> io::Result<()> {
        let mut platter = self.platter();
        if platter.sync(Location::caller())? {
            let File {
                durable, unsynced, ..
            } = &mut platter.files[*file];
            unsynced.drain(..).for_each(|change| change.apply(durable));
        }
        Ok(())
    }

    #[track_caller]
    fn sync_names(&self) -> io::Result<()> {
        let mut platter = self.platter();
        if platter.sync(Location::caller())? {
            platter.durable_names = platter.names.clone();
        }
        Ok(())
    }
}
