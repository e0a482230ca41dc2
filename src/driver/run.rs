//! `irc run` and `irc check`.

use std::path::Path;

use irc_dialects::internal::*;
use irc_dialects::shape::List;
use irc_dialects::{Quoted, Result, bail};

use super::arguments::{CheckArguments, RunArguments};
use super::console::Console;
use super::{arrays, output};
use crate::{ElementType, EngineKind, Options, Tensor};
use irc_runtime::ranks;

/// Elements of each result that are shown when there is no output file.
const SHOWN: usize = 6;

pub fn run(arguments: &RunArguments, console: &Console) -> Result<()> {
    let execution = &arguments.execution;
    let file = output::file(arguments.output.as_deref());
    if let Some(file) = file {
        output::check_spares(file, execution.inputs.iter().chain([&execution.file]))?;
        output::check_ending(file, arrays::KINDS)?;
    }
    let given = execution.given_inputs()?;
    let fuses = execution.input.pass_names.is_empty() || execution.engine.unwrap_or_default() == EngineKind::Jit;
    let (executable, program) = execution.executable(&given, fuses, console)?;
    super::pages::suit_to_ranks(&executable)?;
    file.map_or(Ok(()), |file| execution.input.check_spared(file, &execution.file, &program))?;
    let inputs = execution.inputs_to_run(&executable, &program, given, console)?;
    console.expect(1);
    let outputs = console.step("running", || executable.run(&inputs))?;
    match &arguments.output {
        Some(_) if ranks::is_leader() => arrays::write(&outputs, file.unwrap_or(Path::new("/dev/stdout"))),
        Some(_) => Ok(()),
        None => outputs.iter().try_for_each(|(name, tensor)| {
            console.print(format_args!("{}: {} = {}\n", Quoted(name), tensor.ty(), first_elements(tensor)?))
        }),
    }
}

fn first_elements(tensor: &Tensor) -> Result<String> {
    let (element, count) = (tensor.element(), tensor.count().min(SHOWN));
    let head = Tensor::from_bytes(element, &[count], tensor.bytes()[..count * element.bytes()].to_vec())?;
    let mut shown: Vec<String> = match element {
        ElementType::F64 => head.to_f64().iter().map(|x| format!("{x:?}")).collect(),
        _ if element.is_float() => head.to_f64().iter().map(|&x| format!("{:?}", x as f32)).collect(),
        _ => head.to_i128().iter().map(i128::to_string).collect(),
    };
    shown.extend((tensor.count() > SHOWN).then(|| "...".to_owned()));
    Ok(List(&shown).to_string())
}

pub fn check(arguments: &CheckArguments, console: &Console) -> Result<()> {
    let execution = &arguments.execution;
    let given = execution.given_inputs()?;
    let program = execution.program(&given, console)?;
    let options = Options { sizes: given.sizes(&program), tolerance: arguments.tolerance, ..execution.options()? };
    let inputs = execution.inputs_for(&program, given, console)?;
    console.expect(1);
    let check = console.step("checking", || program.check(&execution.input.passes(true), &inputs, &options))?;
    console.print(&check)?;
    match check.failure() {
        Some(stage) => {
            bail!(Run, "the results differ after `{}`: {}", stage.pass, stage.fault.as_deref().unwrap_or(""))
        }
        None => Ok(()),
    }
}
