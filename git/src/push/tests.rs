use std::io::Write;
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use garita_policy::RefChange::{self, FastForward, Rewrite, Unproved};

use super::objects::RawObject;
use super::pack::Pack;
use super::*;
use crate::object::ObjectKind;
use crate::wire::RefCommand;

/// Long and the same in each commit, so that git stores commits as deltas.
const FILLER: &str = include_str!("entry.rs");

struct Repo(tempfile::TempDir);

impl Repo {
    fn new(format: &str) -> Self {
        let repo = Self(tempfile::tempdir().unwrap());
        repo.git(&format!("init -q --object-format={format}"), "");
        repo
    }

    fn run(&self, arguments: &str, input: &str) -> Vec<u8> {
        let mut git = Command::new("/usr/bin/git");
        git.current_dir(self.0.path()).env_clear().args(arguments.split(' '));
        let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        git.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = git.wait_with_output().unwrap();
        assert!(output.status.success(), "git {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn git(&self, arguments: &str, input: &str) -> String {
        String::from_utf8(self.run(arguments, input)).unwrap().trim().into()
    }

    fn commit(&self, subject: &str, parents: &[&String], time: u32) -> String {
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let who = format!("A <a@a.example> {time} +0000");
        let text =
            format!("tree {}\n{parents}author {who}\ncommitter {who}\n\n{subject}\n\n{FILLER}", self.git("mktree", ""));
        self.git("hash-object -w -t commit --stdin", &text)
    }

    fn pack(&self, options: &str, old: &str, new: &str) -> Vec<u8> {
        self.run(&format!("pack-objects -q --revs --stdout {options}"), &format!("{new}\n^{old}\n"))
    }

    fn folder(&self) -> Option<PathBuf> {
        Some(self.0.path().into())
    }
}

fn update(old: &str, new: &str, pack: Vec<u8>, project: Option<PathBuf>) -> (RefChange, Option<u32>, String) {
    let refs = vec![RefCommand { name: "refs/heads/main".into(), old: Some(old.into()), new: Some(new.into()) }];
    let pack = SentPack { start: pack.into(), size: None };
    let examined = examine_now("app".into(), Commands { refs, ..Commands::default() }, &pack, project);
    (examined.push.updates[0].change, examined.push.updates[0].commits, examined.lines.join("\n"))
}

fn entry(kind: u8, base: &[u8], data: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0x80 | kind << 4 | data.len() as u8 & 0x0f];
    bytes.extend(size(data.len() >> 4));
    bytes.extend(base);
    let mut encoder = ZlibEncoder::new(bytes, Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn size(size: usize) -> Vec<u8> {
    vec![size as u8 | 0x80, (size >> 7) as u8 | 0x80, (size >> 14) as u8 | 0x80, (size >> 21) as u8]
}

fn pack_of(entries: &[Vec<u8>]) -> Vec<u8> {
    [b"PACK\0\0\0\x02".as_slice(), &(entries.len() as u32).to_be_bytes(), &entries.concat()].concat()
}

#[test]
fn the_verdict_on_a_push_is_gits_own_in_a_random_history() {
    let mut random = fastrand::Rng::with_seed(7);
    for (format, options) in [("sha1", "--delta-base-offset"), ("sha256", "--thin")] {
        let repo = Repo::new(format);
        let mut commits = vec![repo.commit("root", &[], 0)];
        for number in 1..16 {
            let recent = &commits[commits.len().saturating_sub(4)..];
            let count = random.usize(1..3);
            let parents = random.choose_multiple(recent, count);
            commits.push(repo.commit(&format!("number {number}"), &parents, number / 3));
        }
        let mut seen = Vec::new();
        for _ in 0..25 {
            let pair = random.choose_multiple(&commits, 2);
            let (old, new) = if random.u8(..3) == 0 { (pair[1], pair[0]) } else { (pair[0], pair[1]) };
            let count = |from, to| repo.git(&format!("rev-list --count {from}..{to}"), "").parse::<u32>().unwrap();
            let expected = if count(new, old) == 0 { FastForward } else { Rewrite };
            let pack = repo.pack(options, old, new);
            let (change, added, lines) = update(old, new, pack.clone(), repo.folder());
            assert_eq!((change, added), (expected, Some(count(old, new))), "{lines}");
            let (from_pack_alone, ..) = update(old, new, pack, None);
            assert_eq!(from_pack_alone == FastForward, expected == FastForward);
            seen.push(change);
        }
        assert!(seen.contains(&FastForward) && seen.contains(&Rewrite));
    }
}

#[test]
fn a_commit_in_a_thin_pack_is_rebuilt_from_its_base_in_the_repository() {
    let repo = Repo::new("sha1");
    let old = repo.commit("old", &[], 1);
    let base = repo.run(&format!("cat-file commit {old}"), "");
    let (tree, rest) = base.split_at(46);
    let parent = format!("parent {old}\n");
    let new = RawObject { kind: ObjectKind::Commit, bytes: [tree, parent.as_bytes(), rest].concat() };
    let copy_rest = [0xb1, 46, rest.len() as u8, (rest.len() >> 8) as u8];
    let delta =
        [&size(base.len())[..], &size(new.bytes.len()), &[0x90, 46, 48], parent.as_bytes(), &copy_rest].concat();
    let pack = pack_of(&[entry(7, &hex::decode(&old).unwrap(), &delta)]);
    let new = new.id(HashKind::Sha1);
    assert_eq!(update(&old, &new, pack.clone(), repo.folder()).0, FastForward);
    assert_eq!(update(&old, &new, pack, None).0, Unproved);
}

#[test]
fn a_repository_cannot_pass_one_commit_off_as_another_or_start_a_program() {
    let repo = Repo::new("sha1");
    let root = repo.commit("root", &[], 1);
    let old = repo.commit("old", &[&root], 2);
    let forced = repo.commit("forced", &[&root], 3);
    let innocent = repo.commit("innocent", &[&old], 3);
    let verdict = |new: &str| update(&old, new, pack_of(&[]), repo.folder()).0;
    assert_eq!(verdict(&innocent), FastForward);

    repo.git(&format!("replace {forced} {innocent}"), "");
    assert_eq!(verdict(&forced), Rewrite);

    // git follows a tag without a word, and so prints a commit that does not hash to the id.
    let tag = format!("object {innocent}\ntype commit\ntag v\ntagger A <a@a.example> 1 +0000\n\nv\n");
    assert_eq!(verdict(&repo.git("mktag", &tag)), Unproved);

    let file = |id: &str| repo.0.path().join(".git/objects").join(&id[..2]).join(&id[2..]);
    std::fs::rename(file(&innocent), file(&forced)).unwrap();
    assert_eq!(verdict(&forced), Unproved);

    let settings = "[core]\nsshCommand = \"touch ran; false\"\n[remote \"origin\"]\nurl = host:x\npromisor = true\n";
    std::fs::write(repo.0.path().join(".git/config"), settings).unwrap();
    assert_eq!(verdict(&innocent), Unproved);
    assert!(!repo.0.path().join("ran").exists());
    repo.git("cat-file --batch", &format!("{innocent}\n"));
    assert!(repo.0.path().join("ran").exists(), "plain git does start it");
}

#[test]
fn a_pack_that_would_unfold_to_gigabytes_is_read_only_in_part() {
    let base = RawObject { kind: ObjectKind::Commit, bytes: vec![b'a'; 0x10000] };
    let id = hex::decode(base.id(HashKind::Sha1)).unwrap();
    let delta = |copies: usize| entry(7, &id, &[size(0x10000), size(copies << 16), vec![0x80; copies]].concat());
    let is_whole = |rest: &[Vec<u8>]| {
        Pack::read(&pack_of(&[&[entry(1, &[], &base.bytes)], rest].concat()), HashKind::Sha1).is_whole
    };
    assert!(is_whole(&[delta(16)]));
    assert!(!is_whole(&[delta(4000)]));
    assert!(!is_whole(&vec![delta(16); 5000]));
    assert!(!is_whole(&[b"\xbf\xff\xff\xff\x7f".into()]));
}

#[test]
fn a_damaged_pack_never_proves_what_is_false() {
    let repo = Repo::new("sha1");
    let root = repo.commit("root", &[], 1);
    let old = repo.commit("old", &[&root], 2);
    let first = repo.commit("first", &[&root], 3);
    let new = repo.commit("second", &[&first], 4);
    let pack = repo.pack("--delta-base-offset", &old, &new);
    assert!(update(&old, &new, pack.clone(), None).2.contains(" first\n"));
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let mut damaged = pack.clone();
        damaged[random.usize(..pack.len())] = random.u8(..);
        damaged.truncate(random.usize(..2 * pack.len()));
        assert_eq!(update(&old, &new, damaged, None).0, Unproved);
    }
}
