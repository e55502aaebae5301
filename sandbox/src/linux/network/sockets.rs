//! The system calls that several parts of the network need.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::thread;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// Moves this one thread into the session's network. The threads that it starts later begin there too.
pub(super) fn enter(namespace: &OwnedFd) -> io::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
}

/// Makes sockets in the session's network. A thread that has entered it cannot come back, so another one does the work.
pub(super) fn inside<T: Send>(namespace: &OwnedFd, make: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let work = || enter(namespace).and_then(|()| make());
    thread::scope(|scope| scope.spawn(work).join()).or(Err(io::ErrorKind::Other))?
}

/// For the options that rustix lacks.
///
/// # Safety
///
/// `value` must have the type that the option takes, and any pointer in it must be valid.
pub(super) unsafe fn set_option<T>(socket: impl AsFd, level: i32, name: i32, value: &T) -> io::Result<()> {
    let pointer = std::ptr::from_ref(value).cast();
    // SAFETY: the pointer and the size are those of `value`, for whose content the caller answers.
    let result = unsafe { libc::setsockopt(socket.as_fd().as_raw_fd(), level, name, pointer, size_of::<T>() as _) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
