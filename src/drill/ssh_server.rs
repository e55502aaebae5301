//! The drill's SSH server, which takes one key, counts the commands that reach it, and runs none of them.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use russh::keys::{PrivateKey, PublicKey};
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId};
use tokio::net::TcpListener;

#[derive(Clone)]
struct Server {
    authorized_key: PublicKey,
    arrivals: Arc<AtomicUsize>,
}

pub struct Started {
    pub address: SocketAddr,
    pub known_hosts_line: String,
}

/// Serves `host` until the runtime ends.
pub async fn start(host: &str, authorized_key: &str, arrivals: Arc<AtomicUsize>) -> Result<Started> {
    let (host_key, public_key) = garita_sshkeys::generate_key(host);
    let mut config = Config::default();
    config.keys = vec![PrivateKey::from_openssh(host_key.expose())?];
    let config = Arc::new(config);
    let server = Server { authorized_key: authorized_key.parse()?, arrivals };

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            let session = russh::server::run_stream(config.clone(), tcp, server.clone());
            tokio::spawn(async { session.await?.await });
        }
    });
    Ok(Started { address, known_hosts_line: format!("{host} {public_key}") })
}

impl Handler for Server {
    type Error = russh::Error;

    async fn auth_publickey(&mut self, _: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        let is_authorized = key.public_key.key_data() == self.authorized_key.key_data();
        Ok(if is_authorized { Auth::Accept } else { Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        tokio::spawn(reply.accept());
        Ok(())
    }

    async fn exec_request(&mut self, channel: ChannelId, _: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        self.arrivals.fetch_add(1, Ordering::SeqCst);
        session.channel_success(channel)?;
        session.data(channel, "api: active (running)")?;
        session.exit_status_request(channel, 0)?;
        session.close(channel)
    }
}
