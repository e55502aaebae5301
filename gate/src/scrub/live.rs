//! Masks that follow the vault, so that a long stream also hides a secret that is set, fetched or minted later.

use std::sync::Arc;

use super::masks::Masks;

/// Changes whenever a host's masks may have changed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct MasksVersion {
    pub snapshot: u64,
    pub tokens: u64,
}

pub(crate) trait MaskSource: Send + Sync {
    /// The current masks, unless they are still those of `known`.
    fn masks_after(&self, known: MasksVersion) -> Option<(MasksVersion, Arc<Masks>)>;
}

#[derive(Clone)]
pub struct LiveMasks {
    masks: Arc<Masks>,
    version: MasksVersion,
    source: Option<Arc<dyn MaskSource>>,
}

impl LiveMasks {
    pub(crate) fn new(masks: Arc<Masks>, version: MasksVersion, source: Arc<dyn MaskSource>) -> Self {
        Self { masks, version, source: Some(source) }
    }

    /// Masks that never change, for testing a scrubber with no gate behind it.
    pub fn fixed(masks: Arc<Masks>) -> Self {
        Self { masks, version: MasksVersion::default(), source: None }
    }

    /// Every secret that the host has had since the stream began. One that was removed meanwhile stays masked.
    pub fn current(&mut self) -> &Masks {
        if let Some((version, newer)) = self.source.as_ref().and_then(|source| source.masks_after(self.version)) {
            self.masks = if newer.includes(&self.masks) { newer } else { Arc::new(newer.union(&self.masks)) };
            self.version = version;
        }
        &self.masks
    }
}
