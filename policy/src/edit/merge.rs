//! Joins a person's draft of the policy with the changes that were applied while they wrote it.

use serde_yaml::{Mapping, Value};

use super::patch::rewrite;
use crate::error::PolicyError;
use crate::text::clean;

pub struct Merged {
    /// The draft, with the other changes written into it.
    pub text: String,
    /// The keys that both have changed in different ways, such as `hosts.other`. There the draft's value stands.
    pub conflicts: Vec<String>,
}

/// `base` is the text that the draft began as, and `current` the one that is in force now.
pub fn merge(base: &str, draft: &str, current: &str) -> Result<Merged, PolicyError> {
    let draft = clean(draft);
    let read = |text: &str| serde_yaml::from_str::<Value>(text);
    let drafted = read(&draft)?;
    let mut merger = Merger::default();
    let merged = merger.merge(Some(&read(base)?), Some(&drafted), Some(&read(current)?)).unwrap_or_default();
    let text = if merged == drafted { draft } else { rewrite(&draft, &merged)? };
    Ok(Merged { text, conflicts: merger.conflicts })
}

#[derive(Default)]
struct Merger {
    path: Vec<String>,
    conflicts: Vec<String>,
}

impl Merger {
    /// `None` stands for a key that is absent.
    fn merge(&mut self, base: Option<&Value>, draft: Option<&Value>, current: Option<&Value>) -> Option<Value> {
        if draft == base {
            return current.cloned();
        }
        if current == base || current == draft {
            return draft.cloned();
        }
        if let Some(draft) = self.as_map(draft)
            && let Some(current) = self.as_map(current)
        {
            return Some(self.merge_maps(&self.as_map(base).unwrap_or_default(), &draft, &current).into());
        }
        // The words of a command have an order. Every other list is a set.
        let is_command = self.path.last().is_some_and(|key| key == "from");
        if let Some(Value::Sequence(draft)) = draft
            && let Some(Value::Sequence(current)) = current
            && !is_command
        {
            let base = base.and_then(Value::as_sequence).map_or(&[][..], Vec::as_slice);
            let kept = draft.iter().filter(|item| current.contains(item) || !base.contains(item));
            let added = current.iter().filter(|item| !base.contains(item) && !draft.contains(item));
            return Some(kept.chain(added).cloned().collect());
        }
        self.conflicts.push(self.path.join("."));
        draft.cloned()
    }

    fn merge_maps(&mut self, base: &Mapping, draft: &Mapping, current: &Mapping) -> Mapping {
        let mut merged = Mapping::new();
        for key in draft.keys().chain(current.keys().filter(|key| !draft.contains_key(key))) {
            self.path.push(key.as_str().unwrap_or_default().to_owned());
            if let Some(value) = self.merge(base.get(key), draft.get(key), current.get(key)) {
                merged.insert(key.clone(), value);
            }
            self.path.pop();
        }
        merged
    }

    /// A section that is absent is an empty one. A credential that is absent is not.
    fn as_map(&self, value: Option<&Value>) -> Option<Mapping> {
        match value {
            Some(Value::Mapping(map)) => Some(map.clone()),
            Some(Value::Null) | None if self.path.len() <= 1 => Some(Mapping::new()),
            _ => None,
        }
    }
}
