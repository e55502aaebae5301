//! Path rules against how real servers read a path.

use garita_policy::{Action, Claim, HttpAction, Policy, Requester, Signature};

use crate::rig::*;

/// Each prints, for every input line, the path that a server built on it would act on.
const READERS: [&str; 4] = [
    r#"node -e 'for (const p of require("fs").readFileSync(0, "utf8").trim().split("\n")) console.log(new URL("http://h" + p).pathname)'"#,
    r#"python -c 'import sys, posixpath, urllib.parse as u; [print(posixpath.normpath(u.unquote(p.strip())).replace("//", "/")) for p in sys.stdin]'"#,
    r#"python -c 'import sys, urllib.parse as u; [print(u.unquote(p.strip())) for p in sys.stdin]'"#,
    r#"sed 's/;[^/]*//g' | python -c 'import sys, posixpath, urllib.parse as u; [print(posixpath.normpath(u.unquote(p.strip())).replace("//", "/")) for p in sys.stdin]'"#,
];

const POLICY: &str = "credentials: {a: {hosts: h.example, only: 'GET /v1/**', deny: '* /v1/admin/**'}}";
const PATH_PARTS: &[&str] = &[
    "/", "/", "/", "/", "/v1", "v1", "/admin", "%61dmin", "/x", "/..", "/.", "/%2e%2e", "/.%2E", "%2f", "%5c", "\\",
    ";a", "..;",
];

fn random_path(random: &mut fastrand::Rng) -> String {
    let mut path = "/v1".to_owned();
    for _ in 0..random.usize(1..7) {
        path.push_str(PATH_PARTS[random.usize(..PATH_PARTS.len())]);
    }
    path
}

#[test]
fn no_server_reads_a_path_that_passes_as_denied_or_as_outside_only() {
    let rig = Rig::idle();
    let mut random = fastrand::Rng::with_seed(5);
    let policy = Policy::parse(POLICY, &[0; 32]).unwrap();
    let passes = |path: &String| {
        let action = HttpAction {
            claim: Claim::Placed("a".parse().unwrap()),
            ..HttpAction::new("GET", &format!("https://h.example{path}")).unwrap()
        };
        policy
            .judge(&Action::Http(action), Requester { signature: Signature::Pinned, agent: None, scope: None })
            .is_ok()
    };
    let passed: Vec<String> = (0..6000).map(|_| random_path(&mut random)).filter(passes).collect();
    assert!(passed.len() > 1000);
    for reader in READERS {
        let output = rig.shell(reader).input(&(passed.join("\n") + "\n"));
        assert_eq!(output.ok().lines().count(), passed.len());
        for (sent, read) in passed.iter().zip(output.ok().lines()) {
            let segments: Vec<&str> = read.split('/').filter(|segment| !segment.is_empty()).collect();
            assert!(segments.first() == Some(&"v1") && segments.get(1) != Some(&"admin"), "{sent} is read as {read}");
        }
    }
}
