//! `harken schema`.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// Checks the schema in the first file, then prints for each TOML file why it fails, or null.
const VALIDATE: &str = "
import json, sys, tomllib, jsonschema
schema = json.load(open(sys.argv[1]))
validator = jsonschema.validators.validator_for(schema, default=None)
validator.check_schema(schema)
for path in sys.argv[2:]:
    # An editor takes TOML's dates and times as strings.
    document = json.loads(json.dumps(tomllib.load(open(path, 'rb')), default=str))
    print(json.dumps(next((error.message for error in validator(schema).iter_errors(document)), None)))
";

const RIGHT: [&str; 5] = [
    "",
    "listen.url = 'tcp://127.0.0.1:0'\nlimits = { event = 4096, memory = '1GiB' }\nlane.extra.priority = 60",
    "rule = { name = 'r', by.who = 'lower(user)', within = '1h', sequence = ['a', { where = 'b', absent = true }] }",
    "rule = [{ name = 'r', by = ['a', 'b'], silence = '5s', expect_keys = [['x', 1]], emit.n = 1, evidence = 0 }]",
    "rule.name = 'r'\n[[test]]\nstart = 2027-01-04T08:00:00Z\nevents = ['text', { at = '1s', a = 1 }]\nexpect = 'none'",
];

const WRONG: [&str; 11] = [
    "rules = []",
    "rule = [{ where = 'a' }]",
    "rule = [{ name = 'r', count = 2, whithin = '1s' }]",
    "rule = [{ name = 'r', silence = 30 }]",
    "rule = [{ name = 'r', silence = '30' }]",
    "rule = [{ name = 'r', count = 'five' }]",
    "rule = [{ name = 'r', all = ['a', { where = 'b', next = true }] }]",
    "listen = [{ lane = 'high' }]",
    "lane.high.priority = 100",
    "list.known = {}",
    "rule.name = 'r'\ntest.expect = 'nothing'",
];

fn schema() -> String {
    run(&["schema"], "").expect(0).stdout
}

/// Those at `path`, at any depth.
fn toml_files(path: &Path) -> Vec<String> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| toml_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.to_str().filter(|path| path.ends_with(".toml")).map(str::to_owned)),
    }
}

#[test]
fn it_describes_every_section_and_each_key_of_a_rule() {
    let schema = parse(&schema());
    let sections = Vec::from_iter(schema["properties"].as_object().unwrap().keys());
    let expected = "timezone lock_memory site listen lane limits journal cluster link multicast user list \
        type source extract rule action gauge test";
    assert_eq!(sections, Vec::from_iter(expected.split(' ')));
    let keys = schema["definitions"]["rule"]["properties"].as_object().unwrap();
    assert!(keys.contains_key("all_clear") && keys.values().all(|key| key["description"].is_string()));
}

#[test]
#[ignore = "needs Debian's python3-jsonschema"]
fn a_validator_takes_the_schema_and_agrees_with_check() {
    let folder = Folder::new();
    let mut files = Vec::from_iter(toml_files(&project_path("config")).into_iter().map(|path| (path, true)));
    assert!(!files.is_empty());
    for (text, is_valid) in RIGHT.map(|text| (text, true)).into_iter().chain(WRONG.map(|text| (text, false))) {
        let path = folder.write(&format!("{}.toml", files.len()), text);
        run(&["check", "-c", &path], "").expect(if is_valid { 0 } else { 2 });
        files.push((path, is_valid));
    }
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-c", VALIDATE, &folder.write("schema.json", schema())]).args(files.iter().map(|file| &file.0));
    let faults = Process::start(&mut python).finish().expect(0).lines();
    assert_eq!(faults.len(), files.len());
    for ((path, is_valid), fault) in files.iter().zip(faults) {
        assert_eq!(fault.is_null(), *is_valid, "{fault} in {}", std::fs::read_to_string(path).unwrap());
    }
}
