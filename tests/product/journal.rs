//! The journal's folder: who may open it, faults, `harken journal`, and `replay --journal`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::support::*;

fn files(folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

/// Changes the last segment that has `text`. `change` is told where.
fn tamper(daemon: &Daemon, text: &str, change: impl FnOnce(&mut Vec<u8>, usize)) {
    let segments = files(&daemon.folder.path("journal"))
        .into_iter()
        .filter(|file| file.0.extension().is_some_and(|end| end == "segment"));
    let found = segments.rev().find_map(|(path, bytes)| {
        Some((path, bytes.windows(text.len()).position(|part| part == text.as_bytes())?, bytes))
    });
    let (path, at, mut bytes) = found.unwrap();
    change(&mut bytes, at);
    std::fs::write(path, bytes).unwrap();
}

fn journal(daemon: &Daemon, arguments: &[&str]) -> Finished {
    run(&[&["journal"], arguments, &["-c", &daemon.folder.path("")]].concat(), "")
}

fn serve(folder: &str) -> Finished {
    run_with("listen.url = 'tcp://127.0.0.1:0'", &["serve", "--journal", folder], "")
}

/// Its first snapshot has been taken, so that what follows lies in its last segment.
fn settled(config: &str) -> Daemon {
    let daemon = Daemon::journalled(config);
    daemon.status_when(|status| status["journal"]["snapshots"] == 1);
    daemon
}

#[test]
fn a_second_daemon_and_a_newer_format_are_refused_and_change_nothing() {
    let mut daemon = settled("");
    let folder = daemon.folder.path("journal");
    assert_says(&serve(&folder).expect(1).stderr, &[&folder, "another daemon is using it"]);
    daemon.stop("KILL");
    daemon.folder.write("journal/format", "harken journal, format 99\r\n");
    let before = files(&folder);
    for refused in [serve(&folder), journal(&daemon, &["info"])] {
        assert_says(&refused.expect(1).stderr, &["format 99", "use a newer harken"]);
    }
    assert_eq!(files(&folder), before);
    assert_contains(&serve(&daemon.folder.path("a.toml")).expect(1).stderr, "cannot open the journal in");
    assert_contains(&run_with("journal.max_age = '1h'", &["serve"], "").expect(2).stderr, "no `path`");
}

#[test]
fn a_torn_tail_is_cut_off_and_reported() {
    let mut daemon = settled("");
    (1..=3).for_each(|n| daemon.publish(counted(n..=n)));
    daemon.stop("KILL");
    tamper(&daemon, r#"{"n":3"#, |bytes, at| bytes.truncate(at + 3));
    assert_contains(&journal(&daemon, &["verify"]).expect(0).stderr, "torn tail");
    daemon.restart();
    assert_says(daemon.log(), &["torn tail", "cut off"]);
    daemon.publish(counted(4..=4));
    assert_eq!(
        table(&daemon.consumer("tcp", json!({"since": 0})).drain(), "event/n gap/reason"),
        json!([[1, null], [2, null], [null, "crash"], [4, null]])
    );
}

#[test]
fn damage_is_reported_and_served_as_a_gap() {
    for signal in ["KILL", "TERM"] {
        let mut daemon = settled("[[rule]]\nname = 'r'\ncount = 9");
        (1..=3).for_each(|n| daemon.publish(counted(n..=n)));
        daemon.stop(signal);
        tamper(&daemon, r#"{"n":2"#, |bytes, at| bytes[at + 5] = b'7');
        assert_says(
            &journal(&daemon, &["verify"]).expect(1).stderr,
            &[".segment is damaged from byte", "seq 2 to 2", "2 events can be read"],
        );
        assert_eq!(column(&journal(&daemon, &["export"]).expect(1).lines(), "n"), json!([1, 3]));
        daemon.restart();
        let lines = daemon.consumer("tcp", json!({"since": 0})).take(3);
        assert_eq!(
            table(&lines, "event/n gap/first gap/last gap/reason"),
            json!([[1, null, null, null], [null, 2, 2, "damaged"], [3, null, null, null]])
        );
        daemon.process.said("damaged");
    }
}

#[test]
fn damaged_snapshots_are_made_up_for_by_the_segments() {
    let mut daemon = settled("[[rule]]\nname = 'r'\ncount = 3");
    daemon.consumer("tcp", json!({"durable": "d", "from": "r"})).reset();
    for n in 1..=2 {
        daemon.publish(counted(n..=n));
        daemon.stop("TERM");
        let mut snapshots = files(&daemon.folder.path("journal"));
        snapshots.retain(|path, _| path.extension().is_some_and(|end| end == "snapshot"));
        snapshots
            .into_iter()
            .rev()
            .take(n as usize)
            .for_each(|(path, bytes)| std::fs::write(path, &bytes[..bytes.len() - 1]).unwrap());
        assert_contains(&journal(&daemon, &["verify"]).expect(1).stderr, ".snapshot is damaged");
        daemon.restart();
        assert_contains(daemon.log(), ".snapshot is damaged");
    }
    daemon.publish(counted(3..=3));
    assert_eq!(
        column(&daemon.consumer("tcp", json!({"durable": "d", "from": "r"})).drain(), "event/count"),
        json!([3])
    );
}

/// As a disk that fills up, and is then cleared.
#[expect(unsafe_code)]
fn limit_files(daemon: &Daemon, bytes: libc::rlim_t) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the limit outlives the call.
    let result = unsafe { libc::prlimit(daemon.process.id() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
    assert_eq!(result, 0);
}

#[test]
fn a_full_disk_refuses_events_until_there_is_room() {
    let mut daemon = settled("");
    let (mut supplier, mut durable) = (daemon.connect(), daemon.consumer("tcp", json!({"durable": "d"})));
    supplier.publish(numbered(1..=20));
    assert_eq!(durable.drain().len(), 20);
    limit_files(&daemon, 21_000);
    supplier.write(numbered(21..=21) + "SYNC\n" + &counted(99..=99));
    let refusals = supplier.take(2);
    assert_eq!(table(&refusals, "error command line"), json!([["storage", "SYNC", 24], ["storage", null, 25]]));
    assert_says(
        &daemon.run("tcp", &["pub", "-e", "{}"], "").expect(1).stderr,
        &["journal cannot be written", "after 0 events"],
    );
    assert_contains(
        &daemon.run("tcp", &["status"], "").stdout,
        "warning: the journal cannot be written: File too large",
    );
    durable.ok("PING");
    for command in [r#"SUB {"durable":"new"}"#, r#"FORGET {"durable":"d"}"#] {
        assert_eq!(durable.ask(command)["error"], "storage");
    }
    durable.ack(19);
    durable.ok(r#"SUB {"id":1,"durable":"d"}"#);
    assert_eq!(durable.read()["seq"], 20);
    assert_eq!(numbers(&daemon.consumer("tcp", json!({"since": 18})).take(2)), [19, 20]);
    limit_files(&daemon, libc::RLIM_INFINITY);
    assert_eq!(durable.read()["seq"], 21);
    daemon.status_when(|status| status["journal"]["fault"].is_null());
    assert_eq!(pick(&supplier.publish(counted(22..=22)), "accepted rejected"), json!([22, 1]));
    daemon.bounce("KILL");
    assert_eq!(numbers(&daemon.consumer("tcp", json!({"since": 0})).drain()), Vec::from_iter(1..=22));
}

#[test]
fn a_stream_that_meets_a_full_disk_can_be_resumed_without_a_hole() {
    let (daemon, input) = (settled(""), numbered(1..=20_000));
    limit_files(&daemon, 100_000);
    assert_contains(&daemon.run("tcp", &["pub", "--stream", "s"], &input).expect(1).stderr, "(storage)");
    limit_files(&daemon, libc::RLIM_INFINITY);
    daemon.status_when(|status| status["journal"]["fault"].is_null());
    daemon.run("tcp", &["pub", "--stream", "s"], &input).expect(0);
    assert!(journal(&daemon, &["export"]).stdout == input);
}

#[test]
fn the_oldest_segments_can_be_deleted_by_hand_to_make_room() {
    let daemon = settled("max_size = '16MiB'");
    daemon.publish(numbered(1..=3000));
    let segments = files(&daemon.folder.path("journal"))
        .into_keys()
        .filter(|path| path.extension().is_some_and(|end| end == "segment"));
    segments.take(2).for_each(|path| std::fs::remove_file(path).unwrap());
    let lines = daemon.consumer("tcp", json!({"since": 0})).drain();
    assert_eq!(
        (&lines[0]["gap"]["reason"], &lines[1]["seq"]),
        (&json!("retention"), &json!(3001 - numbers(&lines).len()))
    );
}

#[test]
fn info_export_and_replay_read_a_running_daemons_journal() {
    let daemon = Daemon::journalled("[[rule]]\nname = 'pair'\ncount = 2");
    daemon.consumer("tcp", json!({"durable": "d"}));
    daemon.run("tcp", &["pub", "--name", "me"], counted(1..=6)).expect(0);
    let info = &journal(&daemon, &["info", "--json"]).expect(0).lines()[0];
    assert_eq!(
        pick(info, "format epoch first_seq last_seq durables"),
        json!([5, daemon.status()["epoch"], 1, 9, {"d": 0}])
    );
    assert_says(&journal(&daemon, &["info"]).stdout, &["first seq 1 at 20", "durable d, after seq 0"]);
    assert_eq!(journal(&daemon, &["verify"]).expect(0).stdout, "ok: 9 events, no damage\n");
    assert_eq!(journal(&daemon, &["export", "--from", "suppliers"]).expect(0).stdout, counted(1..=6));
    let exported = journal(&daemon, &["export", "--since", "7", "--envelope"]).expect(0).lines();
    assert_eq!(table(&exported, "seq supplier event/rule"), json!([[8, "me", null], [9, null, "pair"]]));
    let rules = "rule = { name = 'new', count = 3, where = '$supplier == \"me\"', emit.last = '{n}' }";
    let replay = |more: &[&str]| {
        run_with(rules, &[&["replay", "--journal", &daemon.folder.path("journal")], more].concat(), "")
            .expect(0)
            .lines()
    };
    assert_eq!(table(&replay(&[]), "last")[0], json!([3]));
    assert_eq!(table(&replay(&["--since", "4"]), "last time"), json!([[6, exported[0]["time"]]]));
}

#[test]
fn a_copy_of_the_folder_is_a_back_up_and_without_its_epoch_starts_a_new_one() {
    let mut daemon = settled("[[rule]]\nname = 'r'\ncount = 2");
    daemon.publish(counted(1..=1));
    let (folder, epoch) = (daemon.folder.path("journal"), daemon.status()["epoch"].clone());
    let copy = files(&folder);
    daemon.publish(counted(2..=5));
    daemon.stop("TERM");
    files(&folder).into_keys().for_each(|path| std::fs::remove_file(path).unwrap());
    copy.into_iter()
        .filter(|file| !file.0.ends_with("epoch"))
        .for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    daemon.restart();
    daemon.publish(counted(6..=6));
    assert_eq!(daemon.connect().ask(format!("SUB {}", json!({"since": 5, "epoch": epoch})))["error"], "wrong_epoch");
    let lines = daemon.consumer("tcp", json!({"since": 0})).drain();
    assert_eq!((numbers(&lines), &lines[3]["event"]["events"][0]["n"]), (vec![1, 6], &json!(1)));
}

#[test]
fn a_journal_of_format_1_opens_whole() {
    let mut daemon = Daemon::start("");
    daemon.stop("TERM");
    std::fs::create_dir(daemon.folder.path("journal")).unwrap();
    for (path, bytes) in files(project_path("tests/journals/format-1/journal").to_str().unwrap()) {
        daemon.folder.write(&format!("journal/{}", path.file_name().unwrap().display()), bytes);
    }
    daemon.folder.write("tanks.txt", project_file("tests/journals/format-1/tanks.txt"));
    daemon.rewrite(&project_file("tests/journals/format-1/rules.toml"));
    let format = |daemon: &Daemon| journal(daemon, &["info", "--json"]).expect(0).lines()[0]["format"].clone();
    assert_eq!(format(&daemon), 1);
    daemon.restart();
    assert_eq!(format(&daemon), 5);
    assert!(!daemon.log().contains("ERROR"), "{}", daemon.log());
    let mut supplier = daemon.connect();
    assert_eq!(
        pick(&supplier.ok(r#"HELLO {"name":"old","stream":"s"}"#), "epoch taken rejected"),
        json!(["82120bd88c8a", 3, 1])
    );
    assert_eq!(supplier.ok(r#"LATEST {"rule":"latest","key":"a"}"#)["event"]["n"], 2);
    assert_contains(&supplier.ok(r#"EXPLAIN {"rule":"summarize"}"#).to_string(), "2 events");
    assert_contains(&supplier.ok(r#"EXPLAIN {"rule":"silence"}"#).to_string(), "waits for its next event");
    supplier.publish(r#"{"k":"a","n":3}"#);
    let lines = daemon.consumer("tcp", json!({"durable": "d", "meta": true})).drain();
    let expected = json!([
        [null, "holds", 1, null],
        [null, "suppress", 1, null],
        ["old", null, null, null],
        [null, null, null, "crash"],
        ["old", null, null, null],
        [null, "sequence", 3, null],
        [null, "linked", 3, null],
        [null, "all", 3, null],
        [null, "count", 3, null],
        [null, "distinct", 3, null],
        [null, "own-time", 3, null],
        [null, "holds", 1, null],
        [null, "changed", 2, null],
    ]);
    assert_eq!(table(&lines, "supplier event/rule event/count gap/reason"), expected);
    assert_eq!(pick(&lines[5]["event"], "total who peer events/0/n"), json!([6, "é", "127.0.0.1", 1]));
}

#[test]
fn a_journal_of_format_2_opens_whole() {
    let mut daemon = Daemon::guarded(&project_file("tests/journals/format-2/rules.toml"), |folder| {
        std::fs::create_dir(folder.path("journal")).unwrap();
        for (path, bytes) in files(project_path("tests/journals/format-2/journal").to_str().unwrap()) {
            folder.write(&format!("journal/{}", path.file_name().unwrap().display()), bytes);
        }
    });
    assert!(!daemon.log().contains("ERROR"), "{}", daemon.log());
    // The third event that `failing` counts is this connection's coming.
    let mut ann = daemon.connect();
    ann.ok(r#"SUB {"durable":"d","meta":true,"where":"exists(k) or exists(rule)"}"#);
    let expected = json!([["ann", 1, null], ["ann", 2, null], [null, null, "failing"]]);
    assert_eq!(table(&ann.drain(), "user event/n event/rule"), expected);
    ann.send(r#"{"k":"a","n":3}"#);
    assert_eq!(pick(&ann.drain()[1]["event"], "rule who events/0/n"), json!(["three", "ann", 1]));
    daemon.stop("TERM").expect(0);
}
