//! The files in a project that would run later and outside. The list is data, in `presets/project.yaml`.

use std::path::PathBuf;

pub fn guarded() -> Vec<PathBuf> {
    serde_yaml::from_str(include_str!("presets/project.yaml")).expect("every confined session loads this preset")
}
