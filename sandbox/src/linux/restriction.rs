//! Names the setting of the machine that keeps Garita from making namespaces, and its fix.

use std::fs;
use std::io;

use crate::step::os_code;

/// Adds the fix to an error, if it is one with which the kernel refuses a namespace or a mount.
pub(super) fn explain_restriction(error: io::Error) -> io::Error {
    if !matches!(os_code(&error), Some(libc::EPERM | libc::EACCES | libc::ENOSPC | libc::ENOSYS)) {
        return error;
    }
    let fix = if is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces. Allow them for Garita alone: garita doctor --apparmor-profile | \
         sudo tee /etc/apparmor.d/garita && sudo apparmor_parser -r /etc/apparmor.d/garita"
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are off. Turn them on: sudo sysctl kernel.unprivileged_userns_clone=1"
    } else if is_set("user/max_user_namespaces", "0") {
        "User namespaces are off. Turn them on: sudo sysctl user.max_user_namespaces=15000"
    } else {
        "In a container, start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
         --security-opt systempaths=unconfined. Garita needs Linux 5.12 or later"
    };
    io::Error::other(format!("{error}. {fix}"))
}

fn is_set(setting: &str, value: &str) -> bool {
    fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|own| own.trim() == value)
}
