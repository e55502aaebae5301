//! The manual is run: each `sh` block in order, and each `yaml` block as a policy.

use std::fs;

use crate::rig::*;

fn pages() -> Vec<String> {
    let mut pages = vec![fs::read_to_string(source("README.md")).unwrap()];
    for entry in fs::read_dir(source("docs")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(fs::read_to_string(path).unwrap());
        }
    }
    pages
}

/// Each part of the text that stands between a pair of these marks.
fn enclosed<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(mark).skip(1).step_by(2)
}

fn code_blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    enclosed(page, "```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_manuals_commands_run_and_its_policies_load() {
    // What a reader would type at the prompts comes from files. An agent only says its version.
    let prelude = format!(
        r#"set -e; garita() {{
            case $1 in run) set -- "$@" --version;; esac
            echo ghp_{} | command garita $KEY "$@"
        }}"#,
        "a1B2".repeat(9)
    );
    let mut script_count = 0;
    let mut policy_count = 0;
    for page in pages() {
        let scripts = code_blocks(&page, "sh");
        let policies = code_blocks(&page, "yaml");
        if scripts.is_empty() && policies.is_empty() {
            continue;
        }
        let rig = Rig::new("");
        // In reverse, so that the page's first policy is in the file when its commands run.
        for policy in policies.iter().rev() {
            rig.write("home/project/policy.yaml", policy);
            rig.sh("garita policy check policy.yaml").ok();
        }
        rig.sh(&format!("{prelude}\n{}", scripts.concat())).ok();
        script_count += scripts.len();
        policy_count += policies.len();
    }
    assert!(script_count >= 8);
    assert!(policy_count >= 3);
}

#[test]
fn the_manual_covers_each_command_and_the_threat_model_names_real_tests() {
    let reference = fs::read_to_string(source("docs/commands.md")).unwrap();
    let listed = Rig::idle().sh(r"garita --help | sed -n '/^Commands/,/^  help/s/^  \([a-z-]\+\) .*/\1/p'");
    let commands: Vec<&str> = listed.words().into_iter().filter(|command| *command != "help").collect();
    assert!(commands.len() > 20);
    for command in commands {
        assert_has(&reference, &[&format!("`{command}")]);
    }

    let threat_model = fs::read_to_string(source("docs/threat-model.md")).unwrap();
    let tests: Vec<(&str, &str)> = enclosed(&threat_model, "`").filter_map(|code| code.split_once("::")).collect();
    assert!(tests.len() > 20);
    for (file, test) in tests {
        let code = fs::read_to_string(source(&format!("tests/blackbox/{file}.rs"))).unwrap_or_default();
        assert!(code.contains(&format!("fn {test}")), "there is no test {file}::{test}");
    }
}
