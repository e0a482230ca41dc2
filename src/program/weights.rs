//! A program's weights, as data that can be replaced.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Weight};
use irc_dialects::{Error, Quoted, Result, bail, did_you_mean, ensure, error};
use irc_formats::arrays::converted;

use super::Program;
use crate::Arrays;

impl Program {
    /// The program with other data for the weights of these names. Each is the global array, and is converted as an
    /// argument's is.
    pub fn with_weights(&self, weights: &Arrays) -> Result<Self> {
        if weights.0.is_empty() {
            return Ok(self.clone());
        }
        let names: IndexSet<&str> = self.weights().map(|(name, _)| name).collect();
        if let Some((stray, _)) = weights.iter().find(|(name, _)| !names.contains(name)) {
            bail!(Input, "the program has no weight `{stray}`{}", did_you_mean(stray, names.iter().copied()));
        }
        let mut function = Function::clone(&self.function);
        let params = function.params_mut().iter_mut().filter(|param| param.weight.is_some());
        for (param, (name, ty)) in params.zip(self.weights()) {
            let Some(array) = weights.0.get(name) else { continue };
            let (name, ty) = (Quoted(name), ty.with_dist(None));
            ensure!(array.ty().shape == ty.shape, Input, "the weight %{name} is {ty}, but its array is {}", array.ty());
            let mismatch = |error: Error| error!(Input, "the weight %{name} is {ty}, but {}", error.message());
            param.weight = Some(Weight { data: Some(converted(array, ty.element).map_err(mismatch)?), file: None });
        }
        Ok(Self { function: Arc::new(function), ..self.clone() })
    }

    /// The global array of each weight, as a program that was written for another compiler needs them.
    pub fn weight_arrays(&self) -> Arrays {
        let weights = self.function.params().iter().filter_map(|param| param.weight.as_ref());
        self.weights().zip(weights).filter_map(|((name, _), weight)| Some((name, weight.data.clone()?))).collect()
    }

    /// The files that the weights are mapped from.
    pub(crate) fn weight_files(&self) -> IndexSet<PathBuf> {
        let files = self.function.params().iter().filter_map(|param| param.weight.as_ref()?.file.as_ref());
        files.map(|(file, _)| self.source.folder.clone().unwrap_or_default().join(&**file)).collect()
    }
}
