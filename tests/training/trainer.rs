//! Adam, and state that stays on the ranks.

use irc::{Adam, Arrays, Options, Program, Tensor, Trainer};

use crate::support::{differentiated, parse};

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

#[test]
fn state_may_grow_under_any_name_and_layout() {
    let program = parse(
        "mesh world = [sp = 2]
         func f(%past: f32[P@sp] on world, %new: f32[S]) {
           %present = concat(%past, %new)
           %total = sum(%present)
           return %total, %present
         }",
    );
    assert!(program.with_state(&[("past", "presnt")]).unwrap_err().message().contains("did you mean `present`"));
    let executable = program.with_state(&[("past", "present")]).unwrap().compile(&Options::default()).unwrap();
    let array =
        |name, values: &[f32]| Arrays::from_iter([(name, Tensor::new(&[values.len()], values.to_vec()).unwrap())]);
    let mut trainer = Trainer::new(executable, array("past", &[])).unwrap();
    for (new, total) in [(&[1.0, 2.0, 3.0][..], 6.0), (&[4.0], 10.0), (&[5.0], 15.0)] {
        assert_eq!(trainer.step(&array("new", new)).unwrap().get("total").unwrap().to_f64(), [total]);
    }
    assert_eq!(trainer.state().unwrap().get("past").unwrap().to_f64(), [1.0, 2.0, 3.0, 4.0, 5.0]);
}

#[test]
#[cfg(feature = "mlir")]
fn a_scatter_updates_state_in_place_and_a_bad_index_leaves_it_alone() {
    let program = parse(
        "func f(%cache: f32[4], %at: i64[2], %new: f32[2]) {
           %next_cache = scatter(%cache, %at, %new, reduce = \"sum\")
           %total = sum(%next_cache)
           return %total, %next_cache
         }",
    );
    let state = Arrays::from_iter([("cache", Tensor::new(&[4], vec![0f32; 4]).unwrap())]);
    let mut trainer = Trainer::new(program.compile(&Options::default()).unwrap(), state).unwrap();
    let inputs = |at: [i64; 2]| {
        let (at, new) = (Tensor::new(&[2], at.to_vec()).unwrap(), Tensor::new(&[2], vec![1f32, 2.0]).unwrap());
        Arrays::from_iter([("at", at), ("new", new)])
    };
    let addresses = [[0, 1], [1, 2], [2, 2]].map(|at| {
        trainer.step(&inputs(at)).unwrap();
        trainer.state().unwrap().get("cache").unwrap().bytes().as_ptr()
    });
    assert_eq!(addresses, [addresses[0]; 3]);
    assert!(trainer.step(&inputs([3, 4])).unwrap_err().message().contains("index 4 is out of range"));
    assert_eq!(trainer.state().unwrap().get("cache").unwrap().to_f64(), [1.0, 3.0, 5.0, 0.0]);
}

/// The transformer of the example, with the inputs of a step.
#[cfg(feature = "mlir")]
fn transformer(is_sharded: bool) -> (Trainer, Arrays) {
    let model = parse(include_str!("../../examples/train/transformer.ir"));
    let model = if is_sharded { model } else { model.without_layouts() };
    let initial = crate::support::inputs(&model, &[("B", 4), ("S", 5)]);
    let backward = differentiated(&model, &["w_*", "gain*"]).unwrap();
    let (step, state) = backward.with_adam(&Adam::default(), &initial).unwrap();
    let batch = ["tokens", "targets", "step"].map(|name| (name, initial.get(name).unwrap().clone()));
    (Trainer::new(step.compile(&Options::default()).unwrap(), state).unwrap(), Arrays::from_iter(batch))
}

#[test]
#[cfg(feature = "mlir")]
fn weights_and_means_are_updated_in_place() {
    // A gathered array is its block itself unless it is split, so on the mesh only those that are whole can be followed.
    for (is_sharded, followed) in [(false, &["w_", "gain"][..]), (true, &["w_token", "w_head", "gain"])] {
        let (mut trainer, batch) = transformer(is_sharded);
        let mut addresses_after_a_step = || {
            trainer.step(&batch).unwrap();
            let state = trainer.state().unwrap();
            let arrays = state.iter().filter(|(name, _)| followed.iter().any(|start| name.starts_with(start)));
            arrays.map(|(name, array)| (name.to_owned(), array.bytes().as_ptr().addr())).collect::<Vec<_>>()
        };
        let first = addresses_after_a_step();
        assert!(first.len() >= 12);
        assert_eq!(addresses_after_a_step(), first);
    }
}

#[test]
#[cfg(feature = "mlir")]
fn a_saved_state_is_not_written_over() {
    let (mut trainer, batch) = transformer(false);
    trainer.step(&batch).unwrap();
    let saved = trainer.state().unwrap();
    let elements = |state: &Arrays| state.get("w_up").unwrap().to_f64();
    let before = elements(&saved);
    trainer.step(&batch).unwrap();
    assert_eq!(elements(&saved), before);
    assert_ne!(elements(&trainer.state().unwrap()), before);
}

#[test]
#[cfg(feature = "mlir")]
fn a_bad_index_costs_the_state_only_once_the_update_has_begun() {
    let (mut trainer, mut batch) = transformer(true);
    trainer.step(&batch).unwrap();
    batch.insert("tokens", Tensor::new(&[4, 5], vec![99i64; 20]).unwrap());
    assert!(trainer.step(&batch).unwrap_err().message().contains("index 99 is out of range"));
    assert_eq!(trainer.state().unwrap().get("adam.steps").unwrap().to_i64(), [1]);

    let late = parse(
        "func f(%w: f32[4], %i: i64[1]) {
           %next_w = add(%w, 1.0)
           %order = argsort(%next_w, axis = 0)
           %seen = gather(%order, %i)
           return %seen, %next_w
         }",
    );
    let state = Arrays::from_iter([("w", Tensor::new(&[4], vec![0f32; 4]).unwrap())]);
    let mut trainer = Trainer::new(late.compile(&Options::default()).unwrap(), state).unwrap();
    let index = |index: i64| Arrays::from_iter([("i", Tensor::new(&[1], vec![index]).unwrap())]);
    trainer.step(&index(0)).unwrap();
    assert!(trainer.step(&index(4)).unwrap_err().message().contains("index 4 is out of range"));
    assert!(trainer.state().unwrap_err().message().contains("begun to update"));
    assert!(trainer.step(&index(0)).unwrap_err().message().contains("begun to update"));
}

#[test]
#[cfg(feature = "mlir")]
fn an_update_waits_for_the_last_kernel_that_reads_the_old_value() {
    let program = parse(
        "func f(%w: f32[6, 6], %x: f32[6, 6]) {
           %next_w = mul(%w, 2.0)
           %first = matmul(%x, %x)
           %y = matmul(%w, %first)
           return %y, %next_w
         }",
    );
    let ones = || Tensor::new(&[6, 6], vec![1f32; 36]).unwrap();
    let mut options = Options::default();
    options.disabled_stages = vec!["horizontal".into()];
    let mut trainer = Trainer::new(program.compile(&options).unwrap(), Arrays::from_iter([("w", ones())])).unwrap();
    let addresses = [36.0, 72.0, 144.0].map(|expected| {
        let results = trainer.step(&Arrays::from_iter([("x", ones())])).unwrap();
        assert_eq!(results.get("y").unwrap().to_f64(), [expected; 36]);
        trainer.state().unwrap().get("w").unwrap().bytes().as_ptr()
    });
    assert_eq!(addresses, [addresses[0]; 3]);
}
