//! Each edit is compared with the exact text that a person would have typed.

use super::patch::rewrite;
use super::*;

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

#[test]
fn adding_and_removing_an_entry_keeps_every_comment() {
    let text = "# mine\ncredentials:\n    a:  # first\n        env: A\n\n# hosts\nhosts:\n  other: deny\n";
    let added = set(text, "credentials", "b", Some(yaml("env: B"))).unwrap();
    assert_eq!(added, text.replace("env: A\n", "env: A\n    b:\n      env: B\n"));
    assert_eq!(set(&added, "credentials", "B", None).unwrap(), text);
}

#[test]
fn only_what_differs_is_written_in_every_style() {
    for (before, after) in [
        ("", "a:\n  b: 1\n"),
        ("# only a comment\n", "# only a comment\na: 1\n"),
        ("a: {}  # none yet\n", "a:  # none yet\n  b: 1\n"),
        ("a:  # año ✓\nb: 2\n", "a:  # año ✓\n  c: 1\nb: 2\n"),
        ("a:  # why\n  # above\n  b: 1\nc: 2\n", "a:  # why\n  # above\nc: 2\n"),
        ("a: {b: 'x'}  # why\n", "a: {b: 'x', c: [\"GET /a\", d]}  # why\n"),
        ("a: [b, c, d, e]  # why\n", "a: [c]  # why\n"),
        ("a: [\n  'b',  # one\n  \"c\"  # two\n]\n", "a: [\n  'b',  # one\n  \"c\", d  # two\n]\n"),
        ("a: ['b''s', \"\\\"\"  # it's\n]\n", "a: ['b''s', \"\\\"\", c  # it's\n]\n"),
        ("a: 'b'  # why\n", "a: [b, c]  # why\n"),
        ("a:\n- b  # one\n- c\n# end\n", "a:\n- b  # one\n- d\n# end\n"),
        ("a:\n  - b: 1\n    c: 2\nd: 1\n", "a:\n  - b: 1\n    c: 2\n  - b: 3\nd: 1\n"),
        ("---\na:\n  b:\n    c: 1  # why\n", "---\na:\n  b:\n    c: 1  # why\n    d: 1\n  e: 1\nf: 1\n"),
        ("a: |\n  text\n# why\n", "a: |\n  text\nb: 1\n# why\n"),
        ("{a: 1}  # why\n", "{a: 1, b: \"true\"}  # why\n"),
        ("a: &x {b: 1}  # why\nc: *x\n", "a: &x {b: 1}  # why\nc: {b: 2}\n"),
    ] {
        assert_eq!(rewrite(before, &yaml(after)).unwrap(), after);
    }
}

#[test]
fn a_change_that_cannot_be_made_in_place_still_keeps_the_comments() {
    let rewritten = rewrite("# top\na: &x {b: 1}  # why\nc: *x\n", &yaml("{a: {b: 2}, c: {b: 1}}")).unwrap();
    assert_eq!(rewritten, "# top\n# why\na:\n  b: 2\nc:\n  b: 1\n");
}

#[test]
fn a_draft_takes_in_what_was_applied_meanwhile() {
    let base = "credentials:\n  a:\n    env: A\nhosts: {read: [x, y], other: ask}\n";
    let draft = "credentials:\n  a:\n    env: A\n    approve: call  # mine\nhosts: {read: [x, y, z], other: deny}\n";
    let current = "credentials:\n  a:\n    env: A\n  b:\n    env: B\nhosts: {read: [y], other: allow}\n";
    let merged = merge(base, draft, current).unwrap();
    assert_eq!(merged.text, draft.replace("mine\n", "mine\n  b:\n    env: B\n").replace("x, ", ""));
    assert_eq!(merged.conflicts, ["hosts.other"]);
    assert_eq!(merge("", "lock_after: 1h", base).unwrap().conflicts, [""; 0]);
    assert_eq!(merge(base, draft, base).unwrap().text, draft);
}
