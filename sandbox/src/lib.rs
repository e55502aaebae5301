//! Starts a process confined. It is synchronous, and does not know what a credential is: a [`Plan`] says what to do.
//!
//! `garita run` starts a *warden*, which stays outside, outlives it, and guards the project and the ports.
//! On Linux the warden starts an *init* in new namespaces, and the init starts the command.

mod channel;
mod link;
mod mount_table;
mod no_links;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod os;
mod plan;
#[cfg(any(test, target_os = "macos"))]
mod seatbelt;
mod stalled;
#[cfg_attr(target_os = "macos", allow(dead_code, reason = "macOS has no writable layers"))]
mod state;
mod step;
mod terminal;

use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rustix::io::FdFlags;
use serde::{Deserialize, Serialize};

use channel::Channel;
pub use link::{NetworkEvent, NetworkLink, NetworkOrder};
pub use mount_table::MountTable;
pub use os::{close_inherited_descriptors, forbid_inspection};
pub use plan::{BackgroundService, GuardPlan, HomePlan, PRIVATE_FOLDERS, Plan, Settings, Substitute};
pub use stalled::stalled_mounts;
pub use state::{Cleaned, SessionFolder, State};
use step::Context;
pub use terminal::reclaim_terminal;

/// A confined process that is waiting to start, or running.
pub struct Confined {
    /// As the host numbers it.
    pub pid: u32,
    /// The session's proxy port.
    pub listener: TcpListener,
    /// Looks up sockets inside the session's network, where it has its own.
    pub netlink: Option<OwnedFd>,
    /// Brings the connections that do not come to the listener, where the session has its own network.
    pub link: Option<NetworkLink>,
    /// What to tell the person before it starts.
    pub notices: Vec<String>,
    channel: Arc<Channel>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// Something to tell the person, once the process has ended. It may hold names that the agent chose.
    Notice(String),
    /// The guard has filed, changed or withdrawn a review.
    Reviews,
    /// The process was suspended, and with it all that it started.
    Stopped,
    /// The process has exited, and work that it left in the background keeps the session open.
    InBackground,
    /// Its raw wait status. Nothing of the session is left running.
    Exited(i32),
}

/// From the warden.
#[derive(Serialize, Deserialize)]
enum Report {
    Ready { pid: u32, notices: Vec<String> },
    Failed(String),
    Event(Event),
}

/// To the warden, after the plan.
#[derive(Serialize, Deserialize)]
enum Order {
    Start,
    Resume,
    End,
}

impl Confined {
    /// `warden` is a command that leads to [`warden_main`], with the session's environment. It gets one more argument.
    pub fn prepare(mut warden: Command, plan: &Plan) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        warden.arg(theirs.as_raw_fd().to_string());
        // SAFETY: the closure makes one system call, on a descriptor that it owns.
        unsafe { warden.pre_exec(move || Ok(rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?)) };
        let mut child = warden.spawn()?;
        let channel = Channel::new(ours);
        drop(warden);
        match channel.send(plan).and_then(|()| channel.receive_with_descriptors()) {
            Ok((Report::Ready { pid, notices }, descriptors)) => {
                let mut descriptors = descriptors.into_iter();
                let listener = descriptors.next().ok_or_else(|| io::Error::other("no listener came"))?.into();
                let netlink = descriptors.next();
                let link = descriptors.next().map(NetworkLink::new).transpose()?;
                Ok(Self { pid, listener, netlink, link, notices, channel: channel.into() })
            }
            other => {
                drop(channel);
                let status = child.wait()?;
                match other {
                    Ok((Report::Failed(why), _)) => Err(io::Error::other(why)),
                    _ => Err(io::Error::other(format!("its warden ended ({status})"))),
                }
            }
        }
    }

    pub fn start(&self) -> io::Result<()> {
        self.channel.send(&Order::Start)
    }

    /// Lets a session go on after [`Event::Stopped`].
    pub fn resume(&self) -> io::Result<()> {
        self.channel.send(&Order::Resume)
    }

    /// Gives a function that stops the work after [`Event::InBackground`].
    pub fn stopper(&self) -> impl Fn() + Send + Sync + use<> {
        let channel = self.channel.clone();
        move || {
            let _ = channel.send(&Order::End);
        }
    }

    pub fn next_event(&mut self) -> io::Result<Event> {
        match self.channel.receive() {
            // After its last report the warden only clears up, and its exit takes the kernel 15 ms. Nothing waits for it.
            Ok(Report::Event(event)) => Ok(event),
            Ok(Report::Failed(why)) => Err(io::Error::other(why)),
            Ok(Report::Ready { .. }) | Err(_) => {
                Err(io::Error::other("the session's warden was killed, and the session with it"))
            }
        }
    }
}

/// The warden's whole life. Call it first thing, with the argument that [`Confined::prepare`] added.
pub fn warden_main(descriptor: RawFd) -> io::Result<()> {
    close_inherited_descriptors(Some(descriptor));
    // SAFETY: `prepare` left this descriptor open for us alone, and nothing else here knows its number.
    let stream = unsafe { UnixStream::from_raw_fd(descriptor) };
    rustix::io::fcntl_setfd(&stream, FdFlags::CLOEXEC)?;
    let channel = Arc::new(Channel::new(stream));
    let plan: Plan = channel.receive()?;
    match os::run_session(&plan, &channel) {
        Ok(status) => {
            channel.send(&Report::Event(Event::Exited(status)))?;
            state::session::remove_when_done(&plan.session)
        }
        Err(error) => channel.send(&Report::Failed(error.to_string())),
    }
}

/// The home folder that the user database gives, which ssh uses whatever `$HOME` says.
pub fn passwd_home() -> Option<PathBuf> {
    let mut entry = MaybeUninit::uninit();
    let mut text = vec![0; 16 << 10];
    let mut found = std::ptr::null_mut();
    // SAFETY: each pointer is to a live value of the right type, and the length is that of `text`.
    unsafe { libc::getpwuid_r(libc::geteuid(), entry.as_mut_ptr(), text.as_mut_ptr(), text.len(), &mut found) };
    // SAFETY: `found` is null or points to `entry`, whose strings end in NUL and lie in `text`.
    let folder = unsafe { CStr::from_ptr(found.as_ref()?.pw_dir) };
    Some(OsStr::from_bytes(folder.to_bytes()).into())
}

/// Makes glibc look users and hosts up only in the ways that it has built in. A static binary must call this first, or
/// it would load the modules that `nsswitch.conf` names, and crash in those of another version of glibc.
pub fn use_built_in_lookups() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        for (database, services) in [(c"passwd", c"files"), (c"group", c"files"), (c"hosts", c"files dns")] {
            // SAFETY: both strings end in NUL, and last for ever.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

/// Hands freed memory back to the system. glibc otherwise keeps all that lies below something in use.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks the heaps itself.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Lets go of the standard descriptors, so that a pipe closes when the command closes it.
fn drop_stdio() -> io::Result<()> {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}
