//! Passes open descriptors over a Unix socket, attached to a few bytes of data.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

const MAX_DESCRIPTORS: usize = 8;
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));

/// Sends all of `bytes`, which must not be empty, with the descriptors attached.
pub fn send(mut socket: &UnixStream, bytes: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
    let sent = send_some(socket.as_fd(), bytes, descriptors)?;
    socket.write_all(&bytes[sent..])
}

/// Fills `buffer`, and returns the descriptors that came with it. They are closed on exec.
pub fn receive(mut socket: &UnixStream, buffer: &mut [u8]) -> io::Result<Vec<OwnedFd>> {
    let (length, descriptors) = receive_some(socket.as_fd(), buffer)?;
    socket.read_exact(&mut buffer[length..])?;
    Ok(descriptors)
}

pub fn send_datagram(socket: &UnixDatagram, bytes: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
    send_some(socket.as_fd(), bytes, descriptors)?;
    Ok(())
}

/// Gives the datagram's length, and the descriptors that came with it.
pub fn receive_datagram(socket: &UnixDatagram, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    receive_some(socket.as_fd(), buffer)
}

fn send_some(socket: BorrowedFd, bytes: &[u8], descriptors: &[BorrowedFd]) -> io::Result<usize> {
    if descriptors.len() > MAX_DESCRIPTORS {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    Ok(retry_on_intr(|| sendmsg(socket, &[IoSlice::new(bytes)], &mut ancillary, SendFlags::empty()))?)
}

fn receive_some(socket: BorrowedFd, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let received =
        retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut ancillary, RecvFlags::empty()))?;

    let mut descriptors = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    if received.flags.contains(ReturnFlags::CTRUNC) {
        return Err(io::Error::other("some descriptors were lost on the way; too many files may be open"));
    }
    // macOS has no MSG_CMSG_CLOEXEC.
    for descriptor in &descriptors {
        fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
    }
    Ok((received.bytes, descriptors))
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_descriptor_arrives_with_its_bytes_and_closes_on_exec() {
        let (sender, receiver) = UnixStream::pair().unwrap();
        let (mut pipe_reader, pipe_writer) = io::pipe().unwrap();
        send(&sender, b"head", &[pipe_writer.as_fd()]).unwrap();

        let mut buffer = [0; 4];
        let descriptor = receive(&receiver, &mut buffer).unwrap().remove(0);
        assert_eq!(&buffer, b"head");
        assert_eq!(rustix::io::fcntl_getfd(&descriptor).unwrap(), FdFlags::CLOEXEC);
        File::from(descriptor).write_all(b"pipe").unwrap();
        pipe_reader.read_exact(&mut buffer).unwrap();
        assert_eq!(&buffer, b"pipe");
    }

    #[test]
    fn a_closed_socket_is_an_error() {
        let (sender, receiver) = UnixStream::pair().unwrap();
        send(&sender, b"he", &[]).unwrap();
        drop(sender);
        assert_eq!(receive(&receiver, &mut [0; 4]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
