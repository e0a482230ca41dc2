//! Trains a small transformer with Adam on a mesh of four ranks, and again on one. The losses agree.

use irc::{Adam, Arrays, Options, Pass, Program, Result, Tensor, Trainer};

const STEPS: usize = 50;
const BATCH: usize = 6;
const LENGTH: usize = 8;
const VOCABULARY: i64 = 16;

/// Sequences that count upwards in steps of 1, 2 or 3, so that the next token follows from the last two.
fn batch(step: usize) -> Result<Arrays> {
    let mut random = fastrand::Rng::with_seed(step as u64);
    let rows: Vec<(i64, i64)> = (0..BATCH).map(|_| (random.i64(0..VOCABULARY), random.i64(1..=3))).collect();
    let from = |first: i64| {
        let row =
            |&(start, stride): &(i64, i64)| (first..).take(LENGTH).map(move |at| (start + at * stride) % VOCABULARY);
        Tensor::new(&[BATCH, LENGTH], rows.iter().flat_map(row).collect())
    };
    Ok(Arrays::from_iter([("tokens", from(0)?), ("targets", from(1)?), ("step", Tensor::new(&[], vec![step as i64])?)]))
}

fn losses(model: &Program, initial: &Arrays) -> Result<Vec<f32>> {
    let (mut options, mut adam) = (Options::default(), Adam::default());
    options.wrt = vec!["w_*".into(), "gain*".into()];
    adam.learning_rate = 0.01;
    let (step, state) = model.run_passes(&[Pass::Grad], &options)?.with_adam(&adam, initial)?;
    let mut trainer = Trainer::new(step.compile(&options)?, state)?;
    (0..STEPS).map(|step| Ok(trainer.step(&batch(step)?)?.get("loss")?.to_vec::<f32>()?[0])).collect()
}

fn main() -> Result<()> {
    let model = Program::parse(include_str!("train/transformer.ir"))?;
    let initial = model.bind_dims(&[("B", BATCH), ("S", LENGTH)])?.random_inputs(7)?;
    let (sharded, whole) = (losses(&model, &initial)?, losses(&model.without_layouts(), &initial)?);
    println!("step  dp = 2, tp = 2  one rank");
    for step in (0..STEPS).step_by(7) {
        println!("{step:4}  {:14.4}  {:8.4}", sharded[step], whole[step]);
    }
    assert!(sharded[STEPS - 1] < sharded[0] / 2.0, "the loss should fall");
    assert!(sharded.iter().zip(&whole).all(|(a, b)| (a - b).abs() < 1e-3), "the two runs should agree");
    Ok(())
}
