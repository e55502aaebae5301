//! Passes TLS to an allowed host through untouched, so that clients with roots of their own work.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use garita_egress::Stream;
use garita_gate::{ApprovalDetails, Client, Outcome, Permit};
use garita_policy::{Action, Refusal, Target};
use tokio::io::AsyncWriteExt;

use crate::context::{ClientStream, Proxy};

const UPLOAD_BUFFER_BYTES: usize = 16 << 10;
const DOWNLOAD_BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Tunnel {
    permit: Permit,
    host: Stream,
}

impl Tunnel {
    pub async fn open(proxy: &Proxy, client: &Arc<Client>, target: &Target) -> Result<Self, Refusal> {
        let action = Action::Tunnel(target.clone());
        let mut permit = proxy.gate.admit(client, action, async { Ok(ApprovalDetails::default()) }).await?;
        match garita_egress::open(permit.route()?).await {
            Ok(host) => Ok(Self { permit, host }),
            Err(refusal) => Err(permit.fail(refusal)),
        }
    }

    /// `hello` is what has been read from the client already.
    pub async fn carry(mut self, hello: Bytes, mut client: ClientStream) -> io::Result<()> {
        self.permit.set_result(Outcome::CLOSED);
        let cancellation = self.permit.cancellation();
        let host = &mut self.host;
        let both_ways = async {
            host.write_all(&hello).await?;
            tokio::io::copy_bidirectional_with_sizes(&mut client, host, UPLOAD_BUFFER_BYTES, DOWNLOAD_BUFFER_BYTES)
                .await?;
            Ok(())
        };
        tokio::select! {
            biased;
            refusal = cancellation => Err(io::Error::other(self.permit.fail(refusal))),
            result = both_ways => result,
        }
    }
}
