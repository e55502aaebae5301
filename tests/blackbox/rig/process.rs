//! Runs programs with a deadline, so that a hang fails its test.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::util::PATIENCE;

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, trimmed, of a program that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self.stdout.trim()
    }

    /// Standard error of a program that must have failed.
    #[track_caller]
    pub fn failed(&self) -> &str {
        assert!(!self.status.success(), "it succeeded:\n{}\n{}", self.stdout, self.stderr);
        self.stderr.trim()
    }

    /// The words on standard output of a program that must have succeeded.
    #[track_caller]
    pub fn words(&self) -> Vec<&str> {
        self.ok().split_whitespace().collect()
    }
}

pub trait Run {
    fn start(&mut self) -> Job;

    /// Runs the program to its end, with no input.
    fn finish(&mut self) -> Output {
        self.start().finish()
    }

    /// Runs the program to its end, with this input.
    fn input(&mut self, input: &str) -> Output {
        let mut job = self.start();
        job.send(input);
        job.finish()
    }
}

impl Run for Command {
    fn start(&mut self) -> Job {
        let mut child =
            self.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = Capture::start(child.stdout.take().unwrap());
        let stderr = Capture::start(child.stderr.take().unwrap());
        Job { child, stdout, stderr, lines_taken: 0 }
    }
}

/// A running program. It is killed with its process group when this is dropped.
pub struct Job {
    child: Child,
    stdout: Capture,
    stderr: Capture,
    lines_taken: usize,
}

impl Job {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, input: &str) {
        // A program may end without reading its input.
        let _ = self.child.stdin.as_mut().unwrap().write_all(input.as_bytes());
    }

    /// Waits for the next line of standard output.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            // This is read first, so that a line which comes just before the end is not missed.
            let is_closed = self.stdout.is_closed();
            let output = self.stdout.text();
            let next = output.split_inclusive('\n').nth(self.lines_taken);
            if let Some(line) = next.and_then(|line| line.strip_suffix('\n')) {
                self.lines_taken += 1;
                return line.to_owned();
            }
            assert!(!is_closed && Instant::now() < deadline, "no line came:\n{}", self.output_so_far());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// For a shell that reads commands: runs one, and returns the line that it prints.
    #[track_caller]
    pub fn ask(&mut self, command: &str) -> String {
        self.send(&format!("{command}\n"));
        self.line()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Closes the program's input, and waits until it has ended and nothing holds its output open.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.child.stdin = None;
        let deadline = Instant::now() + PATIENCE;
        while !(self.has_ended() && self.stdout.is_closed() && self.stderr.is_closed()) {
            assert!(Instant::now() < deadline, "it does not end:\n{}", self.output_so_far());
            std::thread::sleep(Duration::from_millis(2));
        }
        Output { status: self.child.wait().unwrap(), stdout: self.stdout.text(), stderr: self.stderr.text() }
    }

    fn output_so_far(&self) -> String {
        format!("{}\n{}", self.stdout.text(), self.stderr.text())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// What a stream has given so far, and the thread that reads it.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                shared.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn is_closed(&self) -> bool {
        self.reader.is_finished()
    }
}
