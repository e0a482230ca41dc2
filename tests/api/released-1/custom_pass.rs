//! Adds a pass that swaps each `gelu` for its tanh form, and lets `check` show what that does to the results.

use irc::extend::{CustomPass, Function, Rewriter, attrs};
use irc::{Options, Pass, Program, Result};

static FAST_GELU: CustomPass = CustomPass::new("fast_gelu", &[Pass::Shapes], fast_gelu);

fn fast_gelu(function: &Function) -> Result<Function> {
    let mut rewriter = Rewriter::new(function)?;
    for op in &function.ops {
        if op.def.name == "gelu" {
            rewriter.stand_for(op);
            let x = rewriter.get(op.operands[0])?;
            let y = rewriter.builder.op("gelu", &[x.into()], attrs![approximate = true])?;
            rewriter.replace(op.result(), y);
        } else {
            rewriter.copy(op)?;
        }
    }
    rewriter.finish()
}

fn main() -> Result<()> {
    let program = Program::parse(
        "func activation(%x: f64[64]) {
           %y = gelu(%x)
           return %y
         }",
    )?;
    let (passes, options) = ([Pass::Custom(&FAST_GELU)], Options::default());

    let rewritten = program.run_passes(&passes, &options)?;
    println!("{rewritten}");
    assert!(rewritten.to_string().contains("%y = gelu(%x, approximate = true)"));

    // The two forms differ in the fourth digit, which is far more than f64 rounding.
    let check = program.check(&passes, &program.random_inputs(0)?, &options)?;
    let failure = check.failure().expect("the approximation shows");
    println!("`{}` changes the results: {}", failure.pass, failure.fault.as_deref().unwrap_or_default());
    assert_eq!(failure.pass, "fast_gelu");
    Ok(())
}
