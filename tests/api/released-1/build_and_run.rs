//! Builds an MLP with the library, shards it by one annotation, asks what that costs, and runs it at two sizes.

use irc::{Builder, Options, Pass, Program, Result, Tensor};

fn main() -> Result<()> {
    let weights =
        |shape: [usize; 2]| Tensor::new(&shape, (0..shape[0] * shape[1]).map(|at| (at as f32).sin() / 8.0).collect());
    let mut b = Builder::new("mlp");
    b.mesh("world", &[("tp", 2)])?;
    let x = b.argument("x", b.parse_type("f32[B, 16] on world")?)?;
    let up = b.weight_from("up", weights([16, 64])?)?;
    let down = b.weight_from("down", weights([64, 16])?)?;
    b.pin(up, "f32[16, 64@tp] on world")?;
    let hidden = b.matmul(x, up)?;
    let hidden = b.relu(hidden)?;
    let y = b.matmul(hidden, down)?;
    b.output("y", y)?;
    let program = Program::from_builder(b)?;

    let options = Options::default();
    let completed = program.run_passes(&[Pass::Completion], &options)?;
    for (name, ty) in completed.weights() {
        println!("{name}: {ty}");
    }
    assert_eq!(completed.type_of("down")?.to_string(), "f32[64@tp, 16] on world");

    let stats = program.run_passes(&[Pass::Partition], &options)?.stats()?;
    println!("each rank receives {} bytes and does {} FLOP", stats.comm_bytes, stats.matmul_flops);

    // One compile serves every batch size.
    let executable = program.compile(&options)?;
    for batch in [1, 7] {
        let inputs = program.bind_dims(&[("B", batch)])?.random_inputs(0)?;
        let (sharded, plain) = (executable.run(&inputs)?, program.interpret(&inputs)?);
        let pairs = sharded.get("y")?.to_f64().into_iter().zip(plain.get("y")?.to_f64());
        let error = pairs.map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        println!("y is {}, within {error:.1e} of the unsharded program's", sharded.get("y")?.ty());
        assert!(error < 1e-5);
    }
    Ok(())
}
