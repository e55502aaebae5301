//! A position in a statement's tokens, and the small pieces of grammar that many statements share.

use garita_policy::ObjectName;

use super::lexer::Token;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// What has not been read yet.
    pub rest: &'a [Token<'a>],
}

impl<'a> Reader<'a> {
    pub fn new(tokens: &'a [Token<'a>]) -> Self {
        Self { rest: tokens }
    }

    pub fn advance(&mut self) -> Option<&'a Token<'a>> {
        self.rest.split_off_first()
    }

    pub fn sees(&self, words: &[&str]) -> bool {
        self.rest.len() >= words.len() && self.rest.iter().zip(words).all(|(token, word)| token.is(word))
    }

    pub fn sees_any(&self, words: &[&str]) -> bool {
        self.rest.first().is_some_and(|token| token.is_any(words))
    }

    /// Passes over these words if they all come next.
    pub fn accept(&mut self, words: &[&str]) -> bool {
        let is_next = self.sees(words);
        if is_next {
            self.rest = &self.rest[words.len()..];
        }
        is_next
    }

    /// The same, for words that must come next.
    pub fn expect(&mut self, words: &[&str]) -> Option<()> {
        self.accept(words).then_some(())
    }

    /// Passes over any number of these words, in any order.
    pub fn skip_any(&mut self, words: &[&str]) {
        while self.sees_any(words) {
            self.advance();
        }
    }

    /// Whether the word comes later, at any depth.
    pub fn has(&self, word: &str) -> bool {
        self.rest.iter().any(|token| token.is(word))
    }

    /// Reads up to and including the first of these words that is outside parentheses.
    pub fn skip_past(&mut self, word: &str) -> bool {
        let mut depth = 0_usize;
        for (index, token) in self.rest.iter().enumerate() {
            let is_part_of_name = index > 0 && self.rest[index - 1].is(".");
            if depth == 0 && token.is(word) && !is_part_of_name {
                self.rest = &self.rest[index + 1..];
                return true;
            } else if token.is_any(&["(", "["]) {
                depth += 1;
            } else if token.is_any(&[")", "]"]) {
                depth = depth.saturating_sub(1);
            }
        }
        false
    }

    /// What stands in the parentheses that come next.
    pub fn group(&mut self) -> Option<Self> {
        let mut after = *self;
        if !after.accept(&["("]) {
            return None;
        }
        let inside = after.rest;
        if !after.skip_past(")") {
            return None;
        }
        *self = after;
        Some(Self::new(&inside[..inside.len() - after.rest.len() - 1]))
    }

    pub fn name(&mut self) -> Option<String> {
        let name = self.rest.first()?.name()?;
        self.advance();
        Some(name)
    }

    /// A name with its schema, if it has one. A database's name before that can only be the current one's.
    pub fn object_name(&mut self) -> Option<ObjectName> {
        let mut object = ObjectName { schema: None, name: self.name()? };
        while self.accept(&["."]) {
            object = ObjectName { schema: Some(object.name), name: self.name()? };
        }
        Some(object)
    }

    /// `name`, `name *`, `ONLY name` or `ONLY (name)`.
    pub fn table(&mut self) -> Option<ObjectName> {
        if self.accept(&["only"])
            && let Some(mut inside) = self.group()
        {
            return inside.object_name();
        }
        let table = self.object_name()?;
        self.accept(&["*"]);
        Some(table)
    }

    /// Tables with commas between them. Each may have a list of columns.
    pub fn tables(&mut self) -> Option<Vec<ObjectName>> {
        let mut tables = Vec::new();
        loop {
            tables.push(self.table()?);
            self.group();
            if !self.accept(&[","]) {
                return Some(tables);
            }
        }
    }
}
