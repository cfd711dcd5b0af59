//! Finds and reads TOML files.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::ConfigError;
use crate::document::{Item, Problem, parse_toml};
use crate::ingest::files::decoded;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// A parsed file, with its text for messages.
pub(crate) struct SourceFile {
    path: PathBuf,
    text: String,
    pub(crate) root: Item,
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> ConfigError {
    ConfigError { report: format!("error: cannot read {}: {cause}", path.display()) }
}

impl SourceFile {
    pub(crate) fn read(path: &Path) -> Result<Self, ConfigError> {
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|file| decoded(file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| unreadable(path, error))? as u64 > MAX_FILE_BYTES {
            return Err(unreadable(path, format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let text = std::str::from_utf8(&bytes).map_err(|error| {
            let line = memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count() + 1;
            unreadable(path, format!("line {line} is not UTF-8; save the file as UTF-8"))
        })?;
        Self::parse(path, text)
    }

    pub(crate) fn parse(path: &Path, text: &str) -> Result<Self, ConfigError> {
        // So that a string of several lines is the same however the file was saved.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        match parse_toml(&text) {
            Ok(root) => Ok(Self { path: path.to_owned(), text, root }),
            Err(problem) => Err(ConfigError { report: problem.render(&path.to_string_lossy(), &text) }),
        }
    }

    pub(super) fn name(&self) -> std::borrow::Cow<'_, str> {
        self.path.to_string_lossy()
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(crate) fn report(&self, problem: &Problem) -> ConfigError {
        ConfigError { report: problem.render(&self.name(), &self.text) }
    }
}

/// Hidden files are left out: editors keep their locks and drafts under such names.
pub(super) fn read_all(path: &Path) -> Result<Vec<SourceFile>, ConfigError> {
    if !path.is_dir() {
        return Ok(vec![SourceFile::read(path)?]);
    }
    let list = || std::fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<PathBuf>>>();
    let mut paths = list().map_err(|error| unreadable(path, error))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.ends_with(b".toml") && !name.starts_with(b".") && !path.is_dir()
    });
    paths.sort();
    paths.iter().map(|path| SourceFile::read(path)).collect()
}
