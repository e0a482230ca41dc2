//! Reads programs from files and saves them, with their weights beside the text.

use std::collections::hash_map::Entry;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Function, Weight};
use irc_dialects::shape::Bindings;
use irc_dialects::{Quoted, Result, ensure, error, text};
use rustc_hash::FxHashMap;

use super::{Program, Source};
use crate::Arrays;
use irc_formats::files::{folder_of, is_stream, read_text, write_whole};
use irc_formats::kind::is_artefact;
use irc_formats::mapped::{MappedFile, place_weights, stored_tensor, write_padded};
use irc_formats::{onnx, paddle, stablehlo};

/// A weight of at most this many elements, with no file of its own, is saved in the text.
const INLINE_ELEMENTS: usize = 64;

impl Program {
    /// Reads a program in the text format. Relative paths of weight files start from the working directory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_text("<text>", text.to_owned(), Path::new("."))
    }

    /// Reads StableHLO, in MLIR's short or generic syntax, with its `sdy` shardings as pins.
    pub fn parse_stablehlo(text: &str) -> Result<Self> {
        Self::from_stablehlo("<text>", text.to_owned(), &[])
    }

    /// Reads an ONNX model (`.onnx`), a Paddle program (`.json`), StableHLO (`.mlir`), or else the text format. Weights
    /// are mapped, so their files must not change while the program, or anything made from it, lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_for(path, &Arrays::default())
    }

    /// As [`Self::open`]. Where an ONNX operator needs the value of a graph input at compile time, the program is
    /// specialised on its value in `inputs`.
    pub fn open_for(path: impl AsRef<Path>, inputs: &Arrays) -> Result<Self> {
        Self::read(path.as_ref(), inputs, &[])
    }

    /// As [`Self::open_for`] and then [`Self::bind_dims`], where the importer already knows the sizes. Some models can
    /// be imported only at fixed sizes.
    pub fn open_at(path: impl AsRef<Path>, inputs: &Arrays, sizes: &[(&str, usize)]) -> Result<Self> {
        Self::read(path.as_ref(), inputs, sizes)?.bind_dims(sizes)
    }

    /// The importers ignore sizes for symbols that their model lacks, and text ignores all.
    pub(crate) fn read(path: &Path, inputs: &Arrays, sizes: &[(&str, usize)]) -> Result<Self> {
        let name = path.display();
        ensure!(!is_artefact(path), Input, "{name} is a compiled artefact, which can only be run or timed");
        let function = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "onnx" => return Self::from_onnx(path, inputs, sizes),
            Some(extension) if extension == "json" => paddle::read(path, sizes)?,
            Some(extension) if extension == "mlir" || extension == "mlirbc" => {
                return Self::from_stablehlo(&path.to_string_lossy(), stablehlo::read_text(path)?, sizes);
            }
            _ => return Self::from_text(&path.to_string_lossy(), read_text(path)?, folder_of(path)),
        };
        Ok(Self::new(function, Source::default()))
    }

    fn from_onnx(path: &Path, inputs: &Arrays, sizes: &[(&str, usize)]) -> Result<Self> {
        let onnx::Imported { function, absorbed } = onnx::read(path, &inputs.0, sizes)?;
        let specialised = absorbed.into_iter().map(|name| (name.clone(), inputs.0[&name].clone())).collect();
        Ok(Self::new(function, Source { specialised, ..Source::default() }))
    }

    fn from_stablehlo(file: &str, source: String, sizes: &[(&str, usize)]) -> Result<Self> {
        let function = stablehlo::parse(&source, file, sizes)?;
        Ok(Self::new(function, Source { text: Some(Arc::new((file.to_owned(), source))), ..Source::default() }))
    }

    pub(crate) fn from_text(file: &str, source: String, folder: &Path) -> Result<Self> {
        let mut function = text::parse(&source, file)?;
        map_weights(&mut function, folder).map_err(|error| error.context(file))?;
        let text = Some(Arc::new((file.to_owned(), source)));
        Ok(Self::new(function, Source { text, folder: folder.canonicalize().ok(), ..Source::default() }))
    }

    /// Writes the text to `path`. Weights that are not in its folder already go to `PATH.weights`, so that the
    /// folder can be moved as a whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let stays = self.source.folder.is_some() && folder_of(path).canonicalize().ok() == self.source.folder;
        let moves = |weight: &Weight| match &weight.file {
            Some((file, _)) => !stays || Path::new(&**file).is_absolute(),
            None => weight.data.as_ref().is_some_and(|data| data.count() > INLINE_ELEMENTS),
        };
        let mut function = Function::clone(&self.function);
        let mut weights: Vec<&mut Weight> =
            function.params_mut().iter_mut().filter_map(|param| param.weight.as_mut()).collect();
        if is_stream(path) || !weights.iter().any(|weight| moves(weight)) {
            return write_whole(path, |file| write!(file, "{function}"));
        }
        // All of them, since those that could stay may lie in the very file that is replaced.
        weights.retain(|weight| weight.file.is_some() || moves(weight));
        let beside = path.with_added_extension("weights");
        let name = beside.file_name().and_then(|name| name.to_str());
        let name = name.ok_or_else(|| error!(Io, "cannot write {}: its name is not UTF-8", path.display()))?;
        let data = place_weights(weights, name)?;
        // The old text must not be left beside new weights, so these take their place only once the text is written.
        write_whole(path, |file| {
            write!(file, "{function}").and_then(|()| file.flush())?;
            write_whole(&beside, |file| write_padded(file, data.iter().map(Tensor::bytes)))
                .map_err(std::io::Error::other)
        })
    }
}

fn map_weights(function: &mut Function, folder: &Path) -> Result<()> {
    let mut files: FxHashMap<PathBuf, Arc<MappedFile>> = FxHashMap::default();
    for position in 0..function.params().len() {
        let param = &function.params()[position];
        let Some(Weight { file: Some((file, offset)), .. }) = &param.weight else { continue };
        let ty = function.global_type(param);
        let mut map = || {
            let storage = match files.entry(folder.join(&**file)) {
                Entry::Occupied(entry) => entry.get().clone(),
                Entry::Vacant(entry) => {
                    let mapped = MappedFile::open(entry.key())?;
                    entry.insert(mapped).clone()
                }
            };
            stored_tensor(ty.element, &Bindings::default().sizes(&ty.shape)?, storage, *offset as usize)
        };
        let name = Quoted(&function.value(param.value).name);
        let data = map().map_err(|error| error.context(format_args!("the weight %{name}")))?;
        function.params_mut()[position].weight = Some(Weight { data: Some(data), file: Some((file.clone(), *offset)) });
    }
    Ok(())
}
