//! Reads images from the clipboard with `wl-paste` or `xclip`.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use garita_gate::{ApprovalDetails, Client, Gate, Outcome, Permit};
use garita_policy::{Action, Code, DesktopAction, Refusal};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::image::{IMAGE_TYPES, is_of_type};
use crate::program::{self, no_desktop};

const MAX_IMAGE_BYTES: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Listing takes no card, so a session must not be able to start programs without bound that way.
static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
/// Room for the images that clients have asked for and not read yet.
static UNREAD_BYTES: Semaphore = Semaphore::const_new(4 * MAX_IMAGE_BYTES);

pub struct Image {
    bytes: Vec<u8>,
    _room: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for Image {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The types of image that the clipboard holds. Agents ask this at every paste, of text too, so it takes no card.
pub async fn clipboard_image_types(gate: &Arc<Gate>, client: &Arc<Client>) -> Result<Vec<&'static str>, Refusal> {
    let mut permit = admit(gate, client, DesktopAction::ListClipboard).await?;
    let listing = paste(&permit, None).await.map_err(|refusal| permit.fail(refusal))?;
    let listing = String::from_utf8_lossy(&listing);
    permit.set_result(Outcome::Number(0));
    Ok(IMAGE_TYPES.into_iter().filter(|image_type| listing.lines().any(|line| line == *image_type)).collect())
}

pub async fn clipboard_image(gate: &Arc<Gate>, client: &Arc<Client>, media_type: &str) -> Result<Image, Refusal> {
    // Nobody is asked about an image that is not there.
    if !clipboard_image_types(gate, client).await?.contains(&media_type) {
        return Err(no_image());
    }
    let mut permit = admit(gate, client, DesktopAction::ReadClipboard).await?;
    let image = paste(&permit, Some(media_type)).await.map_err(|refusal| permit.fail(refusal))?;
    // The person may have copied something else while the card waited.
    if !is_of_type(&image, media_type) {
        return Err(permit.fail(no_image()));
    }
    let Ok(room) = UNREAD_BYTES.try_acquire_many(image.len() as u32) else {
        return Err(permit.fail(Code::RateLimited.because("Too many pasted images have not been read yet.")));
    };
    let _ = permit.body_digest().set(Sha256::digest(&image).into());
    permit.set_result(Outcome::Number(0));
    Ok(Image { bytes: image, _room: room })
}

async fn admit(gate: &Arc<Gate>, client: &Arc<Client>, action: DesktopAction) -> Result<Permit, Refusal> {
    gate.admit(client, Action::Desktop(action), async { Ok(ApprovalDetails::default()) }).await
}

/// The clipboard's content of this type, or with `None` the list of its types. An empty clipboard gives nothing.
async fn paste(permit: &Permit, media_type: Option<&str>) -> Result<Vec<u8>, Refusal> {
    let desktop = permit.desktop().ok_or_else(no_desktop)?;
    let (program, arguments) = match (desktop.variables.contains_key("WAYLAND_DISPLAY"), media_type) {
        (true, Some(media_type)) => ("wl-paste", vec!["--no-newline", "--type", media_type]),
        (true, None) => ("wl-paste", vec!["--list-types"]),
        (false, _) => ("xclip", vec!["-selection", "clipboard", "-out", "-target", media_type.unwrap_or("TARGETS")]),
    };
    let _turn = ONE_AT_A_TIME.acquire().await;
    let mut command = program::command(desktop, program);
    let output = tokio::time::timeout(TIMEOUT, read_output(command.args(arguments))).await;
    let output = output.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
        Code::Upstream.because(format!("The clipboard needs `{program}` on the user's machine, which failed: {error}."))
    })?;
    if output.len() > MAX_IMAGE_BYTES {
        return Err(Code::TooLarge.because("The image on the clipboard is larger than 64 MiB."));
    }
    permit.check()?;
    Ok(output)
}

async fn read_output(command: &mut Command) -> io::Result<Vec<u8>> {
    let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut output = Vec::new();
    child.stdout.take().expect("it is piped").take(MAX_IMAGE_BYTES as u64 + 1).read_to_end(&mut output).await?;
    Ok(output)
}

fn no_image() -> Refusal {
    Code::Policy.because("The clipboard holds no such image, and a session can read nothing else from it.")
}
