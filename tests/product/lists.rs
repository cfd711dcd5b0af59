//! Lists from files, however an editor has saved them.

use crate::support::*;

const CONFIG: &str = "list.known.file = 'known.txt'\nrule = [{ name = 'r', where = 'k in list(\"known\")' }]";
const LIST: &str = "jürgen\n# Not these:\n\n22  # ssh\n10.0.0.0/8\nlast";

fn with_list(content: impl AsRef<[u8]>, command: &str, input: &str) -> Finished {
    let folder = Folder::new();
    folder.write("known.txt", content);
    run(&[command, "-c", &folder.write("rules.toml", CONFIG)], input)
}

#[test]
fn line_ends_a_byte_order_mark_and_utf_16_make_no_difference() {
    let windows = format!("\u{feff}{}", LIST.replace('\n', "\r\n"));
    let utf_16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(windows.encode_utf16().flat_map(bytes));
    let (members, others) =
        (json!(["jürgen", 22, "22", "10.1.2.3", "last"]), json!(["", "ssh", "11.0.0.1", "# Not these:"]));
    let events = |keys: &Value| ndjson(keys.as_array().unwrap().iter().map(|key| json!({"k": key, "ts": 1})).collect());
    let files = [LIST.into(), LIST.replace('\n', "\r\n").into(), windows.clone().into()];
    for content in files.into_iter().chain([utf_16(u16::to_le_bytes), utf_16(u16::to_be_bytes)]) {
        let done = with_list(&content, "replay", &(events(&others) + &events(&members))).expect(0);
        assert_eq!(column(&done.lines(), "k"), members, "{content:?}");
    }
}

#[test]
fn a_broken_line_or_encoding_is_refused_with_the_files_name() {
    assert_says(
        &with_list("a\r\n10.0.0.0/33\r\n", "check", "").expect(2).stderr,
        &["known.txt, line 2", "10.0.0.0/33"],
    );
    assert_says(&with_list(b"j\xfcrgen\n", "check", "").expect(2).stderr, &["known.txt", "UTF-8"]);
}

#[test]
fn a_subscription_reads_the_daemons_lists_and_no_others() {
    let daemon = Daemon::start_beside(CONFIG, &[("known.txt", LIST)]);
    let mut consumer = daemon.consumer("tcp", "k not in list('known')");
    assert_contains(consumer.ask("SUB k in list('knwon')")["message"].as_str().unwrap(), "`known`");
    daemon.publish(ndjson(json!([{"k": "10.9.9.9"}, {"k": "stranger"}, {}])));
    assert_eq!(column(&consumer.drain(), "event/k"), json!(["stranger"]));
}
