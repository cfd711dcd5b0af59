//! The one folder that a journal lives in.

use std::fs::{self, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// Makes the file, or empties it.
    Create,
}

/// A change of names lasts through a power cut only after [`sync`](Self::sync).
pub(crate) trait Disk: Send + Sync {
    /// For messages.
    fn path(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>>;
    fn rename(&self, old: &str, new: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Lets another daemon in.
    fn release(&self) {}
}

/// Likewise. After a failed [`sync`](Self::sync), what was written before it must be written again.
pub(crate) trait File: Send {
    fn length(&self) -> io::Result<u64>;
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

pub(crate) struct Folder {
    path: PathBuf,
    handle: fs::File,
}

impl Folder {
    /// For reading, which a running daemon does not mind.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), handle: fs::File::open(path)? })
    }

    /// Makes it if need be, and keeps other daemons out until this is dropped. `None` if one is in.
    pub(crate) fn claim(path: &Path) -> io::Result<Option<Self>> {
        let missing: Vec<&Path> = path.ancestors().take_while(|above| !above.exists()).collect();
        fs::DirBuilder::new().recursive(true).mode(0o750).create(path)?;
        for parent in missing.into_iter().filter_map(Path::parent) {
            fs::File::open(Path::new(".").join(parent))?.sync_all()?;
        }
        let folder = Self::open(path)?;
        match folder.handle.try_lock() {
            Ok(()) => Ok(Some(folder)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Disk for Folder {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let (is_new, mut options) = (access == Access::Create, OpenOptions::new());
        options.read(true).write(access != Access::Read).create(is_new).truncate(is_new).mode(0o640);
        Ok(Box::new(options.open(self.path.join(name))?))
    }

    fn rename(&self, old: &str, new: &str) -> io::Result<()> {
        fs::rename(self.path.join(old), self.path.join(new))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn release(&self) {
        let _else_dropping_it_does = self.handle.unlock();
    }
}

impl File for fs::File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
