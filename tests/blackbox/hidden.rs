//! What is hidden stays hidden under a second mount, and an agent's keys are seen by its own sessions alone.

use crate::rig::*;

/// Files in which the agents keep keys. Each path begins with the name of its agent.
const KEY_FILES: [(&str, &str); 12] = [
    (
        ".claude.json",
        r#"{"theme": "dark", "primaryApiKey": "canary", "mcpServers": {"db": {"env": {"DB": "canary"}}}}"#,
    ),
    (".claude.json.backup", "canary"),
    (".claude.json.backup.1700000000", "canary"),
    (".claude/backups/.claude.json.backup.1700000001", "canary"),
    (".claude/settings.json", r#"{"model": "opus", "env": {"ANY": "canary"}, "apiKeyHelper": "echo canary"}"#),
    (".claude/projects/app/chat.jsonl", "canary"),
    (".codex/config.toml", "[mcp_servers.db.env]\nDB = \"canary\"\n"),
    (".codex/shell_snapshots/1.sh", "export KEY=canary"),
    (".gemini/.env", "GEMINI_API_KEY=canary"),
    (".gemini/mcp-oauth-tokens.json", "canary"),
    (".gemini/extensions/db/.env", "DB=canary"),
    (".gemini/settings.json", "// It cannot be parsed.\n{\"mcpServers\": \"canary\"}"),
];
const FIND_KEYS: &str = "cd; grep -Rls canary .claude* .codex .gemini | sort";

/// A rig in which `run_as` can start a session whose command has an agent's name, or is an unknown program.
fn with_commands() -> Rig {
    let rig = Rig::new("");
    for name in ["claude", "codex", "gemini", "program"] {
        rig.write(&format!("home/project/{name}"), "#!/bin/bash\n. ./script\n");
    }
    rig.sh("chmod +x *").ok();
    rig
}

/// The script is in a file, since a command line that names an agent gets that agent's files.
fn run_as(rig: &Rig, command: &str, script: &str) -> Output {
    rig.write("home/project/script", script);
    rig.sh(&format!("garita $KEY run -- ./{command}"))
}

#[test]
fn an_agents_keys_are_seen_by_its_own_sessions_and_no_others() {
    let rig = with_commands();
    for (file, content) in KEY_FILES {
        rig.write(&format!("home/{file}"), content);
    }
    for command in ["claude", "codex", "gemini", "program"] {
        let own = KEY_FILES.iter().map(|(file, _)| *file).filter(|file| file[1..].starts_with(command));
        let mut expected: Vec<&str> = own.collect();
        expected.sort();
        assert_eq!(run_as(&rig, command, FIND_KEYS).words(), expected, "{command}");
    }
}

#[test]
fn the_link_handler_that_claude_code_registers_is_set_aside_without_a_notice() {
    let rig = with_commands();
    let script = "cd ~; mkdir -p .config .local/share/applications
        echo x | tee .config/mimeapps.list .local/share/applications/claude-code-url-handler.desktop";
    let stderr = run_as(&rig, "claude", script).stderr;
    assert!(!stderr.contains("the session wrote"), "{stderr}");
    assert!(!rig.has("home/.config/mimeapps.list"));
    assert_has(run_as(&rig, "program", script).stderr, &["the session wrote", "mimeapps.list"]);
}

#[test]
fn other_sessions_still_read_an_agents_instructions_and_plain_options() {
    let rig = with_commands();
    for (file, content) in KEY_FILES {
        rig.write(&format!("home/{file}"), content);
    }
    rig.write("home/dotfiles/instructions", "instructions\n");
    rig.write("home/.claude/skills/one", "skill\n");
    rig.sh("ln -s ~/dotfiles/instructions ~/.claude/CLAUDE.md; ln -s ../.claude/CLAUDE.md ~/.codex/AGENTS.md").ok();
    let output =
        run_as(&rig, "codex", "cd; cat .codex/AGENTS.md .claude/skills/one .claude.json .claude/settings.json");
    assert_has(output.ok(), &["instructions", "skill", "dark", "opus"]);
    assert!(!output.stderr.contains("kept in"), "{}", output.stderr);
}

#[test]
fn a_key_that_a_session_saves_reaches_no_other_agent_not_even_one_that_is_running() {
    let rig = with_commands();
    rig.write("home/.claude/settings.json", "{}");
    rig.write("home/project/script", SHELL);
    let mut running = rig.shell("exec garita $KEY run -- ./codex").start();
    assert_eq!(running.ask("echo up"), "up");

    run_as(&rig, "claude", "cd; echo canary | tee .claude.json .claude/settings.json .claude/new").ok();
    rig.write("home/.claude/outside", "canary");
    let saved = [".claude.json", ".claude/new", ".claude/outside", ".claude/settings.json"];
    assert_eq!(run_as(&rig, "claude", FIND_KEYS).words(), saved);
    assert_eq!(run_as(&rig, "codex", FIND_KEYS).ok(), "");
    assert_eq!(running.ask(&format!("({FIND_KEYS}) | wc -l")), "0");

    // Nor can another session change what the agent will find there.
    assert_has(run_as(&rig, "codex", "echo planted >~/.claude/settings.json").stderr, &["~/.claude/settings.json"]);
    assert_eq!(run_as(&rig, "claude", "cat ~/.claude/settings.json").ok(), "canary");
}

#[test]
fn settings_that_release_0_2_0_carried_over_stay_with_their_agent_alone() {
    let rig = with_commands();
    rig.write("home/.claude/settings.json", "{}");
    rig.write("home/.cache/real", "");
    for file in [".claude.json", ".claude/settings.json", ".cache/tool/file"] {
        rig.write(&format!("home/.local/share/garita/sandbox/kept/{file}"), "canary");
    }
    assert_eq!(run_as(&rig, "program", &format!("{FIND_KEYS}; cat .cache/tool/file")).ok(), "canary");
    assert_eq!(run_as(&rig, "claude", FIND_KEYS).words(), [".claude.json", ".claude/settings.json"]);
}

#[test]
fn an_agents_folder_that_is_moved_or_lies_in_the_project_gives_no_key_either() {
    let rig = with_commands();
    rig.write("home/project/dotfiles/AGENTS.md", "tracked\n");
    rig.write("home/project/dotfiles/auth.json", "canary\n");
    rig.write("home/.config/work/.claude.json", "canary\n");
    rig.sh("ln -s project/dotfiles ~/.codex").ok();
    rig.write("home/project/script", "cat dotfiles/* ~/.config/work/.claude.json 2>/dev/null; true");
    let run = |command: &str| rig.sh(&format!("CLAUDE_CONFIG_DIR=~/.config/work garita $KEY run -- {command}"));
    assert_eq!(run("bash script").words(), ["tracked", "canary", "canary"]);
    assert_eq!(run("./program").words(), ["tracked"]);
}

#[test]
fn what_is_hidden_is_hidden_under_every_mount_of_its_folder() {
    let rig = Rig::idle();
    for file in [".ssh/key", "notes/diary", "project/private"] {
        rig.write(&format!("home/{file}"), "canary");
    }
    rig.write("home/.npmrc", "//registry.example/:_authToken=canary0123456789\n");
    rig.write("home/project/code", "code\n");
    rig.write("policy.yaml", "sandbox: {hidden: [private]}");
    let paths = [
        "/mnt/all/passphrase",
        "/mnt/all/home/.ssh/key",
        "/mnt/all/home/.npmrc",
        "/mnt/all/home/notes/diary",
        "/mnt/all/home/.local/share/garita/vault.db",
        "/mnt/keys/key",
        "/mnt/notes/diary",
        "/mnt/project/private",
        "/mnt/tmp/$(basename $ROOT)/policy.yaml",
        "/mnt/wslg/socket",
    ];
    let look =
        format!("cat /mnt/project/code; for f in {}; do head -c 1 $f 2>/dev/null | wc -c; done", paths.join(" "));
    rig.write("home/project/look", look);
    let output = rig.sh_with_own_mounts(
        "mount -t tmpfs none /mnt; mkdir /mnt/{all,keys,notes,project,tmp,wslg}; echo x >/mnt/wslg/socket
         mount --bind $ROOT /mnt/all; mount --bind ~/.ssh /mnt/keys; mount --bind ~/notes /mnt/notes
         mount --bind ~/project /mnt/project; mount --rbind /tmp /mnt/tmp
         garita $KEY init >&2; garita $KEY policy apply --yes $ROOT/policy.yaml >&2
         echo $(bash look); echo $(garita $KEY run -- bash look)
         (cd /mnt/all/home/project; garita $KEY run -- sh -c 'echo $(cat code; ls -A ..)')
         cd /mnt/all/home; garita $KEY run -- true || echo refused",
    );
    let expected = [format!("code{}", " 1".repeat(paths.len())), format!("code{}", " 0".repeat(paths.len()))];
    assert_eq!(output.ok().lines().collect::<Vec<_>>(), [&expected[0], &expected[1], "code project", "refused"]);
}

#[test]
fn a_secret_in_a_relocated_settings_folder_leaves_the_other_tools_folders_ordinary() {
    let rig = Rig::new("");
    rig.write("home/settings/hub", "secret");
    rig.write("home/settings/editor/options", "");
    let script = "cat ~/settings/hub; rm -r ~/settings/editor && echo removed";
    let output = rig.session("$KEY", script).env("XDG_CONFIG_HOME", rig.home().join("settings")).finish();
    assert_eq!(output.ok(), "removed");
}

#[test]
fn tokens_are_filtered_out_of_every_dotfile_that_a_shell_names_and_scan_finds_the_rest() {
    let rig = Rig::new(DEPLOY);
    let export = "if true; then\n  export TOKEN=canary0123456789\nfi\nexport KEPT=$KEPT+\n";
    let sourced = [".secrets", ".extra", ".shell.d/work", ".config/shell/deep"];
    for file in sourced {
        rig.write(&format!("home/{file}"), export);
    }
    rig.write("home/.config/shell/main", ". \"${HOME}/.config/shell/deep\"\n");
    rig.write("home/.config/model/key", "ghp_canary0123456789abcdefghijklmnopqrstu\n");
    rig.write("home/.bashrc.old", export);
    rig.write("home/.pg_service.conf", "[shop]\npassword=canary0123456789\n");
    rig.write("home/.bundle/config", "BUNDLE_GEMS__EXAMPLE: \"me:canary0123456789\"\n");
    rig.write("home/.config/unknown/settings", "api_key: canary0123456789\n");
    rig.write(
        "home/.bashrc",
        "[ -f ~/.secrets ] && source ~/.secrets
         for file in ~/.{extra,absent} $HOME/.shell.d/*; do [ ! -f $file ] || . $file; done
         source ~/.config/shell/main
         MODEL=$(cat ~/.config/model/key)\n",
    );
    let look = "placeholder=$TOKEN; . ~/.bashrc; echo $KEPT; [ \"$TOKEN\" = \"$placeholder\" ] || echo replaced
        cd; grep -rls canary .secrets .extra .shell.d .config .bashrc.old .pg_service.conf .bundle | sort";
    assert_eq!(rig.sh(look).words().len(), 2 + 9);
    assert_eq!(rig.agent(look).words(), ["++++", ".config/unknown/settings"]);

    let found = rig.rows("garita scan --json");
    let is_hidden = |place: &str| found.iter().find(|row| row["place"] == place).unwrap()["hidden_by_run"].clone();
    assert_eq!(is_hidden("~/.secrets:2"), true);
    assert_eq!(is_hidden("~/.config/unknown/settings:1"), false);
}

#[test]
fn scan_names_each_place_of_a_token_and_a_link_uncovers_no_hidden_file() {
    let rig = Rig::new("");
    let token = "canaryQ8Zr4Lm2Xv9Tb7Nc1";
    rig.write("home/.zshrc", format!("export PGPASSWORD={token}\nalias db='psql postgres://a:{token}@db.example/b'\n"));
    rig.write("home/.config/fish/fish_variables", format!("SETUVAR --export API_TOKEN:{token}\n"));
    assert_has(rig.sh("garita scan").ok(), &[".zshrc:1  PGPASSWORD", "fish_variables:1  API_TOKEN"]);

    rig.write("home/.ssh/notes", format!("TOKEN={token}\nanother canary\n"));
    rig.sh("ln -s .ssh/notes ~/.notes").ok();
    let search = "cat ~/.zshrc ~/.notes ~/.config/fish/fish_variables | grep -c canary; true";
    assert_eq!(rig.sh(search).ok(), "5");
    assert_eq!(rig.agent(search).ok(), "0");
}
