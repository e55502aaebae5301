//! Carries the connections to one loopback port across the network's wall.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use super::listeners::LOOPBACKS;
use super::sockets::enter;

const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Dropping it frees the port. The connections that it has accepted go on.
pub(super) struct Relay {
    listeners: Vec<Arc<TcpListener>>,
    far_side: Arc<FarSide>,
}

struct FarSide {
    /// The first that answers is used.
    addresses: Vec<SocketAddr>,
    /// The session's network, or else the host's.
    namespace: Option<Arc<OwnedFd>>,
    /// Both ends of each connection. It is `None` once they have been cut.
    streams: Mutex<Option<Vec<Weak<TcpStream>>>>,
}

/// Both loopback addresses or neither, so that a session cannot take half of another program's `localhost`.
pub(super) fn listen(port: u16) -> io::Result<Vec<TcpListener>> {
    let [v4, v6] = LOOPBACKS.map(|ip| TcpListener::bind((ip, port)));
    match v6 {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        v6 => Ok([v4?].into_iter().chain(v6).collect()),
    }
}

impl Relay {
    /// Joins each connection to the first of `addresses` that answers, in `namespace` or else on the host.
    pub fn start(listeners: Vec<TcpListener>, addresses: Vec<SocketAddr>, namespace: Option<Arc<OwnedFd>>) -> Self {
        let far_side = Arc::new(FarSide { addresses, namespace, streams: Mutex::new(Some(Vec::new())) });
        let listeners: Vec<Arc<TcpListener>> = listeners.into_iter().map(Arc::new).collect();
        for listener in &listeners {
            let listener = listener.clone();
            let far_side = far_side.clone();
            thread::spawn(move || accept_all(&listener, &far_side));
        }
        Self { listeners, far_side }
    }

    pub fn cut_connections(&self) {
        let streams = self.far_side.streams.lock().unwrap_or_else(PoisonError::into_inner).take();
        for stream in streams.iter().flatten().filter_map(Weak::upgrade) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Relay {
    /// Shutting a listener down wakes its thread.
    fn drop(&mut self) {
        for listener in &self.listeners {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Read);
        }
    }
}

fn accept_all(listener: &TcpListener, far_side: &Arc<FarSide>) {
    for near in listener.incoming() {
        match near {
            Ok(near) => {
                let far_side = far_side.clone();
                // If no thread can be started, the connection is closed.
                let _ = thread::Builder::new().spawn(move || far_side.carry(near));
            }
            // The listener has been shut down.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
            Err(_) => thread::sleep(PAUSE_AFTER_FAILED_ACCEPT),
        }
    }
}

impl FarSide {
    fn carry(&self, near: TcpStream) -> io::Result<()> {
        if let Some(namespace) = &self.namespace {
            enter(namespace)?;
        }
        let near = self.remember(near)?;
        let far = self.remember(TcpStream::connect(&self.addresses[..])?)?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || copy(&near, &far))?;
            copy(&far, &near);
            Ok(())
        })
    }

    fn remember(&self, stream: TcpStream) -> io::Result<Arc<TcpStream>> {
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        let streams = streams.as_mut().ok_or(io::ErrorKind::ConnectionAborted)?;
        streams.retain(|other| other.strong_count() > 0);
        let stream = Arc::new(stream);
        streams.push(Arc::downgrade(&stream));
        Ok(stream)
    }
}

fn copy(mut from: &TcpStream, mut to: &TcpStream) {
    let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    let _ = to.shutdown(how);
}
