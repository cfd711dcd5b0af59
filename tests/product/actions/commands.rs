//! Commands and files.

use super::*;

#[test]
fn a_command_gets_the_event_on_its_input_and_only_its_own_environment() {
    let folder = Folder::new();
    let script = r#"printf '{"event":%s,"argument":"%s","env":"%s"}\n' "$(cat)" "$2" "$HARKEN_ACTION $HARKEN_ATTEMPT $OWN $TOKEN" >>"$1""#;
    let keys = format!(
        "command = ['sh', '-c', {}, 'sh', '{}', '{{n}} $HOME;*']\nenv.OWN.env = 'TOKEN'",
        json!(script),
        folder.path("out")
    );
    let mut command = harken(&[]);
    command.env("TOKEN", "t0ken");
    let daemon =
        Daemon::guarded_by(command, &format!("listen.url = 'tcp://127.0.0.1:0'\n{}", action("run", &keys)), |_| {});
    let event = json!({"n": "$(exit 1); `x`"});
    daemon.publish(event.to_string());
    assert_eq!(folder.lines("out", 1), [json!({"event": event, "argument": "{n} $HOME;*", "env": "run 1 t0ken "})]);
}

#[test]
fn a_command_that_fails_hangs_or_is_missing_is_reported_and_its_children_are_killed() {
    let folder = Folder::new();
    let hang = format!("sleep 600 & echo $! >{}; wait", folder.path("pid"));
    for (command, cause) in [
        (json!(["sh", "-c", "yes | head -c 1000000 >&2; echo no good >&2; exit 3"]), "exit status: 3: no good"),
        (json!(["./absent"]), "cannot run"),
        (json!(["sh", "-c", hang]), "more than 2s"),
    ] {
        let daemon = Daemon::start(&action("run", &format!("command = {command}\nretries = 0\ntimeout = '2s'")));
        let mut failures = failures(&daemon);
        daemon.publish(json!({"text": "x".repeat(500_000)}).to_string());
        assert_says(failures.read()["event"]["error"].as_str().unwrap(), &[cause]);
    }
    let state = format!("/proc/{}/stat", folder.lines("pid", 1)[0]);
    wait_for("the child to end", || {
        std::fs::read_to_string(&state).map_or(true, |text| text.contains(") Z ")).then_some(())
    });
}

#[test]
fn a_file_gets_every_line_and_is_opened_again_on_a_reload() {
    let daemon = Daemon::start_beside(&action("log", "file = 'out'\nwhere = 'n > 1'"), &[("out", "[\"cut short\"]")]);
    daemon.publish(counted(1..=20_000));
    assert_eq!(column(&daemon.folder.lines("out", 20_000)[1..], "n"), Value::from_iter(2..=20_000));
    std::fs::rename(daemon.folder.path("out"), daemon.folder.path("out.1")).unwrap();
    daemon.control().ok("RELOAD");
    daemon.publish(counted(7..=7));
    assert_eq!(daemon.folder.lines("out", 1), [json!({"n": 7, "k": 7})]);
}

#[test]
fn test_replay_and_check_run_no_action_and_the_first_two_need_no_secret() {
    let folder = Folder::new();
    let rules = "[[rule]]\nname = 'r'\ncount = 1\n[[test]]\nevents = [{ n = 1 }]\nexpect = [{ count = 1 }]\n";
    let config = format!("{rules}{}", action("log", &format!("file = '{}'", folder.path("out"))));
    run_with(&config, &["check"], "").expect(0);
    let lacking =
        action("hook", "webhook.url.file = 'absent'") + "[[listen]]\nurl = 'tls://127.0.0.1:1'\ncert = 'a'\nkey = 'b'";
    for command in ["test", "replay"] {
        run_with(&format!("{config}{lacking}"), &[command], "{\"time\":1}").expect(0);
    }
    assert!(!std::path::Path::new(&folder.path("out")).exists());
}
