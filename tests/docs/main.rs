//! Runs the examples in the README and `docs/`, and checks their lists and links against the code.

mod daemon;
mod pages;
mod shell;
mod shipped;
#[path = "../product/support/subscribers.rs"]
mod subscribers;

use std::time::UNIX_EPOCH;

use harken::{Config, Engine};
use regex::Regex;

use daemon::{Daemon, Wire};
use pages::{Page, blocks, pages, read, root};

#[test]
fn configurations_load_without_warnings() {
    for block in blocks("toml", |block| !block.has("spec") && block.value("from").is_none()) {
        let folder = block.folder();
        let path = folder.path().join("example.toml");
        std::fs::write(&path, &block.text).unwrap();
        shell::succeed(&["check", "--strict", "-c"], &path, &block.place);
    }
}

#[test]
fn subscription_specs_are_accepted() {
    let daemon = Daemon::start(None);
    for block in blocks("toml", |block| block.has("spec")) {
        let spec: serde_json::Value = toml::from_str(&block.text).unwrap();
        let reply = Wire::tcp(&daemon).ask(&format!("SUB {spec}"));
        assert_eq!(reply["ok"], "SUB", "{}: {reply}", block.place);
    }
}

#[test]
fn shell_examples_print_what_they_show() {
    blocks("console", |block| block.value("needs").is_none()).iter().for_each(shell::check);
}

#[test]
#[ignore = "needs bash, curl, jq, python3, nc (OpenBSD), logger (util-linux) and Mosquitto's clients"]
fn shell_examples_with_other_programs_print_what_they_show() {
    blocks("console", |block| block.value("needs").is_some()).iter().for_each(shell::check);
}

#[test]
fn transcripts_get_the_replies_that_they_show() {
    let varying =
        Regex::new(r#""(time)":"\d{4}-[\d-]{5}T[\d:]{8}\.\d{6}Z"|"(epoch)":"[0-9a-f]+"|"(version)":"[^"]+""#).unwrap();
    let steady = |line: &str| varying.replace_all(line, "<$1$2$3>").into_owned();
    for block in blocks("transcript", |_| true) {
        let folder = block.folder();
        let daemon = Daemon::start(block.value("serve").map(|name| folder.path().join(name)).as_deref());
        let mut wire = if block.has("udp") { Wire::udp(&daemon) } else { Wire::tcp(&daemon) };
        // The closing PING shows that the daemon had nothing more to say.
        for line in block.text.lines().chain(["> PING", r#"< {"ok":"PING"}"#]) {
            match line.split_once(' ') {
                Some((">", sent)) => wire.send(sent),
                Some(("<", shown)) => assert_eq!(steady(&wire.receive()), steady(shown), "{}", block.place),
                _ => panic!("{}: `{line}` begins with neither `> ` nor `< `", block.place),
            }
        }
    }
}

#[test]
fn expressions_give_the_results_that_they_show() {
    let code = |cell: &str| match cell.strip_prefix("`` ") {
        Some(rest) => rest.trim_end_matches(" ``").to_owned(),
        None => cell.trim_matches('`').to_owned(),
    };
    let rows: Vec<_> = pages().iter().flat_map(|page| page.rows("| Expression | Event | Result |")).collect();
    assert!(!rows.is_empty(), "no expression examples were found");
    for row in rows {
        let [expression, event, result] = &row[..] else { panic!("{row:?} does not have three cells") };
        let rule = format!("rule = {{ name = 'example', where = {} }}", serde_json::json!(code(expression)));
        let config = Config::from_toml(&rule).unwrap_or_else(|error| panic!("{error}"));
        let passes = !Engine::new(&config).push(code(event), UNIX_EPOCH).unwrap().is_empty();
        assert_eq!(passes.to_string(), *result, "{expression} on {event}");
    }
}

/// The variants of an enum anywhere in `src/`, as the wire spells them, sorted.
fn variants(name: &str) -> Vec<String> {
    let source = pages::files_under(&root().join("src")).iter().map(read).collect::<String>();
    let (_, rest) = source.split_once(&format!("enum {name} {{")).unwrap_or_else(|| panic!("no enum {name}"));
    let body = rest.split_once("\n}").unwrap().0;
    let (variant, joint) = (Regex::new(r"(?m)^\s+(\w+),$").unwrap(), Regex::new("([a-z])([A-Z])").unwrap());
    let mut names: Vec<String> =
        variant.captures_iter(body).map(|found| joint.replace_all(&found[1], "${1}_$2").to_lowercase()).collect();
    assert!(!names.is_empty(), "no variants of {name} were found");
    names.sort();
    names
}

#[test]
fn the_protocol_page_lists_exactly_the_codes_and_reasons_in_the_source() {
    let page = Page::read(root().join("docs/protocol.md"));
    for (name, heading) in [
        ("ErrorCode", "| Code | Cause |"),
        ("GapReason", "| Reason | Cause |"),
        ("CloseReason", "| Reason | The connection |"),
    ] {
        let mut listed: Vec<String> = page.rows(heading).iter().map(|row| row[0].replace('`', "")).collect();
        listed.sort();
        assert_eq!(listed, variants(name), "{name}");
    }
}

#[test]
fn the_commands_page_has_every_command_and_flag() {
    let page = read(root().join("docs/commands.md"));
    let help = |arguments: &[&str]| {
        let output = std::process::Command::new(shell::HARKEN).args(arguments).arg("--help").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let names = |pattern: &str, text: &str| -> Vec<String> {
        let pattern = Regex::new(pattern).unwrap();
        pattern.captures_iter(text).map(|found| found[1].to_owned()).filter(|name| name != "help").collect()
    };
    let commands = names(r"(?m)^  ([a-z]+)  ", &help(&[]));
    assert!(!commands.is_empty(), "no commands were found");
    for command in commands {
        assert!(page.contains(&format!("\n## {command}\n")), "`{command}` has no section");
        for flag in names(r"--([a-z-]+)", &help(&[&command])) {
            assert!(page.contains(&format!("`--{flag}")), "`{command} --{flag}` is not described");
        }
    }
}

#[test]
fn relative_links_resolve() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let (mut count, mut broken) = (0, Vec::new());
    for page in pages() {
        for found in link.captures_iter(&page.prose) {
            let target = if found[1].is_empty() { page.path.clone() } else { page.path.with_file_name(&found[1]) };
            let has_heading = |anchor: regex::Match<'_>| Page::read(target.clone()).has_anchor(anchor.as_str());
            if !(target.exists() && found.get(2).is_none_or(has_heading)) {
                broken.push(format!("{}: {}", page.path.display(), &found[0]));
            }
            count += 1;
        }
    }
    assert!(count > 0, "no links were found");
    assert!(broken.is_empty(), "broken links: {broken:#?}");
}
