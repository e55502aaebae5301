//! Finds the process that holds a socket, looking in the likeliest places first.

use std::fs;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use super::process::status;
use super::sock_diag;
use crate::types::{Process, Unidentified};

/// A process's next socket usually has a number near its last. This many are tried each way before all are listed.
const NEARBY_DESCRIPTORS: u32 = 12;

/// Finds the owners of the TCP connections of one network.
pub struct Owners {
    netlink: Mutex<OwnedFd>,
    last: Mutex<Option<Holder>>,
}

struct Holder {
    process: Process,
    /// `/proc/PID/fd`, which stays with this process even if its PID is reused.
    descriptors: OwnedFd,
    descriptor: u32,
}

impl Owners {
    /// For the daemon's own network.
    pub fn here() -> io::Result<Self> {
        sock_diag::open().map(Self::through)
    }

    /// For a confined session's network, through a netlink socket that was opened inside it.
    pub fn through(netlink: OwnedFd) -> Self {
        Self { netlink: netlink.into(), last: None.into() }
    }

    /// The owner, if it is the one that was found last. This takes microseconds, so it need not leave the runtime.
    pub fn same_as_last(&self, client: SocketAddr, server: SocketAddr) -> Option<Process> {
        let link = self.link_target(client, server).ok()?;
        let mut last = self.last.lock();
        let Holder { process, descriptors, descriptor } = last.as_mut()?;
        let nearby =
            (0..=NEARBY_DESCRIPTORS).flat_map(|step| [descriptor.checked_add(step + 1), descriptor.checked_sub(step)]);
        *descriptor = nearby.flatten().find(|descriptor| links_to(descriptors, *descriptor, &link))?;
        Some(*process)
    }

    /// The process of this user that holds the `client` end. The tree under `likely` is searched first.
    pub fn search(&self, client: SocketAddr, server: SocketAddr, likely: Option<u32>) -> Result<Process, Unidentified> {
        let link = self.link_target(client, server)?;
        let search_in = |pids: Vec<u32>| pids.into_iter().find_map(|pid| as_holder(pid, &link));
        let found = likely.and_then(|root| search_in(descendants(root))).or_else(|| search_in(newest_first()));
        let holder = found.ok_or(Unidentified::NoOwner)?;
        let process = holder.process;
        *self.last.lock() = Some(holder);
        Ok(process)
    }

    /// What a descriptor of the socket links to under `/proc`.
    fn link_target(&self, client: SocketAddr, server: SocketAddr) -> Result<String, Unidentified> {
        // A closed socket reports user 0, so the inode is checked first.
        match sock_diag::look_up(&self.netlink.lock(), client, server)?.filter(|socket| socket.inode != 0) {
            None => Err(Unidentified::Closed),
            Some(socket) if socket.uid != rustix::process::geteuid().as_raw() => Err(Unidentified::OtherUser),
            Some(socket) => Ok(format!("socket:[{}]", socket.inode)),
        }
    }
}

fn as_holder(pid: u32, link: &str) -> Option<Holder> {
    let path = format!("/proc/{pid}/fd");
    let descriptors =
        rustix::fs::open(&path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let descriptor =
        numbered_entries(&path).into_iter().rev().find(|descriptor| links_to(&descriptors, *descriptor, link))?;
    let process = status(pid)?.process;
    // Had the PID been reused in between, the folder that is open would be empty by now.
    links_to(&descriptors, descriptor, link).then_some(Holder { process, descriptors, descriptor })
}

fn links_to(descriptors: &OwnedFd, descriptor: u32, link: &str) -> bool {
    let mut target = [0; 32];
    let length = rustix::fs::readlinkat_raw(descriptors, descriptor.to_string(), &mut target);
    length.is_ok_and(|length| &target[..length] == link.as_bytes())
}

/// A process tree, deepest first. The kernel's lists can miss a child, so this is only a shortcut.
fn descendants(root: u32) -> Vec<u32> {
    let mut tree = vec![root];
    let mut visited = 0;
    while let Some(&pid) = tree.get(visited) {
        for thread in numbered_entries(&format!("/proc/{pid}/task")) {
            let children = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).unwrap_or_default();
            tree.extend(children.split_ascii_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
        visited += 1;
    }
    tree.reverse();
    tree
}

/// Every process, from the last PID that was handed out backwards: most callers have only just started.
fn newest_first() -> Vec<u32> {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let newest = load.split_ascii_whitespace().last().and_then(|pid| pid.parse().ok()).unwrap_or(u32::MAX);
    let mut pids = numbered_entries("/proc");
    pids.sort_by_key(|pid| newest.wrapping_sub(*pid));
    pids
}

fn numbered_entries(dir: &str) -> Vec<u32> {
    let Ok(entries) = fs::read_dir(dir) else { return Vec::new() };
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}
