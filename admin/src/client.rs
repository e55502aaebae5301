//! The commands' end of the control socket.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use zeroize::Zeroizing;

use crate::protocol::{Failure, Reply, Request};

pub struct Control(BufReader<UnixStream>);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(Failure),
    #[error("lost the connection to the daemon")]
    Lost,
    /// From the function that takes the rows.
    #[error(transparent)]
    Output(io::Error),
}

impl Control {
    /// `None` where no daemon is listening.
    pub fn connect(socket: &Path) -> io::Result<Option<Self>> {
        match UnixStream::connect(socket) {
            Ok(stream) => Ok(Some(Self(BufReader::with_capacity(64 << 10, stream)))),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Error> {
        self.exchange(request, &[], |_| Ok(()))
    }

    /// Passes descriptors when the daemon is ready for them, and hands each row to `on_row`.
    pub fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        descriptors: &[BorrowedFd],
        mut on_row: impl FnMut(&RawValue) -> io::Result<()>,
    ) -> Result<T, Error> {
        let mut line = Zeroizing::new(serde_json::to_vec(request).expect("a request is plain data"));
        line.push(b'\n');
        self.0.get_mut().write_all(&line).or(Err(Error::Lost))?;
        loop {
            line.clear();
            self.0.read_until(b'\n', &mut line).or(Err(Error::Lost))?;
            match serde_json::from_slice(&line).or(Err(Error::Lost))? {
                Reply::Row(row) => on_row(&row).map_err(Error::Output)?,
                Reply::Ready => garita_fdpass::send(self.0.get_ref(), b"\n", descriptors).or(Err(Error::Lost))?,
                Reply::Done(value) => return serde_json::from_str(value.get()).or(Err(Error::Lost)),
                Reply::Failed(failure) => return Err(Error::Refused(failure)),
            }
        }
    }
}
