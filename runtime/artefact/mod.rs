//! A compiled program in one file.
//!
//! The file promises its header, the text of its fused program, and its weights. The steps and the machine code are a
//! cache, which only the compiler that wrote it reads; any other compiles the text again. Machine code must be trusted
//! as a shared library is: the checksums guard against accidents only.

mod cache;
mod layout;

use std::path::Path;
use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::interp::{Storage, Tensor, byte_size};
use irc_dialects::ir::Function;
use irc_dialects::shape::Bindings;
use irc_dialects::{Result, ensure, error, text};
use irc_formats::files::write_whole;
use irc_formats::mapped::{MappedFile, place_weights, stored_tensor};
use irc_passes::lower::program::HostOperation;
use irc_passes::lower::stored::in_one_stream;

pub(crate) use self::cache::generate_cached;
use self::layout::{Cache, Contents, damaged};
use crate::CodeOptions;
use crate::code::{Generated, Settings};
use crate::engine::Engine;

/// Names all the source that decides what a cache holds and how it is used, and the kind of machine that it is for.
fn stamp() -> String {
    let (dialects, passes, runtime) = (irc_dialects::SOURCE_HASH, irc_passes::SOURCE_HASH, env!("SOURCE_HASH"));
    format!("{}-{} {dialects} {passes} {runtime}", std::env::consts::ARCH, std::env::consts::OS)
}

fn encode(generated: &Generated) -> Result<Vec<u8>> {
    in_one_stream(|| postcard::to_stdvec(generated)).map_err(|cause| error!(Internal, "{cause}"))
}

/// `function` is the one that the bytes were generated from.
fn decode(bytes: &[u8], function: &Function) -> Result<Generated> {
    let (mut program, code): Generated = in_one_stream(|| postcard::from_bytes(bytes)).map_err(damaged)?;
    program.hosts = HostOperation::all(function)?;
    Ok((program, code))
}

pub fn write(function: &Function, path: &Path, options: &CodeOptions) -> Result<()> {
    let mut stored = function.clone();
    let weights = place_weights(stored.params_mut().iter_mut().filter_map(|param| param.weight.as_mut()), "weights")?;
    let weights: Vec<&[u8]> = weights.iter().map(Tensor::bytes).collect();
    let compiled = encode(&Settings::to_write(function, options)?.generate(function)?)?;
    let contents = Contents { text: &stored.to_string(), cache: Some(Cache { stamp: &stamp(), bytes: &compiled }) };
    write_whole(path, |file| layout::write(file, &contents, &weights))
}

/// Gives the function too, whose weights stay in the file.
pub fn read(path: &Path, options: &CodeOptions) -> Result<(Function, Box<dyn Engine>)> {
    load(MappedFile::open(path)?, options).map_err(|error| error.context(path.display()))
}

fn load(file: Arc<dyn Storage>, options: &CodeOptions) -> Result<(Function, Box<dyn Engine>)> {
    let (Contents { text, cache }, weights_start) = layout::read(&*file)?;
    let mut function = text::parse(text, "the artefact's program")?;
    map_weights(&mut function, &file, weights_start)?;

    let settings = Settings::to_run(&function, options)?;
    if let Some(cache) = cache.filter(|cache| cache.stamp == stamp()) {
        let generated = decode(cache.bytes, &function)?;
        if settings.accepts(&generated.1, options) {
            return Ok((function, settings.link(generated)?));
        }
    }
    let engine = crate::compile(&function, options)?;
    Ok((function, engine))
}

fn map_weights(function: &mut Function, file: &Arc<dyn Storage>, weights_start: usize) -> Result<()> {
    let types: Vec<_> = function.params().iter().map(|param| function.global_type(param).clone()).collect();
    for (param, ty) in function.params_mut().iter_mut().zip(types) {
        let Some(weight) = &mut param.weight else { continue };
        let Some((_, offset)) = weight.file.take() else { continue };
        let (shape, start) = (Bindings::default().sizes(&ty.shape)?, weights_start.saturating_add(offset as usize));
        let end = start.saturating_add(byte_size(ty.element, &shape)?);
        ensure!(end <= file.bytes().len(), Syntax, "the artefact is cut short");
        weight.data = Some(stored_tensor(ty.element, &shape, file.clone(), start)?);
    }
    Ok(())
}
