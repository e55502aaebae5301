//! Security.framework's verdict on running code.

use std::ffi::c_void;

use core_foundation::base::{CFType, TCFType};
use core_foundation::dictionary::{CFDictionary, CFDictionaryRef};
use core_foundation::string::{CFString, CFStringRef};
use security_framework::os::macos::code_signing::{Flags, GuestAttributes, SecCode};

/// `kSecCSSigningInformation`.
const SIGNING_INFORMATION: u32 = 1 << 1;

// The binding has no way to read a team id.
#[link(name = "Security", kind = "framework")]
unsafe extern "C" {
    static kSecCodeInfoTeamIdentifier: CFStringRef;
    fn SecCodeCopySigningInformation(code: *const c_void, flags: u32, information: *mut CFDictionaryRef) -> i32;
}

/// Whether the process still has the signature, of whoever, that its file has.
pub(super) fn is_intact(pid: u32) -> bool {
    valid_code(pid, "always").is_some()
}

/// Anyone can write a team id into a signature, so it counts only under a certificate that Apple issued to that team.
pub(crate) fn team_id(pid: u32) -> Option<String> {
    let code = valid_code(pid, "anchor apple generic")?;
    let mut information = std::ptr::null();
    // SAFETY: `code` is a live SecCode, and `information` is where the result goes.
    let status = unsafe { SecCodeCopySigningInformation(code.as_CFTypeRef(), SIGNING_INFORMATION, &mut information) };
    if status != 0 || information.is_null() {
        return None;
    }
    // SAFETY: a function named Copy hands over a dictionary that the caller then owns.
    let information = unsafe { CFDictionary::<CFString, CFType>::wrap_under_create_rule(information) };
    // SAFETY: the key is a constant string.
    let key = unsafe { CFString::wrap_under_get_rule(kSecCodeInfoTeamIdentifier) };
    let team = information.find(key)?.downcast::<CFString>()?.to_string();
    // It becomes part of a requirement's text.
    if !team.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return None;
    }
    valid_code(pid, &format!("anchor apple generic and certificate leaf[subject.OU] = \"{team}\""))?;
    Some(team)
}

fn valid_code(pid: u32, requirement: &str) -> Option<SecCode> {
    let mut attributes = GuestAttributes::new();
    attributes.set_pid(pid as i32);
    let code = SecCode::copy_guest_with_attribues(None, &attributes, Flags::NONE).ok()?;
    code.check_validity(Flags::NONE, &requirement.parse().ok()?).ok()?;
    Some(code)
}
