//! A position in the text, and the words, strings and punctuation found there. Line ends are only spaces.

use std::borrow::Cow;

use irc_dialects::internal::*;
use irc_dialects::{Error, Result, error};
use rustc_hash::FxHashMap;

use super::{Attr, Id, Module};

/// How deep brackets and regions may nest.
const MAX_NESTING: usize = 128;

pub struct Parser<'t> {
    pub module: Module<'t>,
    /// Always at the start of a token, or at the end.
    pub offset: usize,
    /// The end of the last token taken.
    taken_to: usize,
    nesting: usize,
    pub aliases: FxHashMap<&'t str, Attr<'t>>,
    /// For each open region, the first value and the number of values under each name.
    pub scopes: Vec<FxHashMap<&'t str, (Id, usize)>>,
    /// Whether an operation's short form is worth parsing. Others are skipped, to be reported together.
    pub is_known: fn(&str) -> bool,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte)
}

impl<'t> Parser<'t> {
    pub fn new(text: &'t str, is_known: fn(&str) -> bool) -> Self {
        let (module, aliases) = (Module { text, ..Module::default() }, FxHashMap::default());
        let mut parser = Self { module, offset: 0, taken_to: 0, nesting: 0, aliases, scopes: Vec::new(), is_known };
        parser.advance(text.len() - text.trim_start_matches('\u{feff}').len());
        parser
    }

    pub fn rest(&self) -> &'t str {
        &self.module.text[self.offset..]
    }

    /// Takes a token of `length` bytes, and the spaces and comments after it.
    pub fn advance(&mut self, length: usize) -> &'t str {
        let (token, rest) = self.rest().split_at(length);
        let mut rest = rest.trim_start();
        while rest.starts_with("//") {
            rest = rest[rest.find(['\n', '\r']).unwrap_or(rest.len())..].trim_start();
        }
        (self.taken_to, self.offset) = (self.offset + length, self.module.text.len() - rest.len());
        token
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

    pub fn peek_word(&self) -> &'t str {
        &self.rest()[..self.rest().bytes().take_while(|&byte| is_word_byte(byte)).count()]
    }

    /// Whether a word and `=` come next.
    pub fn peek_key(&self) -> bool {
        let length = self.peek_word().len();
        length > 0 && self.rest()[length..].trim_start().starts_with('=')
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.peek_word() == keyword && self.eat(keyword)
    }

    pub fn keyword(&mut self, keyword: &str) -> Result<()> {
        if self.eat_keyword(keyword) { Ok(()) } else { Err(self.expected(&format!("`{keyword}`"))) }
    }

    /// A keyword and `=`.
    pub fn key(&mut self, keyword: &str) -> Result<()> {
        self.keyword(keyword).and_then(|()| self.expect("="))
    }

    pub fn word(&mut self, what: &str) -> Result<&'t str> {
        match self.peek_word().len() {
            0 => Err(self.expected(what)),
            length => Ok(self.advance(length)),
        }
    }

    /// The name after a sigil such as `%`.
    pub fn suffixed(&mut self, sigil: char, what: &str) -> Result<&'t str> {
        let name = self.rest().strip_prefix(sigil).unwrap_or("");
        match name.bytes().take_while(|&byte| is_word_byte(byte) || byte == b'-').count() {
            0 => Err(self.expected(what)),
            length => Ok(&self.advance(length + 1)[1..]),
        }
    }

    /// Digits, perhaps after a minus sign.
    pub fn integer(&mut self) -> Result<i64> {
        let sign = usize::from(self.peek("-"));
        let (offset, digits) = (self.offset, self.rest().bytes().skip(sign).take_while(u8::is_ascii_digit).count());
        if digits == 0 {
            return Err(self.expected("an integer"));
        }
        self.advance(sign + digits).parse().map_err(|_| error!(Unsupported, "this integer is too large").at(offset))
    }

    pub fn string(&mut self) -> Result<Cow<'t, str>> {
        let Some(inside) = self.rest().strip_prefix('"') else { return Err(self.expected("a string")) };
        let offset = self.offset;
        let malformed = || error!(Syntax, "this string is not closed on its line, or has a bad escape").at(offset);
        let (mut unescaped, mut rest) = (Vec::new(), inside);
        loop {
            let (plain, special) = rest.split_at(rest.find(['"', '\\', '\n']).ok_or_else(malformed)?);
            let (byte, length) = match special.as_bytes() {
                [b'"', ..] => {
                    self.advance(inside.len() - special.len() + 2);
                    if unescaped.is_empty() {
                        return Ok(plain.into());
                    }
                    unescaped.extend(plain.bytes());
                    return Ok(String::from_utf8_lossy(&unescaped).into_owned().into());
                }
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', byte @ (b'"' | b'\\'), ..] => (*byte, 2),
                [b'\\', high, low, ..] => (hexadecimal_byte([*high, *low]).ok_or_else(malformed)?, 3),
                _ => return Err(malformed()),
            };
            unescaped.extend(plain.bytes().chain([byte]));
            rest = &special[length..];
        }
    }

    /// A word or a string.
    pub fn name(&mut self, what: &str) -> Result<Cow<'t, str>> {
        if self.peek("\"") { self.string() } else { self.word(what).map(Cow::Borrowed) }
    }

    pub fn symbol(&mut self) -> Result<Cow<'t, str>> {
        self.expect("@").and_then(|()| self.name("a symbol's name"))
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

    /// Items between brackets, with commas between them.
    pub fn list<T>(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.nested(&mut item)?);
            if !self.eat(",") && !self.peek(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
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

    /// Skips tokens until `stops` holds outside all brackets that were opened on the way.
    fn skip_until(&mut self, stops: impl Fn(&Self) -> bool) -> Result<()> {
        let mut depth = 0usize;
        while depth > 0 || !stops(self) {
            match self.rest().chars().next() {
                None => return Err(self.expected("a closing bracket")),
                Some('"') => drop(self.string()?),
                _ if self.eat("->") || self.eat(">=") => {}
                Some(next) => {
                    depth = (depth + usize::from("([{<".contains(next))).saturating_sub(")]}>".contains(next).into());
                    self.advance(self.peek_word().len().max(next.len_utf8()));
                }
            }
        }
        Ok(())
    }

    /// Skips what is left inside a bracket, and the bracket that closes it.
    pub fn skip_past(&mut self, close: &str) -> Result<()> {
        self.skip_until(|parser| parser.peek(close)).and_then(|()| self.expect(close))
    }

    /// Skips the rest of an operation whose syntax is not known, which is taken to end with a line.
    pub fn skip_operation(&mut self) -> Result<()> {
        self.skip_until(|parser| {
            let starts_line = parser.module.text[parser.taken_to..parser.offset].contains(['\n', '\r']);
            (starts_line && !parser.peek("{")) || parser.peek("}") || parser.rest().is_empty()
        })
    }

    /// The text from an offset to the end of the last token.
    pub fn taken_since(&self, offset: usize) -> &'t str {
        &self.module.text[offset..self.taken_to]
    }
}

pub fn hexadecimal_byte(digits: [u8; 2]) -> Option<u8> {
    let [high, low] = digits.map(|digit| char::from(digit).to_digit(16));
    Some((high? * 16 + low?) as u8)
}
