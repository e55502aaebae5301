//! A commit or a tag, as git hands it to a signing program: its headers, an empty line, and its message.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectKind {
    Commit,
    Tag,
}

#[derive(Debug, PartialEq)]
pub struct Object {
    pub kind: ObjectKind,
    /// The first line of the message. For a tag, its name comes before that.
    pub subject: String,
}

impl Object {
    /// `None` for anything else that git signs, such as a push certificate, and for anything that is not git's.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        // Names and messages may be in any encoding, but all that is checked here is ASCII.
        let text = String::from_utf8_lossy(bytes);
        let (head, message) = text.split_once("\n\n")?;
        if head.contains('\0') {
            return None;
        }
        let first_line = subject_of(message);
        let mut headers = Headers(head.split('\n').peekable());
        if headers.take("tree").is_some_and(is_object_id) {
            check_commit(headers)?;
            return Some(Self { kind: ObjectKind::Commit, subject: first_line.into() });
        }
        let name = check_tag(Headers(head.split('\n').peekable()))?;
        Some(Self { kind: ObjectKind::Tag, subject: format!("{name}: {first_line}") })
    }
}

impl ObjectKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Tag => "tag",
        }
    }
}

pub(crate) fn subject_of(message: &str) -> &str {
    message.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().trim()
}

struct Headers<'a>(std::iter::Peekable<std::str::Split<'a, char>>);

impl<'a> Headers<'a> {
    /// The next header's value, if it has this name.
    fn take(&mut self, name: &str) -> Option<&'a str> {
        let value = self.0.peek()?.strip_prefix(name)?.strip_prefix(' ')?;
        self.0.next();
        Some(value)
    }
}

/// What follows the tree. Further headers, such as `encoding` and `mergetag`, may come after the committer.
fn check_commit(mut headers: Headers) -> Option<()> {
    while let Some(parent) = headers.take("parent") {
        is_object_id(parent).then_some(())?;
    }
    (is_identity(headers.take("author")?) && is_identity(headers.take("committer")?)).then_some(())
}

/// Gives the tag's name.
fn check_tag<'a>(mut headers: Headers<'a>) -> Option<&'a str> {
    let object = headers.take("object")?;
    let kind = headers.take("type")?;
    let name = headers.take("tag")?;
    let tagger = headers.take("tagger")?;
    (is_object_id(object) && ["commit", "tree", "blob", "tag"].contains(&kind) && is_identity(tagger)).then_some(name)
}

/// SHA-1 or SHA-256, in hex.
pub(crate) fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `NAME <EMAIL> SECONDS ZONE`.
fn is_identity(text: &str) -> bool {
    let Some((person, date)) = text.rsplit_once("> ") else { return false };
    let Some((seconds, zone)) = date.split_once(' ') else { return false };
    person.contains('<') && seconds.parse::<i64>().is_ok() && zone.parse::<i32>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
    const WHO: &str = "A <a@a.example> 1700000000 +0100";

    fn parse(template: &str) -> Option<String> {
        let object = Object::parse(template.replace("$ID", ID).replace("$WHO", WHO).as_bytes())?;
        Some(format!("{} {}", object.kind.as_str(), object.subject))
    }

    #[test]
    fn a_commit_or_a_tag_gives_its_subject() {
        for (object, expected) in [
            ("tree $ID\nauthor $WHO\ncommitter $WHO\n\nFirst\n\nMore\n", "commit First"),
            (
                "tree $ID\nparent $ID\nparent $ID\nauthor $WHO\ncommitter $WHO\nmergetag a\n \n b\n\nMerge\n",
                "commit Merge",
            ),
            ("tree $ID\nauthor $WHO\ncommitter $WHO\n\n", "commit "),
            ("object $ID\ntype commit\ntag v1\ntagger $WHO\n\nRelease\n", "tag v1: Release"),
        ] {
            assert_eq!(parse(object).as_deref(), Some(expected), "{object}");
        }
    }

    #[test]
    fn nothing_else_parses() {
        for other in [
            "",
            "\x7fELF\n\n",
            "certificate version 0.1\npusher $WHO\npushee a\nnonce 1\n\n$ID $ID refs/heads/main\n",
            "tree $ID\n\nNo author\n",
            "tree 123\nauthor $WHO\ncommitter $WHO\n\nx\n",
            "tree $ID\nparent x\nauthor $WHO\ncommitter $WHO\n\nx\n",
            "tree $ID\nauthor nobody\ncommitter $WHO\n\nx\n",
            "tree $ID\nauthor $WHO\ncommitter $WHO\nextra \0\n\nx\n",
            "#!/bin/sh\ntree $ID\nauthor $WHO\ncommitter $WHO\n\nx\n",
            "object $ID\ntype program\ntag v1\ntagger $WHO\n\nx\n",
        ] {
            assert_eq!(parse(other), None, "{other}");
        }
    }
}
