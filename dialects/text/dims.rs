//! Reads numbers, dim expressions and constraints.

use super::{Cursor, is_symbol_name};
use crate::ir::Scalar;
use crate::name::is_word_byte;
use crate::shape::{Constraint, Dim, Named, Relation};
use crate::{Result, did_you_mean, error};

impl Cursor<'_> {
    /// A float, or an integer expression.
    pub(super) fn scalar(&mut self) -> Result<Scalar> {
        let token = number_token(self.rest());
        if !token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
            && let Ok(value) = token.parse()
        {
            self.advance(token.len());
            return Ok(Scalar::Float(value));
        }
        self.dim().map(Scalar::Int)
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        self.parsed("an integer of at most 64 bits")
    }

    pub(super) fn unsigned(&mut self) -> Result<u64> {
        self.parsed("a value of u64")
    }

    fn parsed<T: std::str::FromStr>(&mut self, what: &str) -> Result<T> {
        let token = number_token(self.rest());
        let value = token.parse().map_err(|_| self.expected(what))?;
        self.advance(token.len());
        Ok(value)
    }

    pub(super) fn dim(&mut self) -> Result<Dim> {
        let start = self.offset;
        let mut terms = vec![self.product()?];
        while self.peek("+") || self.peek("-") {
            let negated = self.peek("-");
            self.advance(1);
            terms.push(if negated { -self.product()? } else { self.product()? });
        }
        match terms.into_iter().sum::<Dim>() {
            dim if dim.is_valid() => Ok(dim),
            _ => Err(error!(Invalid, "this expression overflows, divides by zero or is too long").at(start)),
        }
    }

    fn product(&mut self) -> Result<Dim> {
        let mut product = self.factor()?;
        loop {
            if self.eat("*") {
                product = product * self.factor()?;
            } else if self.eat("//") {
                product = product.floor_div(self.factor()?);
            } else if self.peek("/") {
                return Err(error!(Syntax, "sizes are divided with `//`").at(self.offset));
            } else {
                return Ok(product);
            }
        }
    }

    fn factor(&mut self) -> Result<Dim> {
        if self.rest().strip_prefix('-').unwrap_or(self.rest()).starts_with(|c: char| c.is_ascii_digit()) {
            return self.integer().map(Dim::constant);
        }
        if self.eat("-") {
            return Ok(-self.nested(Self::factor)?);
        }
        if self.eat("(") {
            let inside = self.nested(Self::dim)?;
            return self.expect(")").map(|()| inside);
        }
        if !is_symbol_name(self.peek_word()) {
            return Err(self.expected("a number or a symbol"));
        }
        let (start, word) = (self.offset, self.word("a symbol")?);
        if self.peek("(") {
            return self.call(word).map_err(|error| error.at(start));
        }
        match self.sizes.get(word) {
            Some(&size) => Ok(size),
            None if Named::could_be_called(word) => {
                Err(error!(Invalid, "`{word}` is the name of a long size, but its `let` line is missing").at(start))
            }
            None => Ok(Dim::symbol(word)),
        }
    }

    fn call(&mut self, function: &str) -> Result<Dim> {
        let apply: fn(Dim, Dim) -> Dim = match function {
            "coord" => return self.coord(),
            "mod" => Dim::modulo,
            "min" => Dim::min,
            "max" => Dim::max,
            "bcast" => Dim::bcast,
            _ => {
                let hint = did_you_mean(function, ["mod", "min", "max", "bcast", "coord"]);
                return Err(error!(Syntax, "unknown function `{function}`{hint}"));
            }
        };
        match self.list("(", ")", Self::dim)?[..] {
            [a, b] => Ok(apply(a, b)),
            _ => Err(error!(Syntax, "`{function}` takes two arguments")),
        }
    }

    fn coord(&mut self) -> Result<Dim> {
        self.expect("(")?;
        let name = self.word("a mesh axis")?;
        self.expect(")")?;
        let (mesh, axis) = match (name.split_once('.'), self.meshes.first()) {
            (Some((mesh, axis)), _) => (self.mesh_named(mesh)?, axis),
            (None, Some(first)) => (*first, name),
            (None, None) => return Err(error!(Invalid, "`coord` needs a mesh")),
        };
        Ok(mesh.coord(mesh.axis(axis)?))
    }

    pub(super) fn constraint(&mut self) -> Result<Constraint> {
        let left = self.dim()?;
        if self.eat_keyword("in") {
            let start = self.offset;
            return match self.list("[", "]", Self::dim)?[..] {
                [Dim::ONE, right] => Ok(Constraint::new(left, Relation::Stretches, right)),
                _ => Err(error!(Syntax, "expected `[1, SIZE]` after `in`").at(start)),
            };
        }
        let comparisons = [
            ("==", Relation::Equal, 0),
            ("!=", Relation::NotEqual, 0),
            ("<=", Relation::AtMost, 0),
            (">=", Relation::AtLeast, 0),
            ("<", Relation::AtMost, -1),
            (">", Relation::AtLeast, 1),
        ];
        match comparisons.into_iter().find(|(sign, ..)| self.eat(sign)) {
            Some((_, relation, step)) => Ok(Constraint::new(left, relation, self.dim()? + step)),
            None => Err(self.expected("a comparison, such as `<=`")),
        }
    }
}

/// The number that the text starts with, if it starts with one. It may still be malformed.
fn number_token(text: &str) -> &str {
    let sign = usize::from(text.starts_with('-'));
    let bytes = &text.as_bytes()[sign..];
    let signs_an_exponent = |at: usize| at > 1 && b"+-".contains(&bytes[at]) && b"eE".contains(&bytes[at - 1]);
    let continues = |&at: &usize| is_word_byte(bytes[at]) || signs_an_exponent(at);
    let token = &text[..sign + (0..bytes.len()).take_while(continues).count()];
    let numeric = token[sign..].starts_with(|c: char| c.is_ascii_digit() || c == '.');
    if numeric || ["inf", "nan"].contains(&&token[sign..]) { token } else { "" }
}
