//! The nesting of a file: which object, block or section each credential stands in, and what stands beside it.

use garita_policy::text;
use serde_yaml::Value;

use super::settings::{Setting, offset_in};

/// Stands for a credential, by its number, while a library parses the file.
const MARKER: &str = "garita-credential-";

/// A JSON or YAML object, an INI or TOML section, an HCL block, or the whole file.
#[derive(Default)]
pub struct Scope {
    /// Its key or heading.
    pub label: String,
    /// The settings directly within it that `is_wanted` chose, as name and value.
    pub settings: Vec<(String, String)>,
    /// Whether it begins at a heading, and is no object of JSON or YAML.
    pub is_section: bool,
    parent: Option<usize>,
}

pub struct Scopes {
    pub all: Vec<Scope>,
    /// The innermost scope of each credential.
    innermost: Vec<usize>,
}

impl Scopes {
    /// `credentials` are some of `settings`, and are known from here on by their position among themselves.
    pub fn of(content: &str, settings: &[Setting], credentials: &[&Setting], is_wanted: fn(&str) -> bool) -> Self {
        let mut scopes = Self { all: Vec::new(), innermost: vec![0; credentials.len()] };
        match parse_tree(content, credentials) {
            Some(tree) => scopes.add_tree(&tree, "", None, is_wanted),
            None => scopes.add_sections(content, settings, credentials, is_wanted),
        }
        scopes
    }

    pub fn innermost(&self, credential: usize) -> &Scope {
        &self.all[self.innermost[credential]]
    }

    /// From the innermost to the whole file.
    pub fn around(&self, credential: usize) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(self.innermost(credential)), |scope| Some(&self.all[scope.parent?]))
    }

    fn add(&mut self, label: &str, parent: Option<usize>) -> usize {
        self.all.push(Scope { label: label.into(), parent, ..Scope::default() });
        self.all.len() - 1
    }

    fn add_tree(&mut self, tree: &Value, label: &str, parent: Option<usize>, is_wanted: fn(&str) -> bool) {
        let scope = self.add(label, parent);
        let members: Vec<(&str, &Value)> = match tree {
            Value::Mapping(members) => members.iter().map(|(key, value)| (key.as_str().unwrap_or(""), value)).collect(),
            Value::Sequence(items) => items.iter().map(|item| ("", item)).collect(),
            _ => Vec::new(),
        };
        for (key, value) in members {
            let Some(text) = value.as_str() else {
                if value.is_mapping() || value.is_sequence() {
                    self.add_tree(value, key, Some(scope), is_wanted);
                }
                continue;
            };
            for number in marked_numbers(text) {
                if let Some(innermost) = self.innermost.get_mut(number) {
                    *innermost = scope;
                }
            }
            // Docker Compose lists variables as `- NAME=VALUE`.
            let (name, text) = if key.is_empty() { text.split_once('=').unwrap_or_default() } else { (key, text) };
            if is_wanted(name) {
                self.all[scope].settings.push((name.into(), text.into()));
            }
        }
    }

    fn add_sections(
        &mut self,
        content: &str,
        settings: &[Setting],
        credentials: &[&Setting],
        is_wanted: fn(&str) -> bool,
    ) {
        let whole_file = self.add("", None);
        // Where each scope begins.
        let mut starts = vec![0];
        for line in content.trim_start_matches(text::BOM).split(['\r', '\n']) {
            let Some(label) = heading(line) else { continue };
            // In TOML, `[server.headers]` is within the `[server]` before it.
            let mut open = std::iter::successors(Some(self.all.len() - 1), |scope| self.all[*scope].parent);
            let holds_it = |scope: &usize| label.starts_with(&format!("{}.", self.all[*scope].label));
            let parent = open.find(holds_it).unwrap_or(whole_file);
            let section = self.add(label, Some(parent));
            self.all[section].is_section = true;
            starts.push(offset_in(content, line));
        }
        let scope_of = |setting: &Setting| starts.partition_point(|start| *start <= setting.span.start) - 1;
        self.innermost = credentials.iter().map(|setting| scope_of(setting)).collect();
        for setting in settings.iter().filter(|setting| !setting.is_commented_out && is_wanted(setting.name)) {
            self.all[scope_of(setting)].settings.push((setting.name.into(), setting.value.into()));
        }
    }
}

/// The file as JSON or YAML, if it is an object in either, with a marker in place of each credential.
fn parse_tree(content: &str, credentials: &[&Setting]) -> Option<Value> {
    let mut marked = String::new();
    let mut copied = 0;
    for (number, credential) in credentials.iter().enumerate() {
        let span = credential.token_span();
        marked.push_str(&content[copied..span.start]);
        marked.push_str(&format!("{MARKER}{number}-"));
        copied = span.end;
    }
    let marked = text::clean(&(marked + &content[copied..]));
    let tree: Value = serde_json::from_str(&marked).or_else(|_| serde_yaml::from_str(&marked)).ok()?;
    tree.is_mapping().then_some(tree)
}

fn marked_numbers(text: &str) -> impl Iterator<Item = usize> {
    text.split(MARKER).skip(1).filter_map(|rest| rest.split('-').next()?.parse().ok())
}

/// The label of `[label]`, of HCL's `kind "label" {`, or of a top-level `label:` in YAML that does not parse.
fn heading(line: &str) -> Option<&str> {
    let key = line.trim_end().strip_suffix(':').map(str::trim_end);
    if key.is_some_and(|key| !key.contains(char::is_whitespace) && !key.contains(['=', '#'])) {
        return key;
    }
    let line = line.trim();
    if let Some(rest) = line.strip_prefix('[').filter(|rest| !rest.starts_with(' ')) {
        let (label, _) = rest.trim_start_matches('[').split_once(']')?;
        return Some(label);
    }
    let label = line.strip_suffix('{')?.trim_end();
    (label.ends_with('"') && !label.contains('=')).then_some(label)
}
