//! The built-in presets for services.

use crate::rig::*;

#[test]
fn every_preset_loads_beside_the_others_and_names_its_sources() {
    let presets = &*garita_policy::presets::SERVICES;
    assert!(presets.len() >= 40 && presets.values().all(|preset| !preset.sources.is_empty() && !preset.env.is_empty()));
    let hosts =
        |preset: &garita_policy::presets::Service| if preset.hosts.is_empty() { ", hosts: [git.example]" } else { "" };
    let entries: String =
        presets.iter().map(|(name, preset)| format!("  {name}: {{service: {name}{}}}\n", hosts(preset))).collect();
    let policy = garita_policy::Policy::parse(&format!("credentials:\n{entries}"), &[0; 32]).unwrap();
    for credential in policy.credentials() {
        assert!(credential.placeholder.starts_with(&credential.preset.shape.prefix));
        assert_eq!(policy.placeholders_in(credential.placeholder.as_bytes()).next().unwrap().name, credential.name);
    }
}
