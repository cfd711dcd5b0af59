//! Asks the processor for memory that will be needed soon, without waiting for it.

const LINE_BYTES: usize = 64;
/// Past this much of one value, the processor's own read-ahead does as well.
const MOST_BYTES: usize = 1024;

/// Begins to bring `value` into the cache. It changes nothing that a program can see.
#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    let (start, bytes) = (std::ptr::from_ref(value).cast::<u8>(), size_of_val(value).min(MOST_BYTES));
    let mut offset = 0;
    while offset < bytes {
        prefetch_line(start.wrapping_add(offset));
        offset += LINE_BYTES;
    }
    // A value that is not aligned to a line ends in one more.
    if bytes > align_of_val(value) {
        prefetch_line(start.wrapping_add(bytes - 1));
    }
}

/// The same for so many `bytes` at any address, as of a vector's spare room.
#[inline(always)]
pub(crate) fn prefetch_room<T>(start: *const T, bytes: usize) {
    let (first, bytes) = (start.cast::<u8>(), bytes.min(MOST_BYTES));
    let lead = first.addr() % LINE_BYTES;
    (0..lead + bytes)
        .step_by(LINE_BYTES)
        .for_each(|offset| prefetch_line(first.wrapping_sub(lead).wrapping_add(offset)));
}

#[inline(always)]
fn prefetch_line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch neither reads for the program nor faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither reads for the program nor faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    let _elsewhere_nothing_is_done = address;
}
