//! Reads the Markdown pages: their code blocks, tables and headings.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

pub struct Page {
    pub path: PathBuf,
    /// The text outside code blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub page: PathBuf,
    /// `file:line`, for messages.
    pub place: String,
    /// The words after the opening fence; the first is the language.
    markers: Vec<String>,
    pub text: String,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn pages() -> Vec<Page> {
    let docs = files_under(&root().join("docs")).into_iter().filter(|path| path.extension() == Some("md".as_ref()));
    std::iter::once(root().join("README.md")).chain(docs).map(Page::read).collect()
}

/// The `wanted` blocks in `language` on all pages. There must be some.
pub fn blocks(language: &str, wanted: impl Fn(&Block) -> bool) -> Vec<Block> {
    let all = pages().into_iter().flat_map(|page| page.blocks);
    let found: Vec<Block> = all.filter(|block| block.has(language) && wanted(block)).collect();
    assert!(!found.is_empty(), "no such `{language}` examples were found");
    found
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        let (text, mut prose, mut blocks) = (read(&path), String::new(), Vec::new());
        let mut lines = text.split_inclusive('\n').zip(1..);
        while let Some((line, number)) = lines.next() {
            let Some(markers) = line.strip_prefix("```") else {
                prose += line;
                continue;
            };
            blocks.push(Block {
                page: path.clone(),
                place: format!("{}:{number}", path.display()),
                markers: markers.split_whitespace().map(str::to_owned).collect(),
                text: lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim_end() != "```").collect(),
            });
        }
        Self { path, prose, blocks }
    }

    /// The cells of every table whose first line is `heading`.
    pub fn rows(&self, heading: &str) -> Vec<Vec<String>> {
        let tables =
            self.prose.split("\n\n").map(str::trim).filter(|paragraph| paragraph.lines().next() == Some(heading));
        let cells =
            |row: &str| row.trim_matches('|').split(" | ").map(|cell| cell.trim().replace(r"\|", "|")).collect();
        tables.flat_map(|table| table.lines().skip(2)).map(cells).collect()
    }

    pub fn has_anchor(&self, anchor: &str) -> bool {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        headings.map(|line| line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-")).any(|heading| {
            heading.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).eq(anchor.chars())
        })
    }
}

impl Block {
    /// A new folder with a copy of `config/`, and each block of this page that is marked `file=NAME`.
    pub fn folder(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for shipped in files_under(&root().join("config")) {
            let copy = folder.path().join(shipped.strip_prefix(root()).unwrap());
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::copy(shipped, copy).unwrap();
        }
        for saved in Page::read(self.page.clone()).blocks {
            if let Some(name) = saved.value("file") {
                std::fs::write(folder.path().join(name), &saved.text).unwrap();
            }
        }
        folder
    }

    pub fn has(&self, marker: &str) -> bool {
        self.markers.iter().any(|known| known == marker)
    }

    /// The value of a `key=value` marker.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.markers.iter().find_map(|marker| marker.strip_prefix(key)?.strip_prefix('='))
    }
}
