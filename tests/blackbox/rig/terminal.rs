//! A real terminal, through tmux.

use std::time::{Duration, Instant};

use super::util::PATIENCE;
use super::{Job, Rig, Run, wait_until};

pub struct Terminal<'a> {
    rig: &'a Rig,
    _server: Job,
}

impl<'a> Terminal<'a> {
    /// With an interactive bash in it, whose prompt is `outside$`.
    pub fn open(rig: &'a Rig) -> Self {
        let server = rig.shell("exec tmux -D -S $ROOT/tmux -f /dev/null").env("PS1", "outside$ ").start();
        wait_until("tmux is up", || rig.has("tmux"));
        rig.sh("tmux -S $ROOT/tmux new-session -d -x 110 -y 40 \"PS1='outside$ ' exec bash --norc\"").ok();
        let terminal = Self { rig, _server: server };
        terminal.shows("outside$");
        terminal
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        self.rig.shell("tmux -S $ROOT/tmux \"$@\"").arg("bash").args(arguments).finish().ok().into()
    }

    pub fn type_line(&self, line: &str) {
        self.tmux(&["send-keys", "-l", "--", line]);
        self.press("Enter");
    }

    /// Types a secret, once a program has turned the echo off to ask for it.
    pub fn type_hidden(&self, line: &str) {
        let terminal = self.tmux(&["display-message", "-p", "#{pane_tty}"]);
        let show_modes = format!("stty -a -F {terminal}");
        wait_until("the echo is off", || self.rig.sh(&show_modes).words().contains(&"-echo"));
        self.type_line(line);
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Presses the key until the text is on the screen, for a program that ignores keys which come too soon.
    pub fn press_until(&self, key: &str, text: &str) {
        wait_until(text, || {
            let is_shown = self.screen().contains(text);
            if !is_shown {
                self.press(key);
            }
            is_shown
        });
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-500"])
    }

    /// Waits until the screen holds the text, and returns the screen.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        self.shows_times(text, 1)
    }

    #[track_caller]
    pub fn shows_times(&self, text: &str, times: usize) -> String {
        let deadline = Instant::now() + PATIENCE / 2;
        loop {
            let screen = self.screen();
            if screen.matches(text).count() >= times {
                return screen;
            }
            assert!(Instant::now() < deadline, "{text:?} is not on the screen:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
