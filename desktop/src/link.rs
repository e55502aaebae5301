//! Opens a link in the person's browser, after a card that shows all of it.

use std::sync::Arc;
use std::time::Duration;

use garita_gate::{ApprovalDetails, Client, Gate, Outcome, Permit};
use garita_policy::{Action, Code, DesktopAction, HttpAction, Refusal};
use sha2::{Digest, Sha256};

use crate::program::{self, no_desktop};

/// On some desktops `xdg-open` runs for as long as the browser does, so one that is still running has succeeded.
const FAILURE_WAIT: Duration = Duration::from_secs(2);

pub async fn open_link(gate: &Arc<Gate>, client: &Arc<Client>, link: &str) -> Result<(), Refusal> {
    let checked = if client.has_desktop() { parse(link) } else { Err(no_desktop()) };
    let page = match checked {
        Ok(page) => page,
        Err(refusal) => return Err(gate.refuse(client, "open a link", refusal).await),
    };
    // The action leaves out the fragment and masks tokens in the query, since it goes into the log.
    let details = async {
        let lines = vec!["The whole link, which your browser opens with your cookies:".into(), link.into()];
        Ok(ApprovalDetails { digest: Sha256::digest(link).into(), lines, ..ApprovalDetails::default() })
    };
    let mut permit = gate.admit(client, Action::Desktop(DesktopAction::OpenLink(page)), details).await?;
    open(&permit, link).await.map_err(|refusal| permit.fail(refusal))?;
    permit.set_result(Outcome::Number(0));
    Ok(())
}

/// Takes only a link whose host a browser would read as Garita does.
fn parse(link: &str) -> Result<HttpAction, Refusal> {
    let refused = |why: &str| Code::BadRequest.because(format!("Garita does not open this link: {why}."));
    if link.contains(char::is_control) {
        return Err(refused("it holds a control character"));
    }
    let without_fragment = link.split('#').next().unwrap_or_default();
    HttpAction::new("GET", without_fragment).map_err(|_| refused("it is not http(s)://HOST/…"))
}

async fn open(permit: &Permit, link: &str) -> Result<(), Refusal> {
    let failed =
        |problem: String| Code::Upstream.because(format!("`xdg-open` failed on the user's desktop: {problem}."));
    let mut command = program::command(permit.desktop().ok_or_else(no_desktop)?, "xdg-open");
    // A browser that this starts must outlive a Ctrl-C of the daemon.
    let mut child = command.arg(link).process_group(0).spawn().map_err(|error| failed(error.to_string()))?;
    match tokio::time::timeout(FAILURE_WAIT, child.wait()).await {
        Ok(Ok(status)) if !status.success() => Err(failed(status.to_string())),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_taken_only_if_its_host_is_beyond_doubt() {
        for (link, host) in [
            ("https://a.example/login?x=1#y", Some("a.example")),
            ("HTTP://localhost:3000#/route", Some("localhost")),
            ("https://bücher.example/a b", Some("xn--bcher-kva.example")),
            ("https://a.example@b.example/", None),
            ("https://b.example\\.a.example/", None),
            ("https:///b.example", None),
            ("https://a.example/\nfile:///", None),
            (" https://a.example/", None),
            ("file:///etc/passwd", None),
            ("vscode://a/b", None),
            ("--help", None),
            ("index.html", None),
        ] {
            assert_eq!(parse(link).ok().as_ref().map(|page| page.target.host.as_str()), host, "{link}");
        }
    }
}
