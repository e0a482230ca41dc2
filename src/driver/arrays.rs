//! The arrays of `--inputs` and of `irc run -o`.

use std::path::{Path, PathBuf};

use irc_dialects::internal::*;
use irc_dialects::shape::Bindings;
use irc_dialects::{Quoted, Result, bail, did_you_mean, error};
use irc_formats::arrays::numpy;
use irc_formats::kind::FileKind;
use rustc_hash::FxHashSet;

use super::console::Console;
use crate::{Arrays, Program, Tensor};

/// What `irc run` can write, the usual first.
pub const KINDS: &[FileKind] = &[FileKind::Npz, FileKind::Npy, FileKind::Safetensors];
/// Of the arrays that nothing takes, a warning names so many.
const MOST_NAMED: usize = 8;

/// The arrays of `--inputs`, before a program says what they are for.
#[derive(Default)]
pub struct Given {
    pub named: Arrays,
    /// The array of an `.npy` file, and that file.
    lone: Option<(Tensor, PathBuf)>,
}

impl Given {
    pub fn read(path: &Path) -> Result<Self> {
        let given = match FileKind::named_by(path) {
            Some(FileKind::Npy) => {
                numpy::read_npy(path).map(|lone| Self { lone: Some((lone, path.into())), ..Self::default() })
            }
            Some(FileKind::Safetensors) => Arrays::read_safetensors(path).map(|named| Self { named, lone: None }),
            _ => Arrays::read_npz(path).map(|named| Self { named, lone: None }),
        };
        given.map_err(|error| match FileKind::of_file(path).and_then(|kind| Some((kind, kind.way_to_arrays()?))) {
            Some((kind, way)) => {
                error!(Input, "{} is {}, which irc does not read; {way}", path.display(), kind.description())
            }
            None => error,
        })
    }

    /// Those that are named after weights.
    pub fn weights(&self, program: &Program) -> Arrays {
        program.weights().filter_map(|(name, _)| Some((name, self.named.0.get(name)?.clone()))).collect()
    }

    /// The values that the arrays give to the program's symbols. None if they do not fit it, which the run will report.
    pub fn sizes(&self, program: &Program) -> Vec<(String, usize)> {
        let array = |name: &str| self.lone.as_ref().map(|(lone, _)| lone).or(self.named.0.get(name));
        let shapes = program.arguments().filter_map(|(name, ty)| Some((name, &ty.shape[..], array(name)?.shape())));
        let bindings = Bindings::solve(&shapes.collect::<Vec<_>>(), program.function.facts()).unwrap_or_default();
        bindings.symbols().iter().map(|&(name, size)| (name.to_string(), size as usize)).collect()
    }

    /// Takes out those that are named as an optimiser names its state.
    pub fn take_state(&mut self, program: &Program) -> Arrays {
        let params: FxHashSet<&str> = program.arguments().chain(program.weights()).map(|(name, _)| name).collect();
        let is_state = |name: &String, _: &mut Tensor| match name.rsplit_once('.') {
            _ if params.contains(&**name) => false,
            Some((param, "m" | "v")) => params.contains(param),
            _ => name == crate::training::STEPS,
        };
        self.named.0.extract_if(.., is_state).collect()
    }

    /// Those for the program's arguments. Any that is for nothing gets a warning.
    pub fn arguments(mut self, program: &Program, console: &Console) -> Result<Arrays> {
        let names: Vec<&str> = program.arguments().map(|(name, _)| name).collect();
        if let Some((array, path)) = self.lone {
            let [name] = names[..] else {
                let (path, count) = (path.display(), names.len());
                bail!(
                    Input,
                    "{path} holds one array, but the program has {count} arguments; name them with numpy.savez"
                );
            };
            return Ok(Arrays::from_iter([(name, array)]));
        }
        let arguments: Arrays =
            names.iter().filter_map(|&name| Some((name, self.named.0.swap_remove(name)?))).collect();
        for name in
            program.weights().map(|(name, _)| name).chain(program.source.specialised.iter().map(|(name, _)| name))
        {
            self.named.0.swap_remove(name);
        }
        if let Some(missing) = names.iter().find(|name| !arguments.0.contains_key(**name)) {
            let unused =
                if self.named.0.is_empty() { String::new() } else { format!("; unused: {}", listed(&self.named)) };
            bail!(Input, "the inputs have no array for the argument %{}{unused}", Quoted(missing));
        }
        if let Some((first, _)) = self.named.iter().next() {
            let hint = did_you_mean(first, program.weights().map(|(name, _)| name));
            console.warning(&format!("the program has no argument or weight for {}{hint}", listed(&self.named)));
        }
        Ok(arguments)
    }
}

pub fn listed(arrays: &Arrays) -> String {
    let mut names: Vec<String> = arrays.iter().take(MOST_NAMED).map(|(name, _)| format!("`{name}`")).collect();
    if arrays.0.len() > MOST_NAMED {
        names.push(format!("and {} more", arrays.0.len() - MOST_NAMED));
    }
    names.join(", ")
}

/// Writes the results in the format that the file's ending names.
pub fn write(results: &Arrays, path: &Path) -> Result<()> {
    match (FileKind::named_by(path), results.iter().next()) {
        (Some(FileKind::Safetensors), _) => results.write_safetensors(path),
        (Some(FileKind::Npy), Some((_, only))) if results.0.len() == 1 => numpy::write_npy(only, path),
        (Some(FileKind::Npy), _) => {
            bail!(
                Input,
                "{} can hold one array, but there are {} results; write an .npz",
                path.display(),
                results.0.len()
            )
        }
        _ => results.write_npz(path),
    }
}
