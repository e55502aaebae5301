//! Shows the gate's cards as desktop notifications, and takes their answers back to it.

#[cfg_attr(target_os = "linux", path = "freedesktop/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod desktop;
mod dialog;
mod presenter;
mod service;
mod wording;

#[cfg(target_os = "macos")]
pub use desktop::notification_is_denied;
pub use desktop::probe;
pub use dialog::find_pinentry;
pub use presenter::run;
pub use service::Service;
