//! Makes up an sshd log and a file of readings, the same ones each time.

use std::collections::BTreeSet;

const ADDRESSES: u64 = 1000;
/// The first addresses belong to people, who mistype a few times at most. The others guess.
const PEOPLE: u64 = 300;
const THRESHOLD: u64 = 5;
const ACCOUNTS: [&str; 6] = ["root", "root", "backup", "deploy", "maria", "www-data"];
const GUESSES: [&str; 6] = ["admin", "test", "oracle", "ubuntu", "pi", "ftpuser"];

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % bound
    }

    fn pick<'a>(&mut self, words: &[&'a str]) -> &'a str {
        words[self.below(words.len() as u64) as usize]
    }
}

pub struct SshLog {
    pub text: String,
    /// The addresses with five failures or more.
    pub guilty: BTreeSet<String>,
}

fn address(n: u64) -> String {
    format!("198.{}.{}.{}", 18 + n % 2, n * 37 % 251, 1 + n / 4)
}

fn clock(seconds: u64) -> String {
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Twenty hours, in which about `failed_percent` of the lines are failed passwords.
pub fn sshd(lines: u64, failed_percent: u64) -> SshLog {
    let (mut random, mut text, mut failures) = (Random(1), String::new(), [0; ADDRESSES as usize]);
    for line in 0..lines {
        let (mut n, port) = (random.below(ADDRESSES), 1024 + random.below(64_000));
        let message = if random.below(100) < failed_percent {
            // People stop at none to five failures, so a threshold that is off by one shows.
            if n < PEOPLE && failures[n as usize] == n % (THRESHOLD + 1) {
                n = PEOPLE + random.below(ADDRESSES - PEOPLE);
            }
            failures[n as usize] += 1;
            let (invalid, names) = if random.below(3) == 0 { ("invalid user ", GUESSES) } else { ("", ACCOUNTS) };
            format!("Failed password for {invalid}{} from {} port {port} ssh2", random.pick(&names), address(n))
        } else {
            other_message(&mut random, &address(n), port)
        };
        text += &format!("Mar 14 {} gate-2 sshd[{}]: {message}\n", clock(line * 72_000 / lines), 2000 + line / 3);
    }
    SshLog { text, guilty: (0..ADDRESSES).filter(|&n| failures[n as usize] >= THRESHOLD).map(address).collect() }
}

fn other_message(random: &mut Random, ip: &str, port: u64) -> String {
    let (user, guess) = (random.pick(&ACCOUNTS), random.pick(&GUESSES));
    match random.below(10) {
        0..3 => format!(
            "pam_unix(sshd:auth): authentication failure; logname= uid=0 euid=0 tty=ssh ruser= rhost={ip}  user={user}"
        ),
        3..5 => format!("Received disconnect from {ip} port {port}:11: Bye Bye [preauth]"),
        5..7 => format!("Invalid user {guess} from {ip} port {port}"),
        7 => format!("Connection closed by authenticating user {user} {ip} port {port} [preauth]"),
        8 => format!("Accepted password for {user} from {ip} port {port} ssh2"),
        _ => format!("pam_unix(sshd:session): session closed for user {user}"),
    }
}

/// JSON lines over twenty hours, spelled as `jq -c` would. About one in ten is a temperature above 70.
pub fn readings(lines: u64) -> String {
    let mut random = Random(2);
    let reading = |line| {
        let millis = line * 72_000_000 / lines;
        let (kind, unit) = [("temp", "C"), ("pressure", "kPa"), ("flow", "l/s")][random.below(3) as usize];
        format!(
            "{{\"type\":\"sensor.{kind}\",\"source\":\"plant/{}/line/{}\",\"time\":\"2026-03-14T{}.{:03}Z\",\
             \"host\":\"node-{:03}\",\"value\":{},\"unit\":\"{unit}\",\"ok\":{}}}\n",
            random.below(9),
            random.below(20),
            clock(millis / 1000),
            millis % 1000,
            random.below(1000),
            random.below(1000) as f64 / 10.0,
            random.below(50) > 0,
        )
    };
    (0..lines).map(reading).collect()
}
