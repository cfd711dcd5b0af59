//! A daemon with one listener of each kind, on addresses of its own.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::subscribers::subscribers;
use super::{Finished, Folder, Process, Value, Wire, harken, run, wait_for};

pub struct Daemon {
    pub process: Process,
    log: String,
    pub folder: Folder,
}

fn configure(config: &str) -> Folder {
    let folder = Folder::new();
    let ports = ["tcp", "udp", "syslog+tcp", "syslog+udp"].map(|scheme| format!("{scheme}://127.0.0.1:0"));
    let urls = ports.into_iter().chain([format!("unix://{}", folder.path("socket"))]);
    folder.write("a.toml", urls.map(|url| format!("[[listen]]\nurl = '{url}'\n")).collect::<String>());
    folder.write("b.toml", config);
    folder
}

pub fn journalled(config: &str) -> String {
    format!("[journal]\npath = 'journal'\n{config}")
}

fn launch(command: &mut Command, folder: &Folder) -> (Process, String) {
    command.args(["serve", "-c", &folder.path("")]);
    if !std::path::Path::new(&folder.path("a.toml")).exists() {
        command.args(["--control", &folder.path("socket")]);
    }
    let mut process = Process::start(command);
    let log = process.said(" ready ");
    (process, log)
}

impl Daemon {
    pub fn start(config: &str) -> Self {
        Self::start_beside(config, &[])
    }

    /// With a journal in the folder `journal`. More of its keys may begin `config`.
    pub fn journalled(config: &str) -> Self {
        Self::start(&journalled(config))
    }

    /// Ends it with `signal`, and starts it again.
    pub fn bounce(&mut self, signal: &str) {
        self.stop(signal);
        self.restart();
    }

    /// What it has logged until it was ready.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// `files` are the names and contents of files in the configuration's folder.
    pub fn start_beside(config: &str, files: &[(&str, &str)]) -> Self {
        let folder = configure(config);
        files.iter().for_each(|(name, content)| drop(folder.write(name, content)));
        Self::start_in(folder, &mut harken(&[]))
    }

    /// With only the listeners in `config`, and a control socket, through which [`status`](Self::status)
    /// and [`reload`](Self::reload) go. `prepare` may put files beside it.
    pub fn guarded(config: &str, prepare: impl FnOnce(&Folder)) -> Self {
        Self::guarded_by(harken(&[]), config, prepare)
    }

    pub fn guarded_by(mut command: Command, config: &str, prepare: impl FnOnce(&Folder)) -> Self {
        let folder = Folder::new();
        folder.write("b.toml", config);
        prepare(&folder);
        Self::start_in(folder, &mut command)
    }

    /// A connection over TCP that has logged in as a [`user`](super::user).
    #[track_caller]
    pub fn log_in(&self, name: &str) -> Wire {
        let mut wire = self.connect();
        assert_eq!(wire.ok(format!(r#"HELLO {{"user":"{name}","password":"{name}-secret"}}"#))["user"], name);
        wire
    }

    /// A connection that may do everything.
    pub fn control(&self) -> Wire {
        Wire::open("unix", &self.folder.path("socket"))
    }

    /// `limits` are the options of one `ulimit`.
    pub fn start_limited(limits: &str, config: &str) -> Self {
        let script = format!(r#"ulimit {limits} && exec "$0" "$@""#);
        let arguments = ["-c", &script, env!("CARGO_BIN_EXE_harken")];
        Self::start_in(configure(config), Command::new("sh").args(arguments).env_clear())
    }

    /// With no capability, even for root, and no limit that would do instead.
    #[expect(unsafe_code)]
    pub fn start_unprivileged(config: &str) -> Self {
        let mut command = harken(&[]);
        let renounce = || {
            for resource in [libc::RLIMIT_MEMLOCK, libc::RLIMIT_RTPRIO, libc::RLIMIT_NICE] {
                // SAFETY: the limit outlives the call.
                unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
            }
            // SAFETY: no pointers are involved. It fails for one who has nothing to give up.
            (0..64).for_each(|capability| _ = unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) });
            Ok(())
        };
        // SAFETY: between fork and exec it makes only system calls.
        unsafe { command.pre_exec(renounce) };
        Self::start_in(configure(config), &mut command)
    }

    fn start_in(folder: Folder, command: &mut Command) -> Self {
        let (process, log) = launch(command, &folder);
        Self { process, log, folder }
    }

    /// Starts a daemon that has ended again. Only its Unix socket keeps its address.
    pub fn restart(&mut self) {
        (self.process, self.log) = launch(&mut harken(&[]), &self.folder);
    }

    /// Replaces the configuration that it was started with, and does not tell it.
    pub fn rewrite(&self, config: &str) {
        self.folder.write("b.toml", config);
    }

    /// Changes to `config`, and returns the reply to `RELOAD`.
    #[track_caller]
    pub fn reload(&self, config: &str) -> Value {
        self.rewrite(config);
        self.control().ok("RELOAD")
    }

    pub fn stop(&mut self, signal: &str) -> Finished {
        self.process.signal(signal);
        self.process.finish()
    }

    /// That of the last listener with this scheme.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.place(scheme))
    }

    /// The address or path of the last listener with this scheme.
    pub fn place(&self, scheme: &str) -> &str {
        self.places(scheme).last().unwrap()
    }

    pub fn places(&self, scheme: &str) -> impl Iterator<Item = &str> {
        let starts: Vec<&str> = self.log.split(&format!("url={scheme}://")).skip(1).collect();
        starts.into_iter().map(|rest| rest.split_once(" lane=").unwrap().0)
    }

    pub fn open(&self, scheme: &str) -> Wire {
        Wire::open(scheme, self.place(scheme))
    }

    pub fn connect(&self) -> Wire {
        self.open("tcp")
    }

    pub fn on_lane(&self, lane: &str) -> Wire {
        let mut wire = self.connect();
        assert_eq!(wire.ok(format!(r#"HELLO {{"lane":"{lane}"}}"#))["lane"], lane);
        wire
    }

    /// A connection that has subscribed with `spec`.
    pub fn consumer(&self, scheme: &str, spec: impl std::fmt::Display) -> Wire {
        let mut wire = self.open(scheme);
        wire.ok(format!("SUB {spec}"));
        wire
    }

    /// Returns once the daemon has put these lines in its order.
    pub fn publish(&self, events: impl AsRef<[u8]>) {
        self.connect().publish(events);
    }

    /// Runs a client command against this daemon.
    pub fn run(&self, scheme: &str, arguments: &[&str], input: impl AsRef<[u8]>) -> Finished {
        run(&[arguments, &["-s", &self.url(scheme)]].concat(), input)
    }

    /// Starts `harken sub`, and waits until it has subscribed.
    pub fn sub(&self, scheme: &str, arguments: &[&str]) -> Process {
        let last = subscribers(&self.status()).into_iter().max();
        let process = Process::start(harken(&["sub", "-s", &self.url(scheme)]).args(arguments));
        self.status_when(|status| subscribers(status).into_iter().max() > last);
        process
    }

    pub fn status(&self) -> Value {
        self.status_when(|_| true)
    }

    #[track_caller]
    pub fn status_when(&self, holds: impl Fn(&Value) -> bool) -> Value {
        self.control().status_when(holds)
    }

    /// Waits until the daemon has put `count` events and matches in its order.
    #[track_caller]
    pub fn reach_seq(&self, count: u64) {
        let mut wire = self.connect();
        let seq = wait_for("events", || wire.ok("SYNC")["seq"].as_u64().filter(|&seq| seq >= count));
        assert_eq!(seq, count);
    }

    /// What the kernel says under `field`, of its thread with this name.
    pub fn thread_status(&self, name: &str, field: &str) -> String {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let mut statuses = tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).unwrap());
        let status = statuses.find(|status| status.starts_with(&format!("Name:\t{name}\n"))).unwrap();
        status.split_once(&format!("\n{field}:")).unwrap().1.split_whitespace().next().unwrap().to_owned()
    }

    /// The most memory that it has had.
    pub fn peak_bytes(&self) -> u64 {
        self.thread_status("harken", "VmHWM").parse::<u64>().unwrap() << 10
    }
}
