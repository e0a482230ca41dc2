//! A compiled program in one file.
//!
//! The file promises its header, the text of its fused program, and its weights. The steps and the machine code are a
//! cache, which only the compiler that wrote it reads; any other compiles the text again. Machine code must be trusted
//! as a shared library is: the checksums guard against accidents only.

mod cache;
mod layout;

use std::path::Path;
use std::sync::Arc;

use irc_dialects::dist::staged::Staged;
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
use crate::ranks::StagedEngine;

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
    let compile = |function: &Function| encode(&Settings::to_write(function, options)?.generate(function)?);
    let compiled = if function.is_staged() {
        let staged = Staged::read(function)?;
        let of_tasks = (0..staged.tasks.len()).map(|task| compile(&staged.excerpt(task).function));
        postcard::to_stdvec(&of_tasks.collect::<Result<Vec<_>>>()?).map_err(|cause| error!(Internal, "{cause}"))?
    } else {
        compile(function)?
    };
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

    let compiled = cache.filter(|cache| cache.stamp == stamp()).map(|cache| cache.bytes);
    let engine = if function.is_staged() {
        let of_tasks: Vec<&[u8]> = compiled.map(postcard::from_bytes).transpose().map_err(damaged)?.unwrap_or_default();
        let of_task = |task: usize, function: Arc<Function>| engine(&function, of_tasks.get(task).copied(), options);
        Box::new(StagedEngine::new(function.clone().into(), options.ranks, of_task)?)
    } else {
        engine(&function, compiled, options)?
    };
    Ok((function, engine))
}

/// Links the code that was compiled if it suits, and compiles anew otherwise.
fn engine(function: &Function, compiled: Option<&[u8]>, options: &CodeOptions) -> Result<Box<dyn Engine>> {
    let settings = Settings::to_run(function, options)?;
    match compiled.map(|bytes| decode(bytes, function)).transpose()? {
        Some((program, code)) if settings.accepts(&code, options) => settings.link((program, code)),
        _ => crate::compile(function, options),
    }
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
