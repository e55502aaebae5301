//! A Wayland display that has nothing but a clipboard of images, for Codex, which starts no program in order to paste.
//!
//! It runs inside the session and asks the gate for each image, as the session's `wl-paste` does.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use tokio::runtime::Runtime;
use wayland_protocols_wlr::data_control::v1::server::zwlr_data_control_device_v1::ZwlrDataControlDeviceV1 as Device;
use wayland_protocols_wlr::data_control::v1::server::zwlr_data_control_manager_v1::{
    self as manager, ZwlrDataControlManagerV1 as Manager,
};
use wayland_protocols_wlr::data_control::v1::server::zwlr_data_control_offer_v1::{
    self as offer, ZwlrDataControlOfferV1 as Offer,
};
use wayland_server::protocol::wl_seat::WlSeat;
use wayland_server::{Client, DataInit, Dispatch, Display, DisplayHandle, GlobalDispatch, New, Resource};

use crate::proxy_client::ProxyClient;

struct Clipboard {
    runtime: Runtime,
    proxy: ProxyClient,
}

/// Standard input is the listening socket. It serves until the process that started it ends.
pub fn serve() -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut clipboard = Clipboard { runtime, proxy: ProxyClient::find()? };
    let mut display = Display::new()?;
    display.handle().create_global::<Clipboard, WlSeat, ()>(2, ());
    display.handle().create_global::<Clipboard, Manager, ()>(1, ());
    loop {
        let mut sources = [PollFd::new(&listener, PollFlags::IN), PollFd::new(&display, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        if let Ok((stream, _)) = listener.accept() {
            display.handle().insert_client(stream, Arc::new(()))?;
        }
        display.dispatch_clients(&mut clipboard)?;
        display.flush_clients()?;
    }
}

impl Clipboard {
    /// The image of this type, or with `None` the list of types. A refusal looks like an empty clipboard.
    fn read(&self, media_type: Option<&str>) -> bytes::Bytes {
        self.runtime.block_on(self.proxy.read_clipboard(media_type)).unwrap_or_default()
    }
}

impl<I: Resource + 'static> GlobalDispatch<I, ()> for Clipboard
where
    Self: Dispatch<I, ()>,
{
    fn bind(_: &mut Self, _: &DisplayHandle, _: &Client, global: New<I>, _: &(), init: &mut DataInit<Self>) {
        init.init(global, ());
    }
}

impl Dispatch<Manager, ()> for Clipboard {
    fn request(
        clipboard: &mut Self,
        client: &Client,
        _: &Manager,
        request: manager::Request,
        _: &(),
        display: &DisplayHandle,
        init: &mut DataInit<Self>,
    ) {
        match request {
            manager::Request::GetDataDevice { id, .. } => {
                let device = init.init(id, ());
                let Ok(offer) = client.create_resource::<Offer, (), Self>(display, 1, ()) else { return };
                device.data_offer(&offer);
                for media_type in String::from_utf8_lossy(&clipboard.read(None)).lines() {
                    offer.offer(media_type.into());
                }
                device.selection(Some(&offer));
            }
            manager::Request::CreateDataSource { id } => init.post_error(id, 0_u32, "a session cannot copy"),
            _ => {}
        }
    }
}

impl Dispatch<Offer, ()> for Clipboard {
    fn request(
        clipboard: &mut Self,
        _: &Client,
        _: &Offer,
        request: offer::Request,
        _: &(),
        _: &DisplayHandle,
        _: &mut DataInit<Self>,
    ) {
        if let offer::Request::Receive { mime_type, fd } = request {
            let image = clipboard.read(Some(&mime_type));
            // The client reads only once this request has been answered.
            std::thread::spawn(move || File::from(fd).write_all(&image));
        }
    }
}

/// The requests to these need no answer.
trait Passive: Resource {}
impl Passive for WlSeat {}
impl Passive for Device {}

impl<I: Passive> Dispatch<I, ()> for Clipboard {
    fn request(_: &mut Self, _: &Client, _: &I, _: I::Request, _: &(), _: &DisplayHandle, _: &mut DataInit<Self>) {}
}
