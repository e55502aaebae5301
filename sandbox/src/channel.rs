//! Messages between `run`, the warden and the init: a length, JSON, and any descriptors.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) struct Channel {
    stream: UnixStream,
    sending: Mutex<()>,
}

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, sending: Mutex::new(()) }
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with_descriptors(message, &[])
    }

    pub fn send_with_descriptors(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let body = serde_json::to_vec(message)?;
        let _one_at_a_time = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        let length = (body.len() as u32).to_ne_bytes();
        garita_fdpass::send(&self.stream, &length, descriptors)?;
        (&self.stream).write_all(&body)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        self.receive_with_descriptors().map(|(message, _)| message)
    }

    pub fn receive_with_descriptors<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut length = [0; 4];
        let descriptors = garita_fdpass::receive(&self.stream, &mut length)?;
        let mut body = vec![0; u32::from_ne_bytes(length) as usize];
        (&self.stream).read_exact(&mut body)?;
        Ok((serde_json::from_slice(&body)?, descriptors))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
