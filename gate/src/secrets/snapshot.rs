//! The policy and the keys at one moment. It never changes, and a lock drops it with all that was built on it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use garita_policy::{Action, Credential, Name, Policy, ProxyUrl, Secret, Target};
use parking_lot::Mutex;
use zeroize::Zeroizing;

use super::slot::Slot;
use super::state::{Roots, Unlocked, record};
use crate::ids;
use crate::scrub::{Masks, MasksVersion};

/// An agent picks the hosts under a wildcard, so the cache needs a bound.
const MAX_CACHED_HOSTS: usize = 256;

pub struct Snapshot {
    pub policy: Arc<Policy>,
    /// The policy's `ca_files`, as they were when it was applied.
    pub roots: Roots,
    /// The key of the local CA. It signs leaves, and opens nothing outside this machine.
    pub ca_key: Arc<Secret>,
    /// The pinned SSH host keys, in the form of a known_hosts file.
    pub known_hosts: String,
    id: u64,
    slots: HashMap<Name, Arc<Slot>>,
    /// Counts the values that were fetched or minted. All snapshots share it, as they share the slots.
    tokens: Arc<AtomicU64>,
    masks: Mutex<MaskCache>,
    attachments: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
struct MaskCache {
    version: MasksVersion,
    by_host: HashMap<MaskKey, Arc<Masks>>,
    all: Option<Arc<Masks>>,
}

#[derive(PartialEq, Eq, Hash)]
struct MaskKey {
    target: Option<Target>,
    has_proxy_login: bool,
}

impl Snapshot {
    pub(super) fn new(unlocked: &Unlocked) -> Self {
        Self {
            policy: unlocked.policy.clone(),
            roots: unlocked.roots.clone(),
            ca_key: unlocked.ca_key.clone(),
            known_hosts: unlocked.text(record::KNOWN_HOSTS),
            id: ids::random(),
            slots: unlocked.slots.clone(),
            tokens: unlocked.tokens.clone(),
            masks: Mutex::default(),
            attachments: Mutex::default(),
        }
    }

    /// A channel's own state for this policy, such as its pool of connections. It is built on first use.
    pub fn attachment<T: Any + Send + Sync>(&self, build: impl FnOnce() -> T) -> Arc<T> {
        let mut attachments = self.attachments.lock();
        if let Some(known) = attachments.iter().find(|known| known.is::<T>()) {
            return known.clone().downcast().expect("its type was just checked");
        }
        let built = Arc::new(build());
        attachments.push(built.clone());
        built
    }

    pub fn has_secret(&self, credential: &Credential) -> bool {
        let is_elsewhere = credential.from.is_some() || credential.login.is_some();
        is_elsewhere || self.slot(&credential.name).is_some_and(|slot| slot.stored.load().is_some())
    }

    /// The public half of a stored private key. A key that a `from` command prints has none here.
    pub fn public_key(&self, credential: &Credential) -> Option<String> {
        if !credential.is_private_key() || credential.from.is_some() {
            return None;
        }
        let stored = self.slot(&credential.name)?.stored.load_full()?;
        garita_sshkeys::public_key(&stored).ok()
    }

    pub fn finds_secret_in(&self, text: &str) -> bool {
        self.masks_for_people().mask(text.as_bytes()).is_some()
    }

    pub(crate) fn slot(&self, name: &Name) -> Option<&Arc<Slot>> {
        self.slots.get(name)
    }

    /// Adds a fetched or minted value to the masks, those of open streams included.
    pub(crate) fn remember(&self, slot: &Slot, value: Arc<Secret>, now: Duration) {
        slot.remember(value, now);
        self.tokens.fetch_add(1, Ordering::SeqCst);
    }

    /// The user name and the password for the corporate proxy.
    pub(crate) fn proxy_login(&self) -> Option<(Vec<u8>, Arc<Secret>)> {
        let user = self.policy.upstream.proxy.as_ref()?.user.as_ref()?;
        let password = self.slot(&ProxyUrl::password_name()).and_then(|slot| slot.stored.load_full());
        let user = percent_encoding::percent_decode_str(user).collect();
        Some((user, password.unwrap_or_else(|| Arc::new(Secret::new(b"")))))
    }

    /// Whether a reply to the action could hold a secret, now or once a token has been fetched.
    pub(crate) fn reply_may_hold_secrets(&self, action: &Action) -> bool {
        let has_credentials = action.target().is_some_and(|target| self.policy.credentials_at(target).next().is_some());
        has_credentials || self.reply_may_hold_proxy_login(action)
    }

    pub(crate) fn masks_version(&self) -> MasksVersion {
        MasksVersion { snapshot: self.id, tokens: self.tokens.load(Ordering::SeqCst) }
    }

    /// Every form of every secret that is bound to the action's host.
    pub(crate) fn masks_for_reply(&self, action: &Action) -> (MasksVersion, Arc<Masks>) {
        let key =
            MaskKey { target: action.target().cloned(), has_proxy_login: self.reply_may_hold_proxy_login(action) };
        let mut cache = self.current_cache();
        if let Some(masks) = cache.by_host.get(&key) {
            return (cache.version, masks.clone());
        }
        let mut secrets = Vec::new();
        let policy = &self.policy;
        for credential in key.target.iter().flat_map(|at| policy.credentials_at(at).chain(policy.logins_at(at))) {
            secrets.extend(self.slot(&credential.name).into_iter().flat_map(|slot| slot.secrets()));
        }
        if key.has_proxy_login
            && let Some((user, password)) = self.proxy_login()
        {
            secrets.push(Secret::new(&Zeroizing::new([&user, &b":"[..], password.expose()].concat())));
        }
        let masks = Arc::new(Masks::of_every_form(&secrets));
        if cache.by_host.len() >= MAX_CACHED_HOSTS {
            cache.by_host.clear();
        }
        cache.by_host.insert(key, masks.clone());
        (cache.version, masks)
    }

    /// Every stored secret, for cards and the log.
    pub(crate) fn masks_for_people(&self) -> Arc<Masks> {
        let build = || {
            let secrets: Vec<Secret> = self.slots.values().flat_map(|slot| slot.secrets()).collect();
            Arc::new(Masks::of_raw(&secrets))
        };
        self.current_cache().all.get_or_insert_with(build).clone()
    }

    /// An unencrypted reply may be the corporate proxy's own, and its error pages repeat the login.
    fn reply_may_hold_proxy_login(&self, action: &Action) -> bool {
        action.is_unencrypted() && self.policy.upstream.proxy.as_ref().is_some_and(|proxy| proxy.user.is_some())
    }

    fn current_cache(&self) -> parking_lot::MutexGuard<'_, MaskCache> {
        let mut cache = self.masks.lock();
        let version = self.masks_version();
        if cache.version != version {
            *cache = MaskCache { version, ..MaskCache::default() };
        }
        cache
    }
}
