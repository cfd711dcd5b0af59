//! Machines as network namespaces on one bridge.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;

use crate::Result;

/// Each machine's interface.
pub const WIRE: &str = "wire";

/// Dropping it removes the namespaces.
pub struct Network {
    /// That of the bridge's namespace.
    name: String,
    machines: usize,
}

pub fn address(machine: usize) -> String {
    format!("10.78.0.{}", machine + 1)
}

fn shell(script: &str) -> Result<()> {
    let output = Command::new("sh").args(["-ec", &format!("PATH=$PATH:/usr/sbin\n{script}")]).output()?;
    let complaint = || format!("this needs root, ip and nft: {}", String::from_utf8_lossy(&output.stderr)).into();
    output.status.success().then_some(()).ok_or_else(complaint)
}

impl Network {
    pub fn new(machines: usize) -> Result<Self> {
        let network = Self { name: format!("harken-{}", std::process::id()), machines };
        let name = &network.name;
        shell(&format!("ip netns add {name}\nip -n {name} link add name switch up type bridge"))?;
        for (machine, address) in (0..machines).map(|machine| (machine, address(machine))) {
            shell(&format!(
                "ip netns add {name}-{machine}
                ip -n {name} link add name to{machine} up master switch type veth peer name {WIRE} netns {name}-{machine}
                ip -n {name}-{machine} address add {address}/24 dev {WIRE}
                ip -n {name}-{machine} link set {WIRE} up
                ip -n {name}-{machine} link set lo up"
            ))?;
        }
        Ok(network)
    }

    /// Each machine drops so many of 100 packets that come from the bridge, at random and of any protocol.
    pub fn lose(&self, percent: u32) -> Result<()> {
        let rule = format!("iifname {WIRE} numgen random mod 100 < {percent} drop");
        let table = format!("table ip loss {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}");
        let rules = format!("flush ruleset; {}", if percent > 0 { &table } else { "" });
        (0..self.machines)
            .try_for_each(|machine| shell(&format!("ip netns exec {}-{machine} nft '{rules}'", self.name)))
    }

    /// Moves the calling thread to a machine, with the sockets, threads and processes that it makes from now on.
    #[expect(unsafe_code)]
    pub fn enter(&self, machine: usize) -> Result<()> {
        let namespace = File::open(format!("/run/netns/{}-{machine}", self.name))?;
        // SAFETY: the file outlives the call, which takes no pointer.
        let outcome = unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) };
        if outcome == 0 { Ok(()) } else { Err(std::io::Error::last_os_error().into()) }
    }

    pub fn on<T: Send>(&self, machine: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        std::thread::scope(|scope| {
            scope.spawn(|| self.enter(machine).and_then(|()| work())).join().expect("no thread panics")
        })
    }

    /// The bytes that a machine has received from the bridge and sent to it, with their headers.
    pub fn bytes(&self, machine: usize) -> Result<[u64; 2]> {
        let table = self.on(machine, || Ok(std::fs::read_to_string("/proc/thread-self/net/dev")?))?;
        let row = table.split_once(&format!("{WIRE}:")).ok_or("the machine has no interface")?.1;
        let columns: Vec<&str> = row.split_whitespace().collect();
        Ok([columns[0].parse()?, columns[8].parse()?])
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for name in (0..self.machines).map(|machine| format!("{}-{machine}", self.name)).chain([self.name.clone()]) {
            let _it_may_not_have_been_made = shell(&format!("ip netns delete {name}"));
        }
    }
}
