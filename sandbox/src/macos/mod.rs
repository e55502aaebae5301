//! Confinement by Seatbelt. `seatbelt` makes the decisions; this only starts processes under them.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, RawFd};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use garita_review::{Finisher, Guard, Unwatched};
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};

use crate::channel::Channel;
use crate::{Context, Event, Order, Plan, Report, seatbelt};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// Each of its three tries must fail, and it must get as far as saying so.
const CANARY: &str = r#"{ cat "$1" || echo >>"$1" || : <"/dev/tcp/127.0.0.1/$2"; } >/dev/null 2>&1 || echo shut"#;

/// Keeps debuggers out of this process, and the kernel from dumping it.
pub fn forbid_inspection() -> io::Result<()> {
    // SAFETY: this request reads none of the other arguments.
    unsafe { libc::ptrace(libc::PT_DENY_ATTACH, 0, std::ptr::null_mut(), 0) };
    Ok(rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?)
}

/// Closes all but the standard three and `kept`. Call it before anything has been opened.
pub fn close_inherited_descriptors(kept: Option<RawFd>) {
    let open: Vec<RawFd> = fs::read_dir("/dev/fd")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2 && Some(*descriptor) != kept) {
        // SAFETY: nothing in this process owns it. The listing's own is closed already, which is harmless.
        unsafe { libc::close(descriptor) };
    }
}

/// Gives the command's wait status.
pub(crate) fn run_session(plan: &Plan, run: &Arc<Channel>) -> io::Result<i32> {
    let mut notices = garita_review::finish_interrupted(&plan.reviews(), Finisher::Warden);
    let mut guard = Guard::start(&plan.project(), &plan.reviews(), &mut Unwatched, &mut notices);
    let result = confine(plan, run, &plan.session, &mut guard, notices);
    for notice in guard.finish(Finisher::Warden) {
        let _ = run.send(&Report::Event(Event::Notice(notice)));
    }
    result
}

fn confine(
    plan: &Plan,
    run: &Arc<Channel>,
    session: &Path,
    guard: &mut Guard,
    notices: Vec<String>,
) -> io::Result<i32> {
    seatbelt::furnish(plan, &session.join("home"), "".as_ref()).context("cannot lay out the home folder")?;
    let terminal = rustix::termios::ttyname(io::stderr(), Vec::new()).ok().and_then(|name| name.into_string().ok());
    let profile = seatbelt::profile(plan, session, terminal.as_deref().map(Path::new));
    let confined = || {
        let mut command = Command::new(SANDBOX_EXEC);
        command.args(["-p", &profile]).current_dir(&plan.workdir).envs(seatbelt::variables(session));
        command
    };
    prove(confined(), session)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, plan.proxy_port))?;
    // It stops itself until the daemon knows of it.
    let child = confined().args(["/bin/sh", "-c", "kill -STOP $$; exec \"$@\"", "sh"]).args(&plan.command).spawn()?;
    let pid = Pid::from_child(&child);
    rustix::process::waitpid(Some(pid), WaitOptions::UNTRACED)?;
    let orders = run.clone();
    std::thread::spawn(move || {
        while orders.receive::<Order>().is_ok() {
            let _ = rustix::process::kill_process(pid, Signal::CONT);
        }
        rustix::process::kill_process(pid, Signal::KILL)
    });
    rustix::process::setsid()?;
    crate::drop_stdio()?;
    run.send_with_descriptors(&Report::Ready { pid: child.id(), notices }, &[listener.as_fd()])?;
    loop {
        match rustix::process::waitpid(Some(pid), WaitOptions::UNTRACED | WaitOptions::NOHANG)? {
            Some((_, status)) if status.stopped() => {
                let _ = run.send(&Report::Event(Event::Stopped));
            }
            Some((_, status)) => return Ok(status.as_raw()),
            None => std::thread::sleep(LOOK_INTERVAL),
        }
        while guard.is_surveying() {
            guard.survey(&mut Unwatched);
        }
        guard.notice_top();
        guard.look(&mut Unwatched);
        if guard.take_news() {
            let _ = run.send(&Report::Event(Event::Reviews));
        }
    }
}

/// Seatbelt's language is undocumented and changes, so the profile is tried before anything is trusted to it.
fn prove(mut confined: Command, session: &Path) -> io::Result<()> {
    let file = session.join("canary");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    fs::write(&file, "canary")?;
    confined.args(["/bin/bash", "-c", CANARY, "bash"]).arg(file).arg(listener.local_addr()?.port().to_string());
    let output = confined.stdin(Stdio::null()).output().context(SANDBOX_EXEC)?;
    let problem = || {
        io::Error::other(format!("Seatbelt did not stop a canary. {}", String::from_utf8_lossy(&output.stderr).trim()))
    };
    if output.stdout == b"shut\n" { Ok(()) } else { Err(problem()) }
}
