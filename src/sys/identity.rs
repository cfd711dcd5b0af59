//! What tells this machine, and this run, from others.

use std::ffi::CStr;
use std::io;
use std::net::Ipv4Addr;

use ring::rand::SystemRandom;

use super::check;

/// Fit for a key.
pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&SystemRandom::new(), &mut bytes).expect("the kernel has random numbers");
    bytes
}

pub(crate) fn random() -> u64 {
    u64::from_ne_bytes(random_bytes())
}

pub(crate) fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: it writes at most so many bytes, and leaves the last as the end of the text.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Each network interface's name, once for each IPv4 address that it has.
pub(crate) fn interfaces() -> io::Result<Vec<(String, Ipv4Addr)>> {
    // `getifaddrs` would need a netlink socket, which the service's sandbox forbids.
    const MOST: usize = 1024;
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None)?;
    // SAFETY: all zeros are a valid request.
    let mut requests = vec![unsafe { std::mem::zeroed::<libc::ifreq>() }; MOST];
    let ifc_ifcu = libc::__c_anonymous_ifc_ifcu { ifcu_req: requests.as_mut_ptr() };
    let mut list = libc::ifconf { ifc_len: size_of_val(&*requests) as libc::c_int, ifc_ifcu };
    // SAFETY: the kernel writes at most `ifc_len` bytes into `requests`.
    check(unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(&socket), libc::SIOCGIFCONF as _, &raw mut list) })?;
    let read = |request: &libc::ifreq| {
        let name = request.ifr_name.iter().take_while(|&&byte| byte != 0).map(|byte| char::from(byte.to_ne_bytes()[0]));
        // SAFETY: this request fills in the address.
        let [_, _, address @ .., _, _, _, _, _, _, _, _] = unsafe { request.ifr_ifru.ifru_addr.sa_data };
        (name.collect(), Ipv4Addr::from(address.map(|byte| byte.to_ne_bytes()[0])))
    };
    Ok(requests[..list.ifc_len as usize / size_of::<libc::ifreq>()].iter().map(read).collect())
}
