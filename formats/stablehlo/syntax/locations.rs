//! Locations, of which only names are kept.

use std::borrow::Cow;

use irc_dialects::Result;

use super::Module;
use super::cursor::Parser;

#[derive(Clone, Default)]
pub enum Location<'t> {
    #[default]
    Unnamed,
    Named(Cow<'t, str>),
    /// It may be defined further down.
    Alias(&'t str),
}

impl<'t> Module<'t> {
    pub fn name_at<'a>(&'a self, mut location: &'a Location<'t>) -> Option<&'a str> {
        /// Aliases may form a circle.
        const MAX_STEPS: usize = 32;
        for _ in 0..MAX_STEPS {
            match location {
                Location::Unnamed => break,
                Location::Named(name) => return Some(&**name).filter(|name| !name.is_empty()),
                Location::Alias(alias) => location = self.locations.get(alias)?,
            }
        }
        None
    }
}

impl<'t> Parser<'t> {
    pub fn optional_location(&mut self) -> Result<Location<'t>> {
        if !self.eat_keyword("loc") {
            return Ok(Location::Unnamed);
        }
        self.enclosed_location("(", ")")
    }

    /// The first location between these brackets.
    fn enclosed_location(&mut self, open: &str, close: &str) -> Result<Location<'t>> {
        self.expect(open)?;
        let first = self.nested(Self::location)?;
        self.skip_past(close).map(|()| first)
    }

    fn location(&mut self) -> Result<Location<'t>> {
        if self.peek("#") {
            return self.suffixed('#', "a location").map(Location::Alias);
        }
        if self.eat_keyword("callsite") {
            return self.enclosed_location("(", ")");
        }
        if self.eat_keyword("fused") {
            if self.eat("<") {
                self.skip_past(">")?;
            }
            return self.enclosed_location("[", "]");
        }
        if !self.peek("\"") {
            return Ok(Location::Unnamed);
        }
        let name = self.string()?;
        // JAX wraps a name in the kind of its operation, which it ends with a colon.
        if name.ends_with(':') && self.peek("(") {
            return self.enclosed_location("(", ")");
        }
        let is_file = self.peek(":");
        Ok(if is_file { Location::Unnamed } else { Location::Named(name) })
    }
}
