//! A session's storage: temporary folders, caches wherever they are, devices, and the space that it leaves.

use crate::rig::*;

/// The user that runs the tests, which may open `/dev/fuse` where the test user may not.
fn own_user() -> (u32, u32) {
    (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
}

#[test]
fn the_temporary_folders_are_on_the_disk_of_the_state_and_end_with_the_session() {
    let rig = Rig::new("");
    let blocks_of_disk = rig.sh("stat -fc %b ~/.local/share/garita");
    let mut session =
        rig.start_agent(&format!("for d in /tmp /var/tmp; do echo $(stat -fc %b $d; stat -c %a $d); done; {SHELL}"));
    assert_eq!([session.line(), session.line()], [(); 2].map(|()| format!("{} 1777", blocks_of_disk.ok())));
    assert_eq!(
        session.ask("mkdir /tmp/closed; touch /tmp/closed/marker /var/tmp/marker; chmod 0 /tmp/closed; echo $?"),
        "0"
    );
    let count =
        || rig.sh("find ~/.local/share/garita -name marker -o -name closed 2>/dev/null | wc -l").ok().to_owned();
    assert_eq!(count(), "2");
    session.finish().ok();
    wait_until("they are removed", || count() == "0");
}

#[test]
fn tmpdir_is_respected_where_the_session_can_write_it() {
    let rig = Rig::new("");
    rig.sh("mkdir scratch ~/.scratch ~/hidden ~/library").ok();
    let root = rig.root.display();
    for (given, expected) in [
        ("$PWD/scratch", format!("{root}/home/project/scratch")),
        ("~/.scratch", format!("{root}/home/.scratch")),
        ("/var/tmp/user/1000", "/var/tmp/user/1000".into()),
        ("~/hidden", "/tmp".into()),
        ("~/library", "/tmp".into()),
        ("/usr", "/tmp".into()),
        ("/gone", "/tmp".into()),
    ] {
        let used = rig.sh(&format!("TMPDIR={given} garita $KEY run --read ~/library -- sh -c 'dirname $(mktemp)'"));
        assert_eq!(used.ok(), expected, "{given}");
    }
}

#[test]
fn caches_outside_home_are_copy_on_write_and_carry_over() {
    let rig = Rig::new("");
    rig.write("disk/cargo/registry/crate", "real\n");
    rig.write("disk/cargo/credentials.toml", "canary\n");
    rig.write("disk/linked/old", "real\n");
    rig.sh("ln -s $ROOT/disk/linked ~/.npm").ok();
    let variables = "export CARGO_HOME=$ROOT/disk/cargo GOCACHE=$ROOT/disk/go GEM_HOME=~/gems";
    let run = |script: &str| rig.sh(&format!("{variables}; garita $KEY run -- bash -ec '{script}'"));
    let files = "$CARGO_HOME/{registry/crate,.package-cache} $GOCACHE/new $GEM_HOME/new ~/.npm/old";
    let first = run(&format!("for f in {files} $CARGO_HOME/config.toml; do echo session >$f; done"));
    first.ok();
    assert_has(&first.stderr, &["disk/cargo/config.toml", "kept in"]);
    assert_eq!(run(&format!("cat {files}; ls $CARGO_HOME")).words().join(" "), "session ".repeat(5) + "registry");
    assert_eq!(rig.sh("cd $ROOT; cat $(find disk home/gems -type f | sort)").words(), ["canary", "real", "real"]);
}

#[test]
fn a_cache_in_the_project_is_the_real_one_and_a_link_there_uncovers_nothing() {
    let rig = Rig::new("");
    rig.write("home/notes/diary", "canary");
    rig.sh("mkdir cargo; ln -s ~/notes cache").ok();
    let variables = "CARGO_HOME=$PWD/cargo XDG_CACHE_HOME=$PWD/cache";
    let script = "echo real >cargo/file; cat cache/diary ~/notes/diary 2>/dev/null; true";
    assert_eq!(rig.sh(&format!("{variables} garita $KEY run -- sh -c '{script}'")).ok(), "");
    assert_eq!(rig.read("home/project/cargo/file"), "real\n");
}

#[test]
fn a_gem_that_one_session_installs_works_in_the_next() {
    let rig = Rig::new("");
    rig.write("home/project/lib/tiny.rb", "puts 'tiny'");
    let specification =
        "Gem::Specification.new('tiny', '1.0') { _1.summary = 'a'; _1.author = 'a'; _1.files = ['lib/tiny.rb'] }";
    rig.write("home/project/tiny.gemspec", specification);
    rig.agent("gem build -q tiny.gemspec && gem install --local --user-install --no-document tiny-1.0.gem").ok();
    assert_eq!(rig.agent("ruby -r tiny -e ''").ok(), "tiny");
    assert_has(rig.sh("ruby -r tiny -e ''").failed(), &["cannot load"]);
}

#[test]
fn pnpm_uses_one_store_inside_and_outside() {
    let rig = Rig::new("");
    rig.write("home/project/package.json", r#"{"name": "app"}"#);
    for name in ["one", "two", "three"] {
        rig.write("package/package.json", format!(r#"{{"name": "{name}", "version": "1.0.0"}}"#));
        rig.sh(&format!("tar -czf {name}.tgz -C $ROOT package")).ok();
    }
    rig.sh("pnpm add --offline ./one.tgz").ok();
    rig.agent("pnpm add --offline ./two.tgz").ok();
    rig.sh("pnpm add --offline ./three.tgz").ok();
    assert_eq!(rig.sh("ls node_modules").words(), ["one", "three", "two"]);

    let assert_same_store = |part: &str| {
        let outside = rig.sh("pnpm store path");
        assert_has(outside.ok(), &[part]);
        assert_eq!(rig.agent("pnpm store path").ok(), outside.ok());
    };
    assert_same_store(".local/share/pnpm/store");
    rig.write("home/.config/pnpm/config.yaml", format!("storeDir: {}/.own-store\n", rig.home().display()));
    assert_same_store(".own-store");
}

#[test]
fn a_device_is_there_only_if_the_policy_names_it() {
    let rig = Rig::bare_as(own_user(), echo).with_policy("");
    let open = ": <>/dev/fuse && test -c /dev/fuse";
    rig.agent(open).failed();
    rig.apply("sandbox: {devices: [/dev/fus*, /dev/on-another-machine]}");
    rig.agent(open).ok();
    for wrong in ["/etc/passwd", "/dev", "/dev/../etc", "/dev/pts"] {
        rig.apply(&format!("sandbox: {{devices: [{wrong}]}}"));
        assert_has(rig.agent("true").failed(), &["sandbox.devices", wrong]);
    }
}

/// A FUSE mount whose server never reads a request.
const STALL: &str = "stall() { mkdir -p $1; exec {fd}<>/dev/fuse
    mount -i -t fuse -o fd=$fd,rootmode=40000,user_id=0,group_id=0 none $1; }";

#[test]
fn a_session_starts_without_a_stalled_mount_and_names_it() {
    let rig = Rig::bare_as(own_user(), echo);
    rig.write("home/.cache/tool/file", "cached");
    let output = rig.sh_with_own_mounts(&format!(
        "{STALL}; garita $KEY init >&2; garita $KEY unlock >&2; for place in nas .gvfs .cache/huggingface; do stall ~/$place; done
         timeout -s KILL 0.2 ls ~/.gvfs || echo stalled
         garita $KEY run -- sh -c 'cat ~/.cache/tool/file'"
    ));
    assert_eq!(output.words(), ["stalled", "cached"]);
    assert_has(&output.stderr, &[".gvfs does not answer", ".cache/huggingface does not answer"]);
}

#[test]
fn a_launch_that_must_wait_for_a_stalled_mount_names_it() {
    let rig = Rig::bare_as(own_user(), echo);
    let output = rig.sh_with_own_mounts(&format!(
        "{STALL}; garita $KEY init >&2; garita $KEY unlock >&2; stall ~/nas; ln -s nas/settings ~/.tool
         garita $KEY run -- true 2>$ROOT/said & until grep -s answer $ROOT/said; do sleep 0.1; done; kill -9 $!"
    ));
    assert_has(output.ok(), &["the launch is waiting", "home/nas does not answer"]);
}

#[test]
fn clean_frees_what_ended_sessions_left_and_keeps_settings_and_running_sessions() {
    let rig = Rig::new("");
    let write = "mkdir -p ~/.cache ~/go/pkg/mod ~/.claude ~/.local/state; cd
        for f in .aside .cache/file go/pkg/mod/file; do head -c 10000000 /dev/zero >$f; done; chmod -R a-w go/pkg
        echo setting | tee .claude/settings.json >.local/state/tool";
    rig.agent(write).ok();
    let doctor = rig.sh("garita doctor").stdout;
    assert_has(doctor, &[&format!("30 MB in {}/sandbox", rig.state().display()), "frees about 30 MB"]);

    let mut running = rig.start_agent(SHELL);
    assert_eq!(running.ask("echo mine >/tmp/file; echo up"), "up");
    assert_has(rig.sh("garita clean").ok(), &["Freed 10 MB", "a session is running"]);
    assert_eq!(running.ask("echo $(cat /tmp/file; wc -c <~/.cache/file)"), "mine 10000000");
    running.finish().ok();

    assert_eq!(rig.sh("garita clean").ok(), "Freed 20 MB.");
    let left =
        rig.agent("cd; cat .claude/settings.json .local/state/tool .cache/file go/pkg/mod/file 2>/dev/null; true");
    assert_eq!(left.words(), ["setting", "setting"]);

    rig.agent("head -c 10000000 /dev/zero >~/.claude/large").ok();
    let doctor = rig.sh("garita doctor").stdout;
    assert!(!doctor.contains("garita clean"), "{doctor}");
    assert_has(doctor, &["10 MB in", "agents' settings"]);
}
