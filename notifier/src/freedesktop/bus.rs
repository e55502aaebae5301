//! The calls and signals of the Desktop Notifications Specification.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use zbus::message::Type;
use zbus::{Connection, MatchRule, Message, MessageStream, Variant};

use crate::service::Service;

/// The service's name on the bus, and its interface.
const NOTIFICATIONS: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const BUS: &str = "org.freedesktop.DBus";
const CALL_TIMEOUT: Duration = Duration::from_secs(25);
const URGENCY_NORMAL: u8 = 1;
const URGENCY_CRITICAL: u8 = 2;
const CLOSED_BY_USER: u32 = 2;

pub(super) struct Notification {
    pub title: String,
    pub body: String,
    /// Each button's text, which is its key too.
    pub buttons: Vec<&'static str>,
    /// With none it is critical, and stays until it is answered.
    pub timeout: Option<Duration>,
}

pub(super) enum Outcome {
    /// One of the notification's own buttons.
    Pressed(&'static str),
    Dismissed,
    /// It expired, made way for another, or went down with the service.
    Dropped,
}

/// A connection to the process that is the notification service now.
pub(super) struct Server {
    connection: Connection,
    /// Its unique name. Ids mean nothing to its successor, and signals from any other sender are forged.
    owner: String,
    pub service: Service,
}

impl Server {
    pub async fn connect() -> zbus::Result<Self> {
        let connection = zbus::connection::Builder::session().method_timeout(CALL_TIMEOUT).build().await?;
        let call = |method| connection.call_method(Some(NOTIFICATIONS), PATH, Some(NOTIFICATIONS), method, &());
        let capabilities: Vec<String> = call("GetCapabilities").await?.body().deserialize()?;
        let information = call("GetServerInformation").await?;
        let (name, _vendor, _version, _specification): (String, String, String, String) =
            information.body().deserialize()?;
        let owner = information.header().sender().ok_or(zbus::Error::MissingField)?.to_string();

        let has = |capability: &str| capabilities.iter().any(|own| own == capability);
        let service = Service { name, has_buttons: has("actions"), has_markup: has("body-markup") };
        Ok(Self { connection, owner, service })
    }

    /// Shows the notification and waits for what comes of it. It is taken down early once `withdrawn` is ready.
    pub async fn show(
        &self,
        notification: &Notification,
        withdrawn: impl Future<Output = ()>,
    ) -> zbus::Result<Outcome> {
        // Listening comes first, or a click in the notification's first moment would be lost.
        let signals = MatchRule::builder().sender(self.owner.as_str()).interface(NOTIFICATIONS);
        let mut signals = self.subscribe(signals).await?;
        let exits = MatchRule::builder().sender(BUS).member("NameOwnerChanged").add_arg(self.owner.as_str());
        let mut exits = self.subscribe(exits).await?;
        let id = self.post(notification).await?;

        let outcome = tokio::select! {
            outcome = wait_for_outcome(&mut signals, id, notification) => outcome,
            _ = exits.next() => Outcome::Dropped,
            () = withdrawn => Outcome::Dismissed,
        };
        // A stream that nobody reads would stall the connection once it is full.
        drop(signals);
        drop(exits);
        // It may be closed already, which some services report as an error.
        let owner = Some(self.owner.as_str());
        let _ = self.connection.call_method(owner, PATH, Some(NOTIFICATIONS), "CloseNotification", &id).await;
        Ok(outcome)
    }

    /// Shows the notification, and returns its id.
    pub async fn post(&self, notification: &Notification) -> zbus::Result<u32> {
        let Notification { title, body, buttons, timeout } = notification;
        let replaces_id = 0_u32;
        let keys_and_labels: Vec<&str> = buttons.iter().flat_map(|button| [*button, *button]).collect();
        let urgency = if timeout.is_some() { URGENCY_NORMAL } else { URGENCY_CRITICAL };
        let hints = HashMap::from([("urgency", Variant::from(urgency))]);
        let milliseconds = timeout.unwrap_or_default().as_millis() as i32;
        let arguments = ("Garita", replaces_id, "dialog-password", title, body, keys_and_labels, hints, milliseconds);
        let owner = Some(self.owner.as_str());
        let reply = self.connection.call_method(owner, PATH, Some(NOTIFICATIONS), "Notify", &arguments).await?;
        reply.body().deserialize()
    }

    async fn subscribe(&self, rule: zbus::match_rule::Builder<'_>) -> zbus::Result<MessageStream> {
        MessageStream::for_match_rule(rule.msg_type(Type::Signal).build()?, &self.connection, None).await
    }
}

async fn wait_for_outcome(signals: &mut MessageStream, id: u32, notification: &Notification) -> Outcome {
    while let Some(Ok(signal)) = signals.next().await {
        if let Some(outcome) = outcome_in(&signal, id, notification) {
            return outcome;
        }
    }
    Outcome::Dropped
}

fn outcome_in(signal: &Message, id: u32, notification: &Notification) -> Option<Outcome> {
    match signal.header().member()?.as_str() {
        "ActionInvoked" => {
            let (about, key): (u32, String) = signal.body().deserialize().ok()?;
            let button = notification.buttons.iter().find(|button| **button == key)?;
            (about == id).then_some(Outcome::Pressed(button))
        }
        "NotificationClosed" => {
            let (about, reason): (u32, u32) = signal.body().deserialize().ok()?;
            (about == id).then_some(if reason == CLOSED_BY_USER { Outcome::Dismissed } else { Outcome::Dropped })
        }
        _ => None,
    }
}
