//! Adam, and state that stays on the ranks.

use irc::{Adam, Arrays, Options, Program, Tensor, Trainer};

use super::differentiated;
use crate::support::parse;

const START: [f64; 3] = [1.0, -2.0, 0.5];

/// Least squares towards the rows of `%target`, with a weight that is split unevenly.
fn training_step(adam: &Adam) -> (Program, Arrays) {
    let model = parse(
        "mesh world = [dp = 2, tp = 2]
         func f(%target: f64[B@dp, 3] on world, %w: f64[3@tp] on world = [1.0, -2.0, 0.5]) {
           %miss = sub(%w, %target)
           %square = mul(%miss, %miss)
           %loss = sum(%square)
           return %loss
         }",
    );
    differentiated(&model, &["w"]).unwrap().with_adam(adam, &Arrays::default()).unwrap()
}

fn targets(rows: usize) -> Arrays {
    Arrays::from_iter([("target", Tensor::new(&[rows, 3], vec![0.25; 3 * rows]).unwrap())])
}

#[test]
fn steps_follow_the_formulas_and_resume_from_saved_state() {
    let mut adam = Adam::default();
    (adam.learning_rate, adam.weight_decay) = (0.1, 0.2);
    let ((step, mut state), mut expected) = (training_step(&adam), START.map(|w| [w, 0.0, 0.0]));
    for first in [1, 4] {
        let mut trainer = Trainer::new(step.compile(&Options::default()).unwrap(), state).unwrap();
        for count in first..first + 3 {
            let results = trainer.step(&targets(count as usize)).unwrap();
            assert_eq!(results.iter().map(|result| result.0).collect::<Vec<_>>(), ["loss"]);
            for [w, m, v] in &mut expected {
                let gradient = 2.0 * f64::from(count) * (*w - 0.25);
                (*m, *v) = (0.9 * *m + 0.1 * gradient, 0.999 * *v + 0.001 * gradient * gradient);
                let (mean, square) = (*m / (1.0 - 0.9f64.powi(count)), *v / (1.0 - 0.999f64.powi(count)));
                *w -= 0.1 * (mean / (square.sqrt() + 1e-8) + 0.2 * *w);
            }
        }
        state = trainer.state().unwrap();
    }
    assert_eq!(state.get("adam.steps").unwrap().to_i64(), [6]);
    for (position, name) in ["w", "w.m", "w.v"].into_iter().enumerate() {
        let got = state.get(name).unwrap().to_f64();
        assert!(got.iter().zip(expected).all(|(got, want)| (got - want[position]).abs() < 1e-9), "{name}: {got:?}");
    }
}

#[test]
fn a_refused_step_leaves_the_state_alone() {
    let (step, state) = training_step(&Adam::default());
    let mut trainer = Trainer::new(step.compile(&Options::default()).unwrap(), state.clone()).unwrap();
    trainer.step(&targets(2)).unwrap();
    assert!(trainer.step(&Arrays::default()).unwrap_err().message().contains("no array for the argument %target"));
    assert!(trainer.step(&state).unwrap_err().message().contains("%w is state"));
    assert_eq!(trainer.state().unwrap().get("adam.steps").unwrap().to_i64(), [1]);
    let stateless = Trainer::new(step.compile(&Options::default()).unwrap(), targets(2));
    assert!(stateless.err().unwrap().message().contains("no result `next_target`"));
}
