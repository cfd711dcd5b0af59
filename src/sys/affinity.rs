//! Keeps the calling thread on some of the machine's processors.

use std::io;

use super::check;

/// Processors have numbers below this.
pub(crate) const MAX_CPUS: usize = libc::CPU_SETSIZE as usize;

/// Returns the processors that the thread is now confined to, if any, and what was refused.
pub(super) fn confine(wanted: &[usize]) -> (Vec<usize>, Option<String>) {
    if wanted.is_empty() {
        return (Vec::new(), None);
    }
    let inherited = allowed();
    // The kernel leaves out, without a word, those that the process may not have.
    let granted = set_allowed(wanted).map_or(Vec::new(), |()| allowed());
    let refused: Vec<usize> = wanted.iter().copied().filter(|cpu| !granted.contains(cpu)).collect();
    let refusal = (!refused.is_empty()).then(|| {
        format!(
            "cpus {refused:?} were refused: they do not exist, or the process's cpuset lacks them (AllowedCPUs=); \
             the lane runs on {:?}",
            if granted.is_empty() { &inherited } else { &granted }
        )
    });
    (granted, refusal)
}

fn empty_set() -> libc::cpu_set_t {
    // SAFETY: the set is an array of integers.
    unsafe { std::mem::zeroed() }
}

fn allowed() -> Vec<usize> {
    let mut set = empty_set();
    // SAFETY: the set outlives the call, which is told its size. On a failure it stays empty.
    unsafe { libc::sched_getaffinity(0, size_of_val(&set), &raw mut set) };
    // SAFETY: each number is within the set.
    (0..MAX_CPUS).filter(|&cpu| unsafe { libc::CPU_ISSET(cpu, &set) }).collect()
}

fn set_allowed(cpus: &[usize]) -> io::Result<()> {
    let mut set = empty_set();
    // SAFETY: each number is within the set.
    cpus.iter().filter(|&&cpu| cpu < MAX_CPUS).for_each(|&cpu| unsafe { libc::CPU_SET(cpu, &mut set) });
    // SAFETY: the set outlives the call, which is told its size.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(&set), &raw const set) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_processor_that_is_not_there_is_named_and_the_others_are_used() {
        let (first, absent) = (allowed()[0], MAX_CPUS - 1);
        let (granted, refusal) = std::thread::spawn(move || confine(&[first, absent])).join().unwrap();
        assert_eq!(granted, [first]);
        assert!(refusal.unwrap().starts_with("cpus [1023] were refused"));
    }
}
