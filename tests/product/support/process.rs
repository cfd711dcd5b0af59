//! Runs programs, and keeps files for them.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Value, parse, wait_for};

/// A temporary folder.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// Waits until a file has `count` lines, and returns them.
    #[track_caller]
    pub fn lines(&self, name: &str, count: usize) -> Vec<Value> {
        let enough = || Some(self.read(name)).filter(|text| text.lines().count() >= count);
        wait_for(name, enough).lines().map(parse).collect()
    }

    /// The whole lines that a file has so far.
    pub fn read(&self, name: &str) -> String {
        let bytes = std::fs::read(self.path(name)).unwrap_or_default();
        let end = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        String::from_utf8_lossy(&bytes[..end]).into_owned()
    }
}

/// A running program, which is killed when this is dropped. Its output goes to files, so it never
/// waits for a reader.
pub struct Process {
    child: Child,
    output: Folder,
}

#[derive(Debug)]
pub struct Finished {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(parse).collect()
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }
}

/// The binary, unaffected by the settings of whoever runs the tests.
pub fn harken(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_harken"));
    let is_setting =
        |name: &String| name.starts_with("HARKEN_") || ["NOTIFY_SOCKET", "WATCHDOG_USEC"].contains(&&**name);
    std::env::vars().map(|variable| variable.0).filter(is_setting).for_each(|name| _ = command.env_remove(name));
    command.args(arguments).env("TZ", "UTC0");
    command
}

/// Runs the binary to its end.
pub fn run(arguments: &[&str], input: impl AsRef<[u8]>) -> Finished {
    let mut process = Process::start(&mut harken(arguments));
    process.feed(input);
    process.finish()
}

/// As [`run`], with `-c` and a file called `rules.toml` that holds `config`.
pub fn run_with(config: &str, arguments: &[&str], input: impl AsRef<[u8]>) -> Finished {
    let folder = Folder::new();
    run(&[arguments, &["-c", &folder.write("rules.toml", config)]].concat(), input)
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::with_output(command, None)
    }

    /// Standard output is a pipe that nobody reads.
    pub fn start_on_closed_pipe(command: &mut Command) -> Self {
        let (_, writer) = std::io::pipe().unwrap();
        Self::with_output(command, Some(writer.into()))
    }

    fn with_output(command: &mut Command, stdout: Option<Stdio>) -> Self {
        let output = Folder::new();
        let [out, err] = ["out", "err"].map(|name| File::create(output.path(name)).unwrap());
        let child = command.stdin(Stdio::piped()).stdout(stdout.unwrap_or(out.into())).stderr(err).spawn();
        let program = Path::new(command.get_program()).display();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {program}: {error}")), output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn feed(&mut self, input: impl AsRef<[u8]>) {
        let _it_may_have_ended = self.child.stdin.as_mut().unwrap().write_all(input.as_ref());
    }

    /// After `STOP` it waits for every thread to have stopped, since one that has not could still answer.
    pub fn signal(&self, name: &str) {
        let status = Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.id())]).status().unwrap();
        assert!(status.success());
        if name == "STOP" {
            wait_for("a stop", || self.is_stopped().then_some(()));
        }
    }

    fn is_stopped(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.id())).unwrap();
        let mut statuses =
            threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
        statuses.all(|status| status.contains("\nState:\tT") || status.contains("\nState:\tZ"))
    }

    /// Waits until standard output has `count` lines, and returns them.
    pub fn lines(&self, count: usize) -> Vec<Value> {
        self.output.lines("out", count)
    }

    /// Waits until standard output has `part`, and returns all of it.
    pub fn printed(&self, part: &str) -> String {
        wait_for(part, || Some(self.output.read("out")).filter(|text| text.contains(part)))
    }

    pub fn has_said(&self, part: &str) -> bool {
        self.output.read("err").contains(part)
    }

    /// Waits until standard error has `part`, and returns all of it.
    pub fn said(&mut self, part: &str) -> String {
        wait_for(part, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let text = Some(self.output.read("err")).filter(|text| text.contains(part));
            assert!(text.is_some() || !has_ended, "it ended without saying {part:?}");
            text
        })
    }

    /// Ends its input, and waits for it.
    pub fn finish(&mut self) -> Finished {
        self.child.stdin = None;
        let status = wait_for("a program to end", || self.child.try_wait().unwrap());
        Finished { code: status.code(), stdout: self.output.read("out"), stderr: self.output.read("err") }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _it_may_have_ended = self.child.kill();
        self.child.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("process {} said:\n{}", self.id(), self.output.read("err"));
        }
    }
}
