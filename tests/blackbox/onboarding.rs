//! The first five minutes: `scan`, `import`, `doctor`, and three commands from nothing to a push.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::rig::git::GitHost;
use crate::rig::terminal::Terminal;
use crate::rig::*;

const GITHUB: &str = "ghp_Zq81hT5vLw0Kd93mXc27Rb64Zq81hT5vLw0K";
const OTHER: &str = "Zq81hT5vLw0Kd93mXc27Rb64";

#[test]
fn scan_finds_each_kind_of_store_and_prints_no_value() {
    let rig = Rig::idle();
    let files = [
        (".bashrc", format!("export GH_TOKEN={GITHUB}\n"), true),
        (".config/gh/hosts.yml", format!("github.com:\n    oauth_token: {GITHUB}\n"), true),
        (".aws/credentials", format!("[default]\naws_secret_access_key = {OTHER}\n"), true),
        (".npmrc", format!("//registry.example/:_authToken={OTHER}\n"), true),
        (".netrc", format!("machine a.example login me password {OTHER}\n"), true),
        (".git-credentials", format!("https://me:{GITHUB}@github.com\n"), true),
        (".docker/config.json", format!(r#"{{"auths":{{"a.example":{{"auth":"{OTHER}"}}}}}}"#), true),
        (".kube/config", format!("users:\n- name: me\n  user:\n    token: {OTHER}\n"), true),
        (".claude.json", format!(r#"{{"mcpServers":{{"a":{{"env":{{"API_KEY":"{OTHER}"}}}}}}}}"#), false),
        ("project/api/.env.local", format!("A=1\nSTRIPE_SECRET={OTHER}\n"), false),
    ];
    for (file, content, _) in &files {
        rig.write(&format!("home/{file}"), content);
    }
    rig.sh("mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id").ok();
    let scans = "ssh-add -q ~/.ssh/id; garita scan --json; garita scan >&2";
    let output = rig.sh(&format!("GITHUB_TOKEN={GITHUB} ssh-agent sh -c '{scans}'"));
    let rows: Vec<serde_json::Value> = output.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut expected = vec![("environment", true), (".ssh/id", true), ("ssh-agent", true)];
    expected.extend(files.iter().map(|(file, _, is_hidden)| (file.trim_start_matches("project/"), *is_hidden)));
    for (place, is_hidden) in expected {
        let row = rows.iter().find(|row| text(&row["place"]).contains(place));
        let row = row.unwrap_or_else(|| panic!("{place} is not in {rows:?}"));
        assert!(row["hidden_by_run"] == is_hidden && text(&row["fix"]).contains("garita "), "{row}");
    }
    assert_has(
        &output.stderr,
        &["api/.env.local:2", "acts as you at GitHub", "printenv GITHUB_TOKEN | garita add github", "Found 13"],
    );
    assert!(!output.stdout.contains("Zq81") && !output.stderr.contains("Zq81"));
    assert!(!rig.state().exists(), "scan needs no vault");
}

#[test]
fn scan_lists_the_keys_in_the_agents_own_files() {
    let rig = Rig::idle();
    let server = format!(r#"{{"mcpServers": {{"a": {{"env": {{"SEARCH_API_KEY": "{OTHER}"}}}}}}}}"#);
    let login = format!(r#"[{{"token": {{"accessToken": "{OTHER}", "refreshToken": "{OTHER}2"}}}}]"#);
    let primary = format!("{{\n  \"primaryApiKey\": \"sk-ant-api03-{OTHER}\"\n}}");
    let files = [
        (".claude.json", primary.clone(), "primaryApiKey"),
        (".claude.json.backup", primary.clone(), "primaryApiKey"),
        (".claude/backups/.claude.json.backup.1", primary, "primaryApiKey"),
        (".claude/settings.json", server.clone(), "SEARCH_API_KEY"),
        (".codex/auth.json", format!(r#"{{"OPENAI_API_KEY": "sk-proj-{OTHER}"}}"#), "OPENAI_API_KEY"),
        (".codex/config.toml", format!("[mcp_servers.a]\nenv = {{ A_TOKEN = \"{OTHER}\" }}\n"), "A_TOKEN"),
        (".gemini/.env", format!("GEMINI_API_KEY=AIza{OTHER}\n"), "GEMINI_API_KEY"),
        (".gemini/settings.json", server, "SEARCH_API_KEY"),
        (".gemini/gemini-credentials.json", format!("{0}:{0}:{0}", "0f".repeat(16)), "encrypted keys"),
        (".gemini/mcp-oauth-tokens.json", login.clone(), "refreshToken"),
        (".gemini/a2a-oauth-tokens.json", login, "refreshToken"),
    ];
    for (file, content, _) in &files {
        rig.write(&format!("home/{file}"), content);
    }
    let rows = rig.rows("garita scan --json");
    for (file, _, name) in files {
        let is_in_file = |place: &str| place.split(':').next() == Some(&format!("~/{file}"));
        let row = rows.iter().find(|row| is_in_file(text(&row["place"])) && row["name"] == name);
        let row = row.unwrap_or_else(|| panic!("{file} is not in {rows:?}"));
        // A placeholder in a login's file would log the agent out.
        let should_be_imported = ["SEARCH_API_KEY", "A_TOKEN"].contains(&name);
        assert_eq!(text(&row["fix"]).starts_with("garita import"), should_be_imported, "{row}");
        assert_eq!(row["hidden_by_run"], text(&row["fix"]).contains("gets a placeholder"), "{row}");
    }
    assert_has(rig.sh("garita scan").ok(), &["but not from its own agent"]);
}

#[test]
fn import_changes_only_the_values_and_they_work_from_the_vault() {
    let rig = Rig::new("");
    let before = format!(
        "\u{feff}# mine\r\nexport GH_TOKEN = \"{GITHUB}\"  # note\r\n\r\nAGAIN={GITHUB}\r\nMY_SECRET={OTHER}\r\nDB=mysql://u:{OTHER}@db.example/x"
    );
    rig.write("home/project/real.env", &before);
    rig.sh("chmod 640 real.env; ln -s real.env .env").ok();
    assert_has(&rig.agent("true").stderr, &[".env seems to hold a live token"]);
    assert_has(rig.sh("garita $KEY import .env").failed(), &["--yes"]);
    assert_has(
        rig.sh("garita $KEY import --yes .env").ok(),
        &["GH_TOKEN is now the credential github", "MY_SECRET: left", "DB: left"],
    );
    let placeholder = text(&rig.rows("garita list --json")[0]["placeholder"]).to_owned();
    assert_eq!(rig.read("home/project/real.env"), before.replace(GITHUB, &placeholder));
    assert!(!rig.agent("true").stderr.contains("live token"), "what the import left is not brought up again");
    assert_eq!(rig.sh("stat -c %a real.env; test -L .env; ls -A | wc -l").words(), ["640", "2"]);
    rig.agent(&format!("TOKEN={placeholder} call https://api.github.com/")).ok();
    assert_eq!(rig.origin.seen()[0].header("authorization"), format!("Bearer {GITHUB}"));

    rig.write("home/project/more.env", format!("A_TOKEN={GITHUB}\nB_TOKEN={GITHUB}2\n"));
    rig.sh("garita $KEY import --yes more.env").ok();
    assert_eq!(
        rig.rows("garita list --json").iter().map(|row| text(&row["name"]).to_owned()).collect::<Vec<_>>(),
        ["github", "github-2"]
    );
    assert!(!rig.read("home/project/more.env").contains("Zq81"));

    rig.sh(&format!("echo A_TOKEN={GITHUB}3 >>more.env")).ok();
    assert_has(&rig.agent("true").stderr, &["more.env seems to hold a live token"]);
}

#[test]
fn import_pairs_aws_keys_by_profile_and_asks_about_what_it_does_not_know() {
    let rig = Rig::new("");
    let profile = |name: &str, n| {
        format!("[{name}]\nAWS_Secret_Access_Key = {OTHER}{n}\naws_access_key_id=AKIA234567ABCDEFGHI{n}\nregion = x\n")
    };
    rig.write("home/.aws/credentials", profile("default", 1) + &profile("work", 2));
    rig.sh("garita $KEY import --yes ~/.aws/credentials").ok();
    assert_eq!(rig.read("home/.aws/credentials").matches("garita").count(), 4);

    rig.write("home/project/.env", format!("SEARCH_API_KEY={OTHER}\n"));
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY import .env");
    for (question, answer) in [("Its host", "api.example"), ("Where it goes", "header:x-key"), ("Store these", "y")] {
        terminal.shows(question);
        terminal.type_line(answer);
    }
    terminal.shows("is now the credential search-api-key");
    rig.agent(". ./.env; TOKEN=none call https://api.example/ -H \"X-Key: $SEARCH_API_KEY\"").ok();
    assert_eq!(rig.origin.seen()[0].header("x-key"), OTHER);
}

#[test]
fn yes_takes_the_suggested_host_and_neither_yes_nor_no_is_taken_for_a_host() {
    let rig = Rig::new("");
    let settings =
        format!("A_TOKEN={OTHER}1\nB_TOKEN={OTHER}2\nDEPLOY_URL=https://api.example\nDEPLOY_TOKEN={OTHER}\n");
    rig.write("home/project/.env", settings);
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY import .env");
    for (question, answer) in [
        ("A_TOKEN looks like", "n"),
        ("B_TOKEN looks like", "y"),
        ("type the name of the host", ""),
        ("y for api.example", "Y"),
        ("Where it goes", ""),
        ("Store these", "y"),
    ] {
        terminal.shows(question);
        terminal.type_line(answer);
    }
    terminal.shows("is now the credential");
    assert_eq!(rig.read("home/project/.env").matches(OTHER).count(), 2);
    rig.agent(". ./.env; TOKEN=$DEPLOY_TOKEN call https://api.example/").ok();
    assert_eq!(rig.origin.seen()[0].header("authorization"), format!("Bearer {OTHER}"));
}

#[test]
fn doctor_tries_each_part_and_gives_a_fix_for_what_fails() {
    let rig = Rig::new(DEPLOY);
    let files_before = rig.sh("ls -A").ok().to_owned();
    let report = rig.sh("garita doctor");
    report.failed();
    assert_eq!(rig.sh("ls -A").ok(), files_before, "its trial session leaves nothing in the working folder");
    assert_has(
        &report.stdout,
        &[
            "✓ Daemon",
            "✓ Confinement",
            "✗ Notifications",
            "garita watch",
            "✓ Pinentry",
            "✓ Certificates",
            "✓ SSH",
            "✓ Log",
        ],
    );
    let report = rig.sh("unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; PATH=$ROOT/bin garita doctor'");
    assert_has(&report.stdout, &["✗ Confinement", "sysctl", "✗ Pinentry", "install pinentry"]);
    assert_has(
        rig.sh("garita doctor --apparmor-profile").ok(),
        &[&format!("\"{}/bin/garita\"", rig.root.display()), "userns,"],
    );
}

#[test]
fn colour_is_for_terminals_that_want_it_and_completions_complete() {
    let rig = Rig::new(DEPLOY);
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita list; NO_COLOR=1 garita list");
    terminal.shows_times("TOKEN", 2);
    assert_eq!(terminal.tmux(&["capture-pane", "-pe"]).matches("\u{1b}[1mNAME").count(), 1);
    assert!(!rig.sh("garita list").ok().contains('\u{1b}'));
    assert_eq!(rig.sh(". <(garita completions bash); COMP_WORDS=(garita revo) COMP_CWORD=1; _garita garita revo garita; echo $COMPREPLY").ok(), "revoke");
}

#[test]
fn add_run_and_approve_lead_from_nothing_to_a_push() {
    let host = GitHost::new();
    let rig = Rig::bare(move |seen| host.answer(seen));
    rig.shell("garita $KEY add github").input(SECRET).ok();
    // This only stands the local server in for GitHub.
    rig.apply(rig.sh("garita policy show").ok());
    rig.sh("git init -q; git commit -qm first --allow-empty; git remote add origin git@github.com:team/app.git").ok();
    let job = rig.start_agent("git push -u origin main; env; cat .git/config");
    rig.approve();
    assert!(!job.finish().ok().contains(SECRET));
    assert_eq!(rig.sh("git rev-parse origin/main").ok(), rig.sh("git rev-parse HEAD").ok());
}

#[test]
fn import_binds_a_token_to_the_host_that_its_file_names() {
    let rig = Rig::new("");
    let token = format!("npm_{OTHER}");
    rig.write("home/project/.npmrc", format!("//api.example/:_authToken={token}\n"));
    assert_has(rig.sh("garita $KEY import --yes .npmrc").ok(), &["for api.example"]);
    assert!(!rig.read("home/project/.npmrc").contains(OTHER));

    rig.agent("npm whoami --registry https://api.example/");
    assert_eq!(rig.origin.seen().last().unwrap().header("authorization"), format!("Bearer {token}"));
    let to_public_registry = "TOKEN=$(cut -d= -f2 .npmrc); call https://registry.npmjs.org/-/whoami";
    assert_eq!(rig.agent(to_public_registry).ok(), "wrong_host");
}

#[test]
fn import_gives_a_stored_token_a_second_credential_only_for_a_host_that_the_file_names() {
    let rig = Rig::new("");
    let import = |content: String| {
        rig.write("home/project/tokens", content);
        rig.sh("garita $KEY import --yes tokens").ok();
        rig.rows("garita list --json").iter().map(|row| row["hosts"][0].clone()).collect::<Vec<_>>()
    };
    assert_eq!(import(format!("GH_HOST=git.example\nGH_TOKEN={GITHUB}\n")), ["git.example"]);
    assert_eq!(import(format!("GH_TOKEN={GITHUB}\n")), ["git.example"]);
    assert_eq!(import(format!("//other.example/:_authToken={GITHUB}\n")), ["git.example", "other.example"]);
}

#[test]
fn a_placeholder_has_its_tokens_prefix_and_works_after_the_prefix_has_changed() {
    let rig = Rig::new("credentials:\n  stripe: {service: stripe, hosts: [api.example]}\n");
    let placeholder = || text(&rig.rows("garita list --json")[0]["placeholder"]).to_owned();
    let live = placeholder();
    assert!(live.starts_with("sk_live_garita"));

    let test_key = format!("sk_test_{OTHER}");
    rig.set_secret("stripe", &test_key);
    let test = placeholder();
    assert!(test.starts_with("sk_test_garita"));
    rig.agent(&format!("TOKEN={live} call https://api.example/; curl -sS -u {test}: https://api.example/")).ok();
    let seen = rig.origin.seen();
    assert_eq!(seen[0].header("authorization"), format!("Bearer {test_key}"));
    assert_eq!(seen[1].header("authorization"), format!("Basic {}", BASE64_STANDARD.encode(format!("{test_key}:"))));

    rig.set_secret("stripe", &format!("sk_live_{OTHER}"));
    assert_eq!(placeholder(), live);
}

#[test]
fn import_refuses_a_file_with_too_many_tokens_and_leaves_it_alone() {
    let rig = Rig::idle();
    let content: String =
        (0..20_000).map(|n| format!("A{n}_TOKEN={GITHUB}{n}\nA{n}_URL=https://a.example\n")).collect();
    rig.write("home/project/.env", &content);
    assert_has(rig.sh("garita $KEY import --yes .env").failed(), &["limit of 200 tokens"]);
    assert_eq!(rig.read("home/project/.env"), content);
}
