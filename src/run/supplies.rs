//! What Garita puts within a confined session's reach: its own binary, the public files, and a port.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use crate::exports;
use crate::{public, ssh_config};

/// Holds the proxy's address, for an MCP server whose agent has emptied its environment.
pub const PROXY_FILE: &str = "/run/garita/proxy";

pub struct Supplies {
    pub public_outside: PathBuf,
    /// Where the session finds the public folder and Garita's binary, and what goes first on its `PATH`.
    pub public: PathBuf,
    pub garita: PathBuf,
    pub bin: PathBuf,
    /// Each file or folder outside, and its place inside.
    pub tools: Vec<(PathBuf, PathBuf)>,
    pub proxy_port: u16,
    pub has_short_bundle: bool,
}

impl Supplies {
    pub fn new(public: &Path, daemons_port: u16, has_short_bundle: bool) -> io::Result<Self> {
        let public = fs::canonicalize(public)?;
        let garita = fs::canonicalize(std::env::current_exe()?)?;
        if cfg!(target_os = "linux") {
            Self::mounted(public, garita, daemons_port, has_short_bundle)
        } else {
            Self::in_place(public, garita)
        }
    }

    /// In a network of its own the session uses the daemon's port number, which none of its servers could take on the host.
    fn mounted(outside: PathBuf, garita: PathBuf, proxy_port: u16, has_short_bundle: bool) -> io::Result<Self> {
        let public = PathBuf::from("/run/garita/public");
        let bin = PathBuf::from("/run/garita/bin");
        let address = outside.join(format!("proxy-{proxy_port}"));
        public::put(&address, format!("127.0.0.1:{proxy_port}").as_bytes(), 0o644)?;
        let mut tools =
            vec![(garita, bin.join("garita")), (outside.clone(), public.clone()), (address, PROXY_FILE.into())];
        let own_bundle = outside.join(if has_short_bundle { public::SHORT_BUNDLE } else { exports::BUNDLE });
        if has_short_bundle {
            tools.push((own_bundle.clone(), public.join(exports::BUNDLE)));
        }
        // For the clients that read no variable, such as wget.
        let bundle = garita_certs::system_bundle().and_then(|path| fs::canonicalize(path).ok());
        tools.extend(bundle.map(|path| (own_bundle, path)));
        // The home folder that ssh looks in is hidden, so it reads only the system's file.
        if let Ok(system) = fs::canonicalize("/etc/ssh/ssh_config") {
            tools.push((ssh_config::for_session(&outside, &public, &bin.join("garita"))?, system));
        }
        Ok(Self {
            public_outside: outside,
            public,
            garita: bin.join("garita"),
            bin,
            tools,
            proxy_port,
            has_short_bundle,
        })
    }

    /// With no mounts everything stays where it is, and the session needs a free port of the host's.
    fn in_place(public: PathBuf, garita: PathBuf) -> io::Result<Self> {
        let proxy_port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        Ok(Self {
            bin: ssh_config::wrappers(&public)?,
            tools: [garita.clone(), public.clone()].map(|path| (path.clone(), path)).into(),
            public_outside: public.clone(),
            public,
            garita,
            proxy_port,
            has_short_bundle: false,
        })
    }
}
