//! The configuration in `config/`, and the cookbook that shows it.

use std::path::PathBuf;

use serde_json::Value;

use crate::pages::{blocks, files_under, read, root};
use crate::shell::succeed;

fn files_with_rules(folder: &str) -> Vec<PathBuf> {
    let mut files = files_under(&root().join(folder));
    files.retain(|path| path.extension() == Some("toml".as_ref()) && read(path).contains("\n[[rule]]"));
    assert!(!files.is_empty(), "no rules were found in {folder}");
    files
}

#[test]
fn shipped_rules_pass_their_tests_without_warnings_alone_and_together() {
    let together = tempfile::tempdir().unwrap();
    for file in files_under(&root().join("config")) {
        std::fs::copy(&file, together.path().join(file.file_name().unwrap())).unwrap();
    }
    let folders = [root().join("config"), root().join("config/cookbook"), together.path().to_owned()];
    for path in files_with_rules("config").into_iter().chain(folders) {
        let place = path.display().to_string();
        succeed(&["check", "--strict", "-c"], &path, &place);
        succeed(&["test", "-c"], &path, &place);
    }
}

#[test]
fn each_shipped_file_is_tested_both_firing_and_quiet() {
    for path in files_with_rules("config") {
        let file: Value = toml::from_str(&read(&path)).unwrap();
        let tests = file["test"].as_array().unwrap_or_else(|| panic!("{} has no tests", path.display()));
        let quiet = tests.iter().filter(|test| test["expect"] == "none").count();
        assert!((1..tests.len()).contains(&quiet), "{}: {quiet} of {} expect none", path.display(), tests.len());
    }
}

/// A block marked `from=PATH` is that file, less its opening comment and its tests.
#[test]
fn the_cookbook_shows_every_recipe_as_its_file_has_it() {
    let mut unshown = files_with_rules("config/cookbook");
    for block in blocks("toml", |block| block.value("from").is_some()) {
        let path = root().join(block.value("from").unwrap());
        let text = read(&path);
        let (_comment, rest) = text.split_once("\n\n").unwrap();
        let (rules, _tests) = rest.split_once("\n[[test]]").unwrap();
        assert_eq!(block.text, rules, "{}", block.place);
        unshown.retain(|recipe| *recipe != path);
    }
    assert!(unshown.is_empty(), "the cookbook does not show {unshown:?}");
}
