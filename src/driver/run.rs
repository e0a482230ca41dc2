//! `irc run` and `irc check`.

use irc_dialects::shape::List;
use irc_dialects::{Quoted, Result, bail};

use super::arguments::{Execution, RunArguments};
use super::console::Console;
use crate::{ElementType, EngineKind, Tensor, ranks};

/// Elements of each result that are shown when there is no output file.
const SHOWN: usize = 6;

pub fn run(arguments: &RunArguments, console: &Console) -> Result<()> {
    let execution = &arguments.execution;
    let given = execution.given_inputs()?;
    let whole = execution.input.steps.is_empty() || execution.options().engine == EngineKind::Jit;
    let (executable, program) = execution.executable(&given, whole, console)?;
    let inputs = execution.inputs_for(&program, given)?;
    console.expect(1);
    let outputs = console.step("running", || executable.run(&inputs))?;
    match &arguments.output {
        Some(path) if ranks::is_leader() && path.as_os_str() == "-" => outputs.write_npz("/dev/stdout"),
        Some(path) if ranks::is_leader() => outputs.write_npz(path),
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
        _ => head.to_i64().iter().map(i64::to_string).collect(),
    };
    shown.extend((tensor.count() > SHOWN).then(|| "...".to_owned()));
    Ok(List(&shown).to_string())
}

pub fn check(execution: &Execution, console: &Console) -> Result<()> {
    let given = execution.given_inputs()?;
    let program = execution.input.read(&execution.file, &given, console)?;
    let inputs = execution.inputs_for(&program, given)?;
    console.expect(1);
    let check =
        console.step("checking", || program.check(&execution.input.passes(true), &inputs, &execution.options()))?;
    console.print(&check)?;
    match check.failure() {
        Some(stage) => {
            bail!(Run, "the results differ after `{}`: {}", stage.pass, stage.fault.as_deref().unwrap_or(""))
        }
        None => Ok(()),
    }
}
