//! Tells the person when a client rejects Garita's certificate, since the client's own error does not say what to do.

use std::io;

use garita_policy::{HostClass, Target};
use rustls::AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};

use crate::context::ClientConnection;

/// `error` is what has ended the handshake.
pub(super) async fn report_if_rejected(connection: &ClientConnection, target: &Target, error: &io::Error) {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>());
    let has_said_so =
        matches!(cause, Some(rustls::Error::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown)));
    // Node hangs up without an alert. So does a client that is interrupted, but that one has mostly been here before.
    let has_hung_up = matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset);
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
