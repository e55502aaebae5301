//! Links that a session asks to have opened in the person's browser.

use crate::rig::*;

const LINK: &str = "https://auth.example/login?state=0123456789abcdef0123456789&next=$(id)#part";

/// The browser is a script that notes each link. The project's folders come first in the search paths, as under direnv.
fn start_on_desktop(rig: &Rig, script: &str) -> Job {
    rig.write(
        "bin/xdg-open",
        format!("#!/bin/sh\necho \"$DISPLAY $XDG_DATA_DIRS $BROWSER $1\" >>{}/opened\n", rig.root.display()),
    );
    rig.sh("chmod +x $ROOT/bin/xdg-open; mkdir -p bin").ok();
    let path = format!("{}/bin:{}/bin:{}", rig.project().display(), rig.root.display(), rig.sh("echo $PATH").ok());
    let project = rig.project().display().to_string();
    let mut session = rig.session("$KEY", script);
    session
        .env("XDG_DATA_DIRS", format!("{project}/share:/usr/share"))
        .env("BROWSER", format!("{project}/bin/browser"));
    session.env("PATH", path).env("DISPLAY", ":977").env("LINK", LINK).start()
}

#[test]
fn a_link_opens_outside_after_a_card_that_shows_all_of_it_and_never_by_the_sessions_own_program() {
    let rig = Rig::new("hosts: {deny: [other.example]}\n");
    let mut agent = start_on_desktop(&rig, SHELL);
    agent.ask("printf '#!/bin/sh\\ntouch %s/planted' $PWD >bin/xdg-open; chmod +x bin/xdg-open; echo planted");

    for refused in ["file:///etc/passwd", "README.md", "https://auth.example@git.example/", "https://other.example/"] {
        assert_has(agent.ask(&format!("xdg-open {refused} 2>&1")), &["was not opened"]);
    }
    assert_eq!(rig.cards_raised(), [""; 0]);

    agent.send("xdg-open https://auth.example/denied 2>&1\n");
    rig.deny();
    assert_has(agent.line(), &["denied"]);
    assert!(!rig.has("opened"));

    for opener in ["xdg-open \"$LINK\"", "python3 -c 'import os, webbrowser; webbrowser.open(os.environ[\"LINK\"])'"] {
        agent.send(&format!("{opener}; echo $?\n"));
        let card = rig.approve();
        assert_eq!(card["kind"], "link");
        assert_has(text(&card["detail"]), &[LINK]);
        assert_eq!(agent.line(), "0");
    }
    assert_eq!(rig.read("opened"), format!(":977 /usr/share  {LINK}\n").repeat(2));
    assert!(!rig.has("home/project/planted"));
    assert_eq!(rig.activity().last().unwrap()["action"], "open https://auth.example/login?state=***&next=$(id)");
}

#[test]
fn with_no_desktop_the_link_is_printed_and_nobody_is_asked() {
    let rig = Rig::new("");
    assert_has(rig.agent(&format!("xdg-open '{LINK}'")).failed(), &[LINK, "without a desktop"]);
    assert_eq!(rig.cards_raised(), [""; 0]);
}
