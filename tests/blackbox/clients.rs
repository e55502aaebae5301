//! Real clients, each run against the same origin without Garita and then under `garita run` with no settings.

use std::process::Command;

use crate::rig::*;

const PUBLIC_REGISTRIES: [&str; 3] = ["registry.npmjs.org", "pypi.org", "index.crates.io"];
/// The variables from which the clients take the certificates to trust.
const CA_VARIABLES: [&str; 6] =
    ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO"];

/// A rig whose origin requires the real secret for everything but reading from a public registry.
fn rig(policy: &str) -> Rig {
    let packages = tempfile::tempdir().unwrap();
    Command::new("bash")
        .arg(source("tests/clients/toolchains.sh"))
        .arg(packages.path())
        .env("PATH", format!("{TOOLS}/bin:/usr/bin:/bin"))
        .finish()
        .ok();
    Rig::serving(policy, move |seen| {
        let login = seen.basic_login().unwrap_or_else(|| seen.header("authorization").to_owned());
        let is_read = seen.method == "GET" || seen.method == "HEAD";
        let is_public = is_read && PUBLIC_REGISTRIES.contains(&seen.host.as_str());
        if !is_public && !login.ends_with(SECRET) {
            reply(401, &[("www-authenticate", "Basic realm=\"x\"")], "")
        } else if seen.path == "/" {
            reply(200, &[], "")
        } else {
            registries::answer(seen, packages.path())
        }
    })
}

/// Asserts that the script prints the same without Garita and with it, and that it raises no card.
///
/// `$HOST` is the origin: by its own address without Garita, and by name with it. `$DIRECT_CA` is set only without
/// Garita, for the clients that must then be told which certificate to trust.
#[track_caller]
fn works_both_ways(rig: &Rig, script: &str, expected: &str) {
    let mut direct = rig.shell(&format!(
        "HOME=$ROOT/direct
         mkdir $HOME
         cp -r . $HOME/project
         cd $HOME/project
         {script}"
    ));
    let ca = rig.root.join("origin-ca.pem");
    for name in CA_VARIABLES {
        direct.env(name, &ca);
    }
    direct.env("DIRECT_CA", &ca).env("TOKEN", SECRET).env("HOST", format!("localhost:{}", rig.origin.port));
    assert_eq!(direct.finish().ok(), expected, "without Garita");

    assert_eq!(rig.session("$KEY", script).env("HOST", "api.example").finish().ok(), expected, "with Garita");
    assert!(rig.results().contains(&"200".into()));
    let cards = rig.cards_raised();
    assert!(cards.is_empty(), "{cards:?}");
}

#[test]
fn curl_and_wget() {
    let script = r#"call https://$HOST/
        wget -q ${DIRECT_CA:+--ca-certificate $DIRECT_CA} -O- \
            --header "Authorization: Bearer $TOKEN" https://$HOST/user"#;
    works_both_ways(&rig(DEPLOY), script, "200\n{\"login\":\"test\"}");
}

#[test]
fn python_with_requests_httpx_and_strict_tls() {
    let rig = rig(DEPLOY);
    rig.add_client("http_clients.py");
    let script = "for library in requests httpx urllib; do python http_clients.py $library https://$HOST/; done";
    works_both_ways(&rig, script, "200\n200\n200");
}

#[test]
fn node_with_fetch_and_axios() {
    let rig = rig(DEPLOY);
    rig.add_client("http_clients.cjs");
    let script = format!(
        "export NODE_PATH={TOOLS}/node_modules
         for library in fetch axios; do node http_clients.cjs $library https://$HOST/; done"
    );
    works_both_ways(&rig, &script, "200\n200");
}

#[test]
fn an_older_node() {
    let rig = rig(DEPLOY);
    rig.add_client("http_clients.cjs");
    works_both_ways(&rig, &format!("{TOOLS}/node20/bin/node http_clients.cjs fetch https://$HOST/ 2>&1"), "200");
}

#[test]
fn yarn() {
    let script = r#"set -e
        echo '{"name": "app"}' >package.json
        export YARN_NPM_REGISTRY_SERVER=https://$HOST YARN_NPM_AUTH_TOKEN=$TOKEN YARN_NPM_ALWAYS_AUTH=1
        export YARN_ENABLE_TELEMETRY=0 YARN_NPM_MINIMAL_AGE_GATE=0
        yarn add tiny >&2
        yarn node -p 'require("tiny")'"#;
    works_both_ways(&rig(DEPLOY), script, "built");
}

#[test]
fn php_with_its_streams() {
    let script = r#"php -r '
        $context = stream_context_create(["http" => ["header" => "Authorization: Bearer " . getenv("TOKEN")]]);
        echo file_get_contents("https://" . getenv("HOST") . "/user", false, $context);'"#;
    works_both_ways(&rig(DEPLOY), script, r#"{"login":"test"}"#);
}

#[test]
fn chromium_trusts_garita_and_sees_none_of_the_persons_own_database() {
    let rig = Rig::serving(&format!("{DEPLOY}hosts: {{other: deny}}"), |_| {
        reply(200, &[("content-type", "text/html")], "<p>the page</p>")
    });
    rig.write("home/.pki/nssdb/key4.db", "the person's keys");
    let open = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
        --dump-dom https://api.example/";
    let output = rig.agent(&format!("ls ~/.pki/nssdb; {open}"));
    assert!(output.ok().starts_with("cert9.db\n<"), "{}", output.ok());
    assert_has(output.ok(), &["<p>the page</p>"]);
    assert!(!output.stderr.contains(".pki"), "{}", output.stderr);

    // Chromium's number for an unknown authority is -202.
    let without_database = rig.agent(&format!("rm ~/.pki/nssdb/cert9.db; {open}"));
    assert_has(&without_database.stderr, &["net_error -202"]);
    assert!(!without_database.stdout.contains("the page"));
}

#[test]
fn go() {
    let rig = rig(DEPLOY);
    // Building the standard library takes longer than any test may, so the installer has done that.
    works_both_ways(&rig, &format!("{TOOLS}/bin/go-get https://$HOST/"), "200");
}

#[test]
fn java() {
    let rig = rig(DEPLOY);
    rig.add_client("Get.java");
    let script = "if [ $DIRECT_CA ]; then
            keytool -importcert -noprompt -file $DIRECT_CA -keystore store -storetype jks -storepass changeit
            trust=-Djavax.net.ssl.trustStore=store
        fi
        java $trust Get.java https://$HOST/ 2>&1";
    works_both_ways(&rig, script, "200");
}

#[test]
fn npm_pip_uv_and_cargo_install_from_a_private_registry() {
    let script = r#"set -e
        echo "//$HOST/:_authToken=$TOKEN" >.npmrc
        npm install -s --no-audit --registry https://$HOST tiny
        node -p 'require("tiny")'

        index="https://me:${TOKEN//\//%2F}@$HOST/simple"
        pip install -q --target by-pip --index-url $index tiny
        (cd by-pip; python -c 'import tiny; print(tiny.WORD)')
        uv pip install -q --target by-uv --index-url $index tiny
        (cd by-uv; python -c 'import tiny; print(tiny.WORD)')

        export CARGO_REGISTRIES_OWN_INDEX=sparse+https://$HOST/
        export CARGO_REGISTRIES_OWN_TOKEN=$TOKEN
        export CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token
        cargo new -q --vcs none app
        cd app
        echo 'tiny = { version = "1", registry = "own" }' >>Cargo.toml
        echo 'fn main() { println!("{}", tiny::WORD) }' >src/main.rs
        cargo run -q"#;
    works_both_ways(&rig(DEPLOY), script, "built\nbuilt\nbuilt\nbuilt");
}

#[test]
fn public_packages_are_downloaded_once_and_no_session_writes_the_real_caches() {
    let rig = rig("");
    let install = r#"set -e
        cd $(mktemp -d)
        echo '{}' >package.json
        npm install -s --no-audit --prefer-offline tiny
        pip install -q --target by-pip tiny
        uv pip install -q --target by-uv tiny
        cargo new -q --vcs none app
        cd app
        echo 'tiny = "1"' >>Cargo.toml
        cargo build -q"#;
    let downloads = || rig.origin.requests().iter().filter(|request| request.starts_with("GET /download/")).count();
    rig.write("home/.cargo/config.toml", "");
    rig.write("home/.cache/keep", "");

    let first_session = rig.agent(install);
    first_session.ok();
    assert!(!first_session.stderr.contains("the session wrote"));
    let after_first_session = downloads();
    assert!(after_first_session >= 4, "{:?}", rig.origin.requests());
    rig.agent(install).ok();
    assert_eq!(downloads(), after_first_session, "{:?}", rig.origin.requests());
    assert_eq!(rig.sh("find ~/.cargo ~/.cache ~/.npm -type f 2>/dev/null | wc -l").ok(), "2");

    // What the person has in their own caches serves a session too.
    rig.sh("garita clean").ok();
    rig.sh(&format!("eval \"$(garita env)\"; export TMPDIR=$ROOT; {install}")).ok();
    let after_own_install = downloads();
    assert!(after_own_install > after_first_session);
    rig.agent(install).ok();
    assert_eq!(downloads(), after_own_install);
}

#[test]
fn kubectl() {
    let rig = rig("credentials:\n  cluster: {service: kubernetes, hosts: [api.example]}");
    let script = "server=${DIRECT_CA:+--server https://$HOST --token $TOKEN --certificate-authority $DIRECT_CA}
        kubectl $server get --raw /version";
    works_both_ways(&rig, script, r#"{"gitVersion":"v1.0.0"}"#);
}

#[test]
fn npm_and_kubectl_find_each_of_a_sessions_registries_and_clusters() {
    let rig = rig("credentials:
  npm: {service: npm}
  packages: {service: npm, hosts: [api.example], env: PACKAGES_TOKEN}
  live: {service: kubernetes, hosts: [other.example]}
  staging: {service: kubernetes, hosts: [git.example], env: STAGING_TOKEN}");
    let script = "set -e
        for host in registry.npmjs.org api.example; do npm view -s tiny name --registry https://$host; done
        for name in live staging; do kubectl --context $name get --raw /version >/dev/null; done";
    assert_eq!(rig.agent(script).words(), ["tiny", "tiny"]);
    let with_secret = rig.origin.seen().into_iter().filter(|seen| seen.header("authorization").ends_with(SECRET));
    let mut hosts: Vec<String> = with_secret.map(|seen| seen.host).collect();
    hosts.dedup();
    assert_eq!(hosts, ["registry.npmjs.org", "api.example", "other.example", "git.example"]);

    let list = "cut -d/ -f3 $NPM_CONFIG_GLOBALCONFIG; kubectl config get-contexts -o name";
    assert_eq!(rig.session("$KEY --with packages --with staging", list).finish().words(), ["api.example", "staging"]);
}

#[test]
fn gh_reads_freely_opens_a_pull_request_with_one_card_and_lifts_no_protection() {
    let rig = rig("credentials:\n  github: {service: github}");
    let read = "if [ $DIRECT_CA ]; then
            base_url=https://$HOST/
            export GH_TOKEN=$TOKEN GH_ENTERPRISE_TOKEN=$TOKEN
        fi
        gh api ${base_url}user -q .login";
    works_both_ways(&rig, read, "test");

    let job = rig.start_agent(
        "git init -q
         git remote add origin https://github.com/team/app
         git commit -qm a --allow-empty
         gh pr create -R team/app -H topic -B main -t 'Fix it' -b Because",
    );
    let (output, cards) = rig.approve_all(job);
    assert_has(output.ok(), &["pull/1"]);
    assert_eq!(cards.len(), 1, "{cards:?}");
    assert_has(text(&cards[0]["detail"]), &["GraphQL mutation createPullRequest", "input.title: \"Fix it\""]);
    for call in [
        "-X DELETE repos/team/app",
        "-X DELETE repos/team/app/branches/release/1/protection",
        "user/keys -f key=x",
        "repos/team/app/keys -f key=x",
        "graphql -f query='mutation { a: deleteBranchProtectionRule(input: {}) { x } }'",
    ] {
        assert_has(rig.agent(&format!("gh api {call}")).failed(), &["No approval can override"]);
    }
    assert_eq!(rig.cards_raised(), ["POST https://api.github.com/graphql"]);
}

#[test]
fn each_publish_is_one_card_that_names_its_package_and_version() {
    let rig = rig("credentials:\n  npm: {service: npm}\n  pypi: {service: pypi}\n  crates: {service: crates}");
    rig.write("home/project/package.json", r#"{"name": "@team/app", "version": "2.1.0"}"#);
    // cargo would wait for its crate to appear in the index, so it is ended once the script's input closes.
    let script = r#"set -e
        npm publish -s
        pip download -q tiny
        twine upload --disable-progress-bar *.whl
        cargo new -q --vcs none me
        cd me
        printf '[package]\nname = "me"\nversion = "0.3.0"\n' >Cargo.toml
        cargo publish -q --no-verify &
        read
        kill $!"#;
    let job = rig.start_agent(script);
    for headline in
        ["Publish the npm package @team/app 2.1.0", "Publish the Python package tiny 1.0", "Publish the crate me 0.3.0"]
    {
        assert_has(text(&rig.approve()["detail"]), &[headline]);
    }
    wait_until("each has succeeded", || {
        let activity = rig.activity();
        activity.iter().filter(|row| !row["approval"].is_null() && row["result"] == 200).count() == 3
    });
    job.finish();
    assert_eq!(rig.cards_raised().len(), 3);
}

#[test]
fn the_anthropic_and_openai_sdks() {
    let policy = "credentials:\n  anthropic: {service: anthropic}\n  openai: {service: openai}";
    let rig = Rig::serving(policy, |seen| model::answer(seen, ""));
    rig.add_client("model_sdks.py");
    let script = "if [ $DIRECT_CA ]; then
            export ANTHROPIC_API_KEY=$TOKEN ANTHROPIC_BASE_URL=https://$HOST
            export OPENAI_API_KEY=$TOKEN OPENAI_BASE_URL=https://$HOST/v1
        fi
        python model_sdks.py anthropic
        python model_sdks.py openai";
    works_both_ways(&rig, script, &[model::ANSWER; 2].join("\n"));
}
