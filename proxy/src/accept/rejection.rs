//! Tells the person when a client rejects Garita's certificate, since the client's own error does not say what to do.

use std::io;

use garita_policy::{HostClass, Target};
use rustls::AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use crate::context::ClientConnection;

/// These may check a certificate only after the handshake, and then hang up without an alert. That looks like any client
/// which connects and leaves, but these connect only in order to send a request at once.
const CHECK_AFTER_HANDSHAKE: [&str; 5] = ["curl", "git-remote-http", "git-remote-https", "wget", "wget2"];

/// For a program whose handshake does not show that it has accepted the certificate, waits for the first bytes.
pub(super) async fn confirm_handshake(
    connection: &ClientConnection,
    tls: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<()> {
    let checks_late = connection.client.program_name().is_some_and(|name| CHECK_AFTER_HANDSHAKE.contains(&name));
    if checks_late && tls.fill_buf().await?.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

/// `error` is what has ended the handshake.
pub(super) async fn report_if_rejected(connection: &ClientConnection, target: &Target, error: &io::Error) {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>());
    let has_said_so =
        matches!(cause, Some(rustls::Error::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown)));
    // Node hangs up without an alert. So does a client that is interrupted, but that one has mostly been here before.
    let has_hung_up = matches!(
        error.kind(),
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe
    );
    if !(has_said_so || has_hung_up && !connection.client.may_trust_certificate(target)) {
        return;
    }
    let Ok(snapshot) = connection.proxy.gate.secrets.snapshot() else { return };
    let policy = &snapshot.policy;
    let class = policy.host_class(target);
    let takes_secret = class == HostClass::Credentialed || connection.client.uses_login_at(policy, target);
    let way_out = if takes_secret {
        "A credential is bound to this host, so the client has to trust the file in $SSL_CERT_FILE.".into()
    } else if class == HostClass::Allowed {
        "The host is in hosts.allow, so this program's next connection passes unread. Try again.".into()
    } else {
        let host = target.authority(443);
        format!(
            "Have the client trust the file in $SSL_CERT_FILE, or list {host} in hosts.allow, which passes it unread."
        )
    };
    connection.proxy.gate.report_rejected_certificate(&connection.client, target, &way_out).await;
}
