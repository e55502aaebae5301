//! Checks a claim of confinement against `/proc` and the sockets that came with it.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::fs::MetadataExt;

use super::process::open_as_seen_by;
use crate::confinement::{ConfinementClaim, NotConfined};

/// Each namespace's name under `/proc/PID/ns`, and in words.
const NAMESPACES: [(&str, &str); 5] =
    [("user", "user"), ("mnt", "mount"), ("pid", "PID"), ("net", "network"), ("ipc", "IPC")];
/// From `linux/sockios.h`. It opens the network namespace that a socket was made in.
const SIOCGSKNS: u32 = 0x894c;

impl ConfinementClaim<'_> {
    pub fn check(&self) -> Result<(), NotConfined> {
        self.check_namespaces()?;
        self.check_sockets()?;
        self.check_interfaces()?;
        self.check_restrictions()?;
        self.check_control_socket()
    }

    fn check_namespaces(&self) -> Result<(), NotConfined> {
        for (file, name) in NAMESPACES {
            if is_same_file(&self.namespace(file)?, &fs::metadata(format!("/proc/self/ns/{file}"))?) {
                return Err(NotConfined::SharedNamespace(name));
            }
        }
        Ok(())
    }

    /// The gate takes every connection to the listener for the session's, so nobody else may be able to make one.
    fn check_sockets(&self) -> Result<(), NotConfined> {
        let network = self.namespace("net")?;
        for (socket, name) in [(Some(self.listener), "listener"), (self.netlink, "netlink socket")] {
            // The kernel answers only for a network that this user made, so a failure means another network too.
            let own_network = socket.and_then(|socket| network_of(socket).ok());
            if !own_network.is_some_and(|own| is_same_file(&own, &network)) {
                return Err(NotConfined::ForeignSocket(name));
            }
        }
        Ok(())
    }

    /// Only loopback may be up. Where their modules are loaded, every network also has tunnel devices, which are down.
    fn check_interfaces(&self) -> Result<(), NotConfined> {
        let table = fs::read(format!("/proc/{}/net/dev", self.pid))?;
        // Two lines of headings come first. A name cannot hold a colon or a space.
        for line in table.trim_ascii_end().split(|byte| *byte == b'\n').skip(2) {
            let name = line.split(|byte| *byte == b':').next().unwrap_or_default().trim_ascii();
            let flags = interface_flags(self.listener, name)?;
            if flags & libc::IFF_UP != 0 && flags & libc::IFF_LOOPBACK == 0 {
                return Err(NotConfined::WayOut(String::from_utf8_lossy(name).into()));
            }
        }
        Ok(())
    }

    fn check_restrictions(&self) -> Result<(), NotConfined> {
        let status = fs::read(format!("/proc/{}/status", self.pid))?;
        let has_line = |wanted: &[u8]| status.split(|byte| *byte == b'\n').any(|line| line == wanted);
        if !has_line(b"NoNewPrivs:\t1") {
            return Err(NotConfined::CanGainPrivileges);
        }
        if !has_line(b"Seccomp:\t2") {
            return Err(NotConfined::NoSeccompFilter);
        }
        Ok(())
    }

    fn check_control_socket(&self) -> Result<(), NotConfined> {
        let path = fs::canonicalize(self.control_socket)?;
        if let Ok(seen) = open_as_seen_by(self.pid, &path)
            && is_same_file(&seen.metadata()?, &fs::metadata(&path)?)
        {
            return Err(NotConfined::ReachesControlSocket);
        }
        Ok(())
    }

    fn namespace(&self, file: &str) -> io::Result<Metadata> {
        fs::metadata(format!("/proc/{}/ns/{file}", self.pid))
    }
}

fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    one.dev() == other.dev() && one.ino() == other.ino()
}

fn network_of(socket: BorrowedFd) -> io::Result<Metadata> {
    // For any other kind of file, this request's number could mean something else.
    rustix::net::sockopt::socket_type(socket)?;
    // SAFETY: on a socket, this request takes no argument.
    let descriptor = unsafe { libc::ioctl(socket.as_raw_fd(), SIOCGSKNS as _) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    unsafe { File::from_raw_fd(descriptor) }.metadata()
}

/// The flags of an interface in the socket's own network.
fn interface_flags(socket: BorrowedFd, name: &[u8]) -> io::Result<libc::c_int> {
    // SAFETY: an `ifreq` is plain numbers, for which all zeros is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name) {
        *slot = *byte as libc::c_char;
    }
    // SAFETY: this request reads and writes one `ifreq`, whose name ends in a zero.
    if unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFFLAGS as _, &mut request) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: this is the member that the request fills.
    Ok(unsafe { request.ifr_ifru.ifru_flags }.into())
}
