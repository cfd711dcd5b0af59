//! Unix users.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::check;

/// The id of the user with this name, if there is one.
pub(crate) fn user_id(name: &str) -> io::Result<Option<u32>> {
    let (name, mut strings) = (CString::new(name)?, vec![0; 64 << 10]);
    let (mut entry, mut found) = (std::mem::MaybeUninit::<libc::passwd>::uninit(), std::ptr::null_mut());
    // SAFETY: all that the pointers name outlives the call, and `strings` has the length that is given.
    match unsafe {
        libc::getpwnam_r(name.as_ptr(), entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &raw mut found)
    } {
        // SAFETY: it is null, or points to `entry`, which has been filled in.
        0 | libc::ENOENT => Ok(unsafe { found.as_ref() }.map(|entry| entry.pw_uid)),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// The user who made the other end of a Unix socket.
pub(crate) fn peer_user(socket: BorrowedFd<'_>) -> io::Result<u32> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes into `peer`.
    check(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &raw mut length,
        )
    })?;
    Ok(peer.uid)
}
