//! Pasting images into a confined session, from a real X server and a real Wayland compositor.

use crate::rig::model;
use crate::rig::terminal::Terminal;
use crate::rig::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR and the rest";

/// The commands of one kind of desktop. Those that read are spelled as Claude Code and Gemini CLI spell them.
struct Clipboard {
    variables: Vec<(&'static str, String)>,
    /// Takes a type, and the content on standard input.
    copy: &'static str,
    list: &'static str,
    paste_image: &'static str,
    paste_text: &'static str,
}

impl Clipboard {
    fn of_x11(display: &str) -> Self {
        Self {
            variables: vec![("DISPLAY", format!(":{display}"))],
            copy: "xclip -quiet -selection clipboard -t",
            list: "xclip -selection clipboard -t TARGETS -o",
            paste_image: "xclip -selection clipboard -t image/png -o",
            paste_text: "xclip -selection clipboard -t text/plain -o",
        }
    }

    /// The program stays in the foreground, as the clipboard's owner, until the job is dropped.
    fn copy(&self, rig: &Rig, media_type: &str, content: &[u8]) -> Job {
        rig.write("copied", content);
        let owner =
            self.outside(rig, &format!("exec {} {media_type} <$ROOT/copied >/dev/null 2>&1", self.copy)).start();
        let paste = if media_type == "image/png" { self.paste_image } else { self.paste_text };
        let is_there = format!("{paste} 2>/dev/null | cmp -s - $ROOT/copied && echo yes; true");
        wait_until("it is on the clipboard", || self.outside(rig, &is_there).finish().ok() == "yes");
        owner
    }

    fn outside(&self, rig: &Rig, script: &str) -> std::process::Command {
        let mut command = rig.shell(script);
        command.envs(self.variables.clone());
        command
    }

    fn check(&self, rig: &Rig) {
        let mut agent = rig.session("$KEY", SHELL).envs(self.variables.clone()).start();
        let list = format!("echo $({})", self.list);
        let paste = format!("{} >pasted 2>/dev/null; echo $? $(wc -c <pasted)", self.paste_image);

        let _text = self.copy(rig, "text/plain", b"a password");
        assert_eq!(agent.ask(&list), "");
        assert_eq!(agent.ask(&paste), "1 0");
        assert_has(agent.ask(&format!("{} 2>&1", self.paste_text)), &["can read images"]);
        assert_eq!(rig.cards_raised(), [""; 0]);

        let _image = self.copy(rig, "image/png", PNG);
        assert_eq!(agent.ask(&list), "image/png");
        agent.send(&format!("{paste}\n"));
        assert_eq!(rig.approve()["kind"], "clipboard");
        assert_eq!(agent.line(), format!("0 {}", PNG.len()));
        assert_eq!(std::fs::read(rig.project().join("pasted")).unwrap(), PNG);
        assert_eq!(agent.ask(&paste), format!("0 {}", PNG.len()));
        assert_eq!(rig.cards_raised().len(), 1);

        let other = rig.session("$KEY", &paste).envs(self.variables.clone()).start();
        rig.deny();
        assert_eq!(other.finish().ok(), "1 0");

        let _mislabelled = self.copy(rig, "image/png", b"a password");
        assert_eq!(agent.ask(&paste), "1 0");
    }
}

#[test]
fn on_x11_a_session_reads_images_and_only_images_after_one_card() {
    let rig = Rig::new("");
    let mut server = rig.shell("exec Xvfb -displayfd 1 -nolisten tcp -noreset").start();
    let clipboard = Clipboard::of_x11(&server.line());
    clipboard.check(&rig);
}

#[test]
fn on_wayland_a_session_reads_images_and_only_images_after_one_card() {
    let rig = Rig::new("");
    rig.sh("mkdir -m 700 $ROOT/runtime").ok();
    let runtime = rig.root.join("runtime").display().to_string();
    let sway = "WLR_BACKENDS=headless WLR_RENDERER=pixman exec sway --config /dev/null >/dev/null 2>&1";
    let _compositor = rig.shell(sway).env("XDG_RUNTIME_DIR", &runtime).start();
    wait_until("sway listens", || rig.has("runtime/wayland-1"));
    let clipboard = Clipboard {
        variables: vec![("WAYLAND_DISPLAY", "wayland-1".into()), ("XDG_RUNTIME_DIR", runtime)],
        copy: "wl-copy --foreground --type",
        list: "wl-paste --list-types",
        paste_image: "wl-paste --no-newline --type image/png",
        paste_text: "wl-paste --no-newline",
    };
    clipboard.check(&rig);
}

#[test]
fn claude_code_and_codex_paste_a_screenshot_after_one_card() {
    let rig = Rig::serving(DEPLOY, |seen| model::answer(seen, "echo \"[$WAYLAND_DISPLAY]\" >display"));
    let mut server = rig.shell("exec Xvfb -displayfd 1 -nolisten tcp -noreset").start();
    let clipboard = Clipboard::of_x11(&server.line());
    let _image = clipboard.copy(&rig, "image/png", include_bytes!("../../docs/admin.png"));
    let project = rig.project();
    let after_the_first_run = serde_json::json!({
        "hasCompletedOnboarding": true,
        "projects": {project.to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    rig.write("home/.claude.json", after_the_first_run.to_string());
    rig.write("home/.codex/auth.json", format!(r#"{{"OPENAI_API_KEY": "{SECRET}"}}"#));
    rig.write("home/.codex/config.toml", format!("[projects.{project:?}]\ntrust_level = \"trusted\"\n"));

    for (command, prompt) in [("claude", "❯"), ("codex -s danger-full-access -a never", "›")] {
        let terminal = Terminal::open(&rig);
        terminal.type_line(&format!("DISPLAY={} garita $KEY run -- {command}", clipboard.variables[0].1));
        terminal.shows(prompt);
        terminal.tmux(&["send-keys", "-l", "look-at-this"]);
        terminal.shows("look-at-this");
        // Codex takes text while it starts, but no other keys.
        wait_until("the paste has raised a card", || {
            terminal.press("C-v");
            std::thread::sleep(std::time::Duration::from_secs(1));
            !rig.cards().is_empty()
        });
        assert_eq!(rig.approve()["kind"], "clipboard");
        terminal.shows("[Image #1]");
        if command != "claude" {
            terminal.press_until("Enter", model::ANSWER);
            assert_eq!(rig.read("home/project/display").trim(), "[]");
        }
        drop(terminal);
        rig.sh("rm -f $ROOT/tmux").ok();
    }
}
