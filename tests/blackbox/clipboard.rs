//! Pasting images into a confined session, from a real X server and a real Wayland compositor.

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
    let clipboard = Clipboard {
        variables: vec![("DISPLAY", format!(":{}", server.line()))],
        copy: "xclip -quiet -selection clipboard -t",
        list: "xclip -selection clipboard -t TARGETS -o",
        paste_image: "xclip -selection clipboard -t image/png -o",
        paste_text: "xclip -selection clipboard -t text/plain -o",
    };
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
