//! A compiled program in one file, which is loaded without running any pass or code generator.
//!
//! The file is a fixed prefix, then the [`Contents`], then the weights. It holds machine code, so it must be trusted as
//! a shared library is; the checksum guards against accidents only.

use std::path::Path;
use std::sync::Arc;

use irc_dialects::interp::{Storage, Tensor};
use irc_dialects::ir::Function;
use irc_dialects::shape::Bindings;
use irc_dialects::{Result, ensure, error, text};
use irc_passes::lower::jit::MachineCode;
use irc_passes::lower::program::{HostOperation, Program};
use serde::{Deserialize, Serialize};

use super::{Settings, generate, link};
use crate::Options;
use crate::engine::Engine;
use crate::executable::ARTEFACT_MAGIC;
use crate::files::write_whole;
use crate::mapped::{MappedFile, WEIGHT_ALIGNMENT, place_weights, write_padded};

/// Changes whenever [`Contents`] or the way kernels are called does. Every released format must then still load.
const FORMAT: u32 = 1;
/// The magic, the format, the contents' checksum and their length.
const PREFIX: usize = 24;

#[derive(Serialize, Deserialize)]
struct Contents {
    architecture: String,
    /// The fused function, for its signature and the operations that the host performs.
    text: String,
    program: Program,
    code: MachineCode,
}

pub fn write(function: &Function, path: &Path, options: &Options) -> Result<()> {
    let mut stored = function.clone();
    let weights = place_weights(stored.params.iter_mut().filter_map(|param| param.weight.as_mut()), "weights")?;
    let (program, code) = generate(function, Settings::new(function, options)?.target)?;
    let contents = Contents { architecture: std::env::consts::ARCH.into(), text: stored.to_string(), program, code };
    let contents = postcard::to_stdvec(&contents).map_err(|cause| error!(Internal, "{cause}"))?;
    let (checksum, length) = (crc32fast::hash(&contents), contents.len() as u64);
    let head = [&ARTEFACT_MAGIC[..], &FORMAT.to_le_bytes(), &checksum.to_le_bytes(), &length.to_le_bytes(), &contents]
        .concat();
    write_whole(path, |file| write_padded(file, std::iter::once(&head[..]).chain(weights.iter().map(Tensor::bytes))))
}

/// Gives the function too, whose weights stay in the file.
pub fn read(path: &Path, options: &Options) -> Result<(Function, Box<dyn Engine>)> {
    load(MappedFile::open(path)?, options).map_err(|error| error.context(path.display()))
}

fn load(file: Arc<dyn Storage>, options: &Options) -> Result<(Function, Box<dyn Engine>)> {
    let contents = checked_contents(file.bytes())?;
    let weights_start = (PREFIX + contents.len()).next_multiple_of(WEIGHT_ALIGNMENT);
    let Contents { architecture, text, mut program, code } =
        postcard::from_bytes(contents).map_err(|cause| error!(Syntax, "the artefact is damaged: {cause}"))?;
    let host = std::env::consts::ARCH;
    ensure!(architecture == host, Unsupported, "the artefact is built for {architecture}, but this is {host}");

    let mut function = text::parse(&text, "the artefact's program")?;
    for param in &mut function.params {
        let Some(weight) = &mut param.weight else { continue };
        let ty = param.global.as_ref().unwrap_or(&function.values[param.value.index()].ty);
        let offset = weights_start.saturating_add(weight.file.take().map_or(0, |(_, offset)| offset as usize));
        let data = Tensor::from_storage(ty.element, &Bindings::default().sizes(&ty.shape)?, file.clone(), offset);
        weight.data = Some(data.map_err(|_| error!(Syntax, "the artefact is cut short"))?);
    }
    program.hosts = HostOperation::all(&function)?;
    let settings = Settings::new(&function, options)?;
    let (built, asked) = (code.cpu, settings.target.cpu);
    ensure!(options.target_cpu.is_none() || built == asked, Input, "the artefact is built for {built}, not {asked}");
    Ok((function, link(program, &code, settings)?))
}

fn checked_contents(bytes: &[u8]) -> Result<&[u8]> {
    ensure!(bytes.starts_with(&ARTEFACT_MAGIC), Syntax, "this is not an artefact of `irc build`");
    let cut_short = || error!(Syntax, "the artefact is cut short");
    let (prefix, rest) = bytes.split_at_checked(PREFIX).ok_or_else(cut_short)?;
    let format: u32 = bytemuck::pod_read_unaligned(&prefix[8..12]);
    ensure!(
        format == FORMAT,
        Unsupported,
        "the artefact has format version {format}, but this irc reads {FORMAT}; use the irc that built it, or build it again"
    );
    let contents = rest.get(..bytemuck::pod_read_unaligned::<u64>(&prefix[16..]) as usize).ok_or_else(cut_short)?;
    let is_intact = crc32fast::hash(contents).to_le_bytes() == prefix[12..16];
    ensure!(is_intact, Syntax, "the artefact is damaged: its checksum is wrong");
    Ok(contents)
}
