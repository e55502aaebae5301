//! Garita trusts a host key on a port other than 22 in just the cases in which OpenSSH does.

use crate::rig::*;

#[test]
fn a_host_under_its_bare_name_is_accepted_as_openssh_accepts_it() {
    let (rig, server) = Rig::new("approvals: {hold: 200ms}").with_sshd("session");
    rig.sh("cd $ROOT; for key in other login; do ssh-keygen -q -t ed25519 -N '' -f $key; done").ok();
    rig.sh("cat $ROOT/login.pub >>$ROOT/authorized_keys").ok();
    let own = rig.read("box-ed25519.pub");
    let other = rig.read("other.pub");
    let bare = "127.0.0.1";
    let with_port = format!("[{bare}]:{}", server.port);
    let rows = [
        (format!("{bare} {own}"), true),
        (format!("{bare} {other}"), false),
        (format!("{bare} {other}{with_port} {own}"), true),
        (format!("{bare} {own}{with_port} {other}"), false),
        (format!("{bare} {own}@revoked {bare} {own}"), false),
    ];
    for (known_hosts, is_accepted) in rows {
        rig.write("known", &known_hosts);
        let strict = "-o StrictHostKeyChecking=yes -o UpdateHostKeys=no -o UserKnownHostsFile=$ROOT/known";
        let outside = rig.sh(&format!("ssh -n -F ~/.ssh/config -i $ROOT/login {strict} box true"));
        assert_eq!(outside.status.success(), is_accepted, "OpenSSH, with {known_hosts}{}", outside.stderr);

        rig.sh(&format!("garita $KEY ssh-trust --forget {bare}")).ok();
        rig.sh(&format!("garita $KEY ssh-trust --forget {bare}:{} $ROOT/known", server.port)).ok();
        let inside = rig.agent("ssh -n box true");
        assert_eq!(inside.status.success(), is_accepted, "Garita, with {known_hosts}{}", inside.stderr);
    }
}
