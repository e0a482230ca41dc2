//! Branches and loops, with contents followed inside them.

use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Builder, Type, Value, Values};
use irc_dialects::{Result, ensure};

use super::Emitter;

impl Emitter {
    fn nested(&mut self, body: impl FnOnce(&mut Self) -> Result<Values>) -> Result<Values> {
        let origin = self.origin().clone();
        self.depth += 1;
        let results = body(self);
        self.settle();
        self.depth -= 1;
        self.set_origin(origin);
        if results.is_err() {
            // The caller may try something else.
            self.end_region(&[])?;
        }
        results
    }

    /// Builds a region with parameters of these types.
    pub fn region(
        &mut self,
        params: &[Type],
        body: impl FnOnce(&mut Self, &[Value]) -> Result<Values>,
    ) -> Result<Block> {
        self.settle();
        let params = self.begin_region(params)?;
        let results = self.nested(|emitter| body(emitter, &params))?;
        self.end_region(&results)
    }

    /// Builds one region of a `cf.if`.
    pub fn branch(&mut self, body: impl FnOnce(&mut Self) -> Result<Values>) -> Result<Block> {
        self.region(&[], |emitter, _| body(emitter))
    }

    /// As [`Builder::while_loop`], with contents followed in the body.
    pub fn repeat(
        &mut self,
        condition: Value,
        initial: &[Value],
        mut body: impl FnMut(&mut Self, &[Value]) -> Result<Values>,
    ) -> Result<Values> {
        /// A loop's body is read more than once, so the work doubles with each level.
        const MAX_DEPTH: usize = 8;
        ensure!(self.depth < MAX_DEPTH, Unsupported, "a loop lies within {MAX_DEPTH} or more regions");
        self.settle();
        // The builder is lent to the loop, which lends it back for each try at the body.
        let mut builder = std::mem::replace(&mut self.builder, Builder::new(""));
        let results = builder.while_loop(condition, initial, |builder, carried| {
            std::mem::swap(builder, &mut self.builder);
            let results = self.nested(|emitter| body(emitter, carried));
            std::mem::swap(builder, &mut self.builder);
            results
        });
        self.builder = builder;
        results
    }
}
