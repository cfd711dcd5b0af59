//! A disk in memory that fails, tears and loses writes, as a seed decides.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::Disk;
use super::disk::{Access, File};

#[cfg(test)]
const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
pub(crate) struct Simulated(Arc<Mutex<State>>);

#[derive(Default)]
pub(crate) struct State {
    seed: u64,
    /// Of the changes and syncs.
    pub(crate) failing_percent: u64,
    /// After so many more of those, the power is off and all fail.
    pub(crate) life: Option<u64>,
    /// These two give places among the `files`.
    names: BTreeMap<String, usize>,
    lasting_names: BTreeMap<String, usize>,
    files: Vec<Content>,
}

#[derive(Default)]
struct Content {
    cached: Vec<u8>,
    lasting: Vec<u8>,
    /// What a sync would write. One that fails forgets it, as Linux does.
    dirty: Vec<std::ops::Range<usize>>,
}

struct Handle(Simulated, usize);

impl State {
    /// SplitMix64.
    pub(crate) fn below(&mut self, limit: u64) -> u64 {
        self.seed = self.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |word: u64, shift: u32, factor: u64| (word ^ word >> shift).wrapping_mul(factor);
        mix(mix(mix(self.seed, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1) % limit
    }

    fn attempt(&mut self) -> io::Result<()> {
        self.life = self.life.map(|life| life.saturating_sub(1));
        let fails = self.life == Some(0) || self.below(100) < self.failing_percent;
        if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    /// Each sector that was not synced is written, or not. So are the length and the names.
    #[cfg(test)]
    pub(crate) fn cut_power(&mut self) {
        let lucky_percent = [0, 50, 90, 100][self.below(4) as usize];
        for mut file in std::mem::take(&mut self.files) {
            let (old, new) = (file.lasting.len() as u64, file.cached.len() as u64);
            let length = [old, new, old.min(new) + self.below(old.abs_diff(new) + 1)][self.below(3) as usize];
            file.lasting.resize(length as usize, 0);
            for range in file.dirty.drain(..) {
                let range = range.start..range.end.min(length.min(new) as usize);
                for sector in range.start / SECTOR_BYTES..range.end.div_ceil(SECTOR_BYTES) {
                    let part = range.start.max(sector * SECTOR_BYTES)..range.end.min((sector + 1) * SECTOR_BYTES);
                    if !part.is_empty() && self.below(100) < lucky_percent {
                        file.lasting[part.clone()].copy_from_slice(&file.cached[part]);
                    }
                }
            }
            file.cached.clone_from(&file.lasting);
            self.files.push(file);
        }
        if self.below(2) == 0 {
            self.names = self.lasting_names.clone();
        }
        self.lasting_names = self.names.clone();
    }

    /// For harm that comes to a file later.
    #[cfg(test)]
    pub(crate) fn file(&mut self, name: &str) -> &mut Vec<u8> {
        &mut self.files[self.names[name]].cached
    }
}

impl Simulated {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State { seed, ..State::default() })))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Disk for Simulated {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let mut state = self.state();
        if access == Access::Create {
            state.attempt()?;
            let place = state.files.len();
            state.files.push(Content::default());
            state.names.insert(name.to_owned(), place);
        }
        Ok(Box::new(Handle(self.clone(), *state.names.get(name).ok_or(io::ErrorKind::NotFound)?)))
    }

    fn rename(&self, old: &str, new: &str) -> io::Result<()> {
        let mut state = self.state();
        state.attempt()?;
        let place = state.names.remove(old).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(new.to_owned(), place);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        state.attempt()?;
        state.names.remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.state();
        state.attempt()?;
        state.lasting_names = state.names.clone();
        Ok(())
    }
}

impl File for Handle {
    fn length(&self) -> io::Result<u64> {
        Ok(self.0.state().files[self.1].cached.len() as u64)
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let state = self.0.state();
        let there = state.files[self.1].cached.get(offset as usize..offset as usize + buffer.len());
        there.map(|bytes| buffer.copy_from_slice(bytes)).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.0.state();
        let (is_off, outcome) = (state.life == Some(0), state.attempt());
        let length = match outcome {
            Ok(()) => bytes.len(),
            Err(_) if is_off => return outcome,
            Err(_) => state.below(bytes.len() as u64 + 1) as usize,
        };
        let (file, range) = (&mut state.files[self.1], offset as usize..offset as usize + length);
        file.cached.resize(file.cached.len().max(range.end), 0);
        file.cached[range.clone()].copy_from_slice(&bytes[..length]);
        file.dirty.push(range);
        outcome
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        let mut state = self.0.state();
        state.attempt()?;
        state.files[self.1].cached.resize(length as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.state();
        let (outcome, is_off) = (state.attempt(), state.life == Some(0));
        let file = &mut state.files[self.1];
        if outcome.is_ok() {
            file.lasting.resize(file.cached.len(), 0);
            for range in &file.dirty {
                let range = range.start.min(file.cached.len())..range.end.min(file.cached.len());
                file.lasting[range.clone()].copy_from_slice(&file.cached[range]);
            }
        }
        if !is_off {
            file.dirty.clear();
        }
        outcome
    }
}
