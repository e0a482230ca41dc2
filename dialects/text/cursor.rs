//! A position in the source, and the words, strings and punctuation found there. Line ends are only spaces.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::dist::Mesh;
use crate::name::is_word_byte;
use crate::shape::Dim;
use crate::{Error, Result, error};

/// How deep parentheses and lists may nest.
const MAX_NESTING: usize = 128;

pub(super) struct Cursor<'a> {
    pub source: &'a str,
    /// Always at the start of a token, or at the end.
    pub offset: usize,
    /// The end of the last token taken.
    taken_to: usize,
    nesting: usize,
    pub meshes: Vec<Mesh>,
    /// The symbols that stand for each `?` read so far.
    pub unknowns: Vec<Dim>,
    /// The sizes that `let` lines have named.
    pub sizes: FxHashMap<&'a str, Dim>,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str, meshes: &[Mesh]) -> Self {
        let (meshes, unknowns, sizes) = (meshes.into(), Vec::new(), FxHashMap::default());
        let mut cursor = Self { source, offset: 0, taken_to: 0, nesting: 0, meshes, unknowns, sizes };
        cursor.advance(if source.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 });
        cursor
    }

    /// Reads one thing that must be all of the source.
    pub fn whole<T>(mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let item = read(&mut self)?;
        if self.rest().is_empty() { Ok(item) } else { Err(self.expected("the end")) }
    }

    pub fn rest(&self) -> &'a str {
        &self.source[self.offset..]
    }

    /// Takes a token of `length` bytes, and the spaces and comments after it.
    pub fn advance(&mut self, length: usize) {
        self.taken_to = self.offset + length;
        let mut rest = self.source[self.taken_to..].trim_start();
        while rest.starts_with('#') {
            rest = rest[rest.find(['\n', '\r']).unwrap_or(rest.len())..].trim_start();
        }
        self.offset = self.source.len() - rest.len();
    }

    pub fn expected(&self, what: &str) -> Error {
        match (self.peek_word(), self.rest().chars().next()) {
            (_, None) => error!(Syntax, "expected {what}, but the text ends").at(self.taken_to),
            ("", Some(found)) => error!(Syntax, "expected {what}, found `{}`", found.escape_debug()).at(self.offset),
            (found, _) => error!(Syntax, "expected {what}, found `{found:.40}`").at(self.offset),
        }
    }

    pub fn peek(&self, punctuation: &str) -> bool {
        self.rest().starts_with(punctuation)
    }

    pub fn eat(&mut self, punctuation: &str) -> bool {
        let found = self.peek(punctuation);
        if found {
            self.advance(punctuation.len());
        }
        found
    }

    pub fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{punctuation}`"))) }
    }

    pub fn peek_word(&self) -> &'a str {
        &self.rest()[..self.rest().bytes().take_while(|byte| is_word_byte(*byte)).count()]
    }

    /// What follows the word here.
    pub fn after_word(&self) -> &'a str {
        let mut ahead = Self::new(self.rest(), &[]);
        ahead.advance(self.peek_word().len());
        ahead.rest()
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.peek_word() == keyword && self.eat(keyword)
    }

    pub fn expect_keyword(&mut self, keyword: &str) -> Result<()> {
        if self.eat_keyword(keyword) { Ok(()) } else { Err(self.expected(&format!("`{keyword}`"))) }
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        let word = self.peek_word();
        if word.is_empty() {
            return Err(self.expected(what));
        }
        self.advance(word.len());
        Ok(word)
    }

    /// A string, with JSON's escapes.
    pub fn string(&mut self) -> Result<String> {
        if !self.peek("\"") {
            return Err(self.expected("a string"));
        }
        let mut stream = serde_json::Deserializer::from_str(self.rest()).into_iter::<String>();
        let Some(Ok(text)) = stream.next() else {
            return Err(error!(Syntax, "this string is not closed on its line, or has a bad escape").at(self.offset));
        };
        self.advance(stream.byte_offset());
        Ok(text)
    }

    /// A word or a string.
    pub fn name(&mut self, what: &str) -> Result<Cow<'a, str>> {
        if self.peek("\"") { self.string().map(Cow::Owned) } else { self.word(what).map(Cow::Borrowed) }
    }

    pub fn value_name(&mut self) -> Result<Cow<'a, str>> {
        if self.eat("%") { self.name("a value's name") } else { Err(self.expected("a value, such as `%x`")) }
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(error!(Unsupported, "this nests more than {MAX_NESTING} deep").at(self.offset));
        }
        self.nesting += 1;
        let item = read(self);
        self.nesting -= 1;
        item
    }

    /// After an item of a list: takes a comma or the closing bracket, and says whether another item follows.
    pub fn continues(&mut self, close: &str) -> Result<bool> {
        match (self.eat(","), self.eat(close)) {
            (false, false) => Err(self.expected(&format!("`,` or `{close}`"))),
            (_, closed) => Ok(!closed),
        }
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    pub fn list<T>(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(open)?;
        let (mut items, mut more) = (Vec::new(), !self.eat(close));
        while more {
            items.push(self.nested(&mut item)?);
            more = self.continues(close)?;
        }
        Ok(items)
    }

    /// One or more items with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }
}
