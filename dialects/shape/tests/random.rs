//! Checks simplifications and proofs against plain evaluation of random expressions.

use std::sync::LazyLock;

use proptest::prelude::*;

use super::{Bindings, Constraint, Dim, Facts, Relation, parse_dim, symbols};
use crate::shape::Atom;

/// An expression as written, to be evaluated without any simplification.
#[derive(Clone, Debug)]
enum Tree {
    Number(i64),
    Leaf(usize),
    Node(u8, Box<Tree>, Box<Tree>),
}

static LEAVES: LazyLock<[Dim; 6]> = LazyLock::new(|| {
    let [b, p, s] = symbols();
    [b, p, s, Dim::coord("dp".into(), 3), Dim::index(0, s), Dim::index(1, 4.into())]
});

impl Tree {
    fn build(&self) -> Dim {
        match self {
            Self::Number(value) => (*value).into(),
            Self::Leaf(leaf) => LEAVES[*leaf],
            Self::Node(kind, a, b) => {
                let functions: [fn(Dim, Dim) -> Dim; 8] = [
                    |a, b| a + b,
                    |a, b| a - b,
                    |a, b| a * b,
                    Dim::floor_div,
                    Dim::modulo,
                    Dim::min,
                    Dim::max,
                    Dim::bcast,
                ];
                functions[usize::from(*kind)](a.build(), b.build())
            }
        }
    }

    /// None where it divides by zero or broadcasts sizes that do not fit.
    fn value(&self, values: &[i64]) -> Option<i64> {
        let (kind, a, b) = match self {
            Self::Number(value) => return Some(*value),
            Self::Leaf(leaf) => return Some(values[*leaf]),
            Self::Node(kind, a, b) => (kind, a.value(values)?, b.value(values)?),
        };
        let quotient = (b != 0).then(|| (a as f64 / b as f64).floor() as i64);
        match kind {
            0 => Some(a + b),
            1 => Some(a - b),
            2 => Some(a * b),
            3 => quotient,
            4 => quotient.map(|quotient| a - quotient * b),
            5 => Some(a.min(b)),
            6 => Some(a.max(b)),
            _ => (a >= 0 && b >= 0 && (a == b || a == 1 || b == 1)).then_some(if a == 1 { b } else { a }),
        }
    }
}

fn trees(leaves: usize, depth: u32) -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![(-2..9i64).prop_map(Tree::Number), (0..leaves).prop_map(Tree::Leaf)];
    leaf.prop_recursive(depth, 14, 2, |inner| {
        (0..8u8, inner.clone(), inner).prop_map(|(kind, a, b)| Tree::Node(kind, a.into(), b.into()))
    })
}

type Claim = (Tree, Relation, Tree);

fn claims() -> impl Strategy<Value = Claim> {
    use Relation::{AtLeast, AtMost, Equal, NotEqual, Stretches};
    (trees(3, 2), prop::sample::select(&[Equal, Equal, NotEqual, AtMost, AtLeast, Stretches][..]), trees(3, 1))
}

fn constraint((left, relation, right): &Claim) -> Constraint {
    Constraint::new(left.build(), *relation, right.build())
}

fn truth((left, relation, right): &Claim, point: &[i64]) -> Option<bool> {
    Some(relation.holds(left.value(point)?, right.value(point)?))
}

fn evaluate(dim: Dim, point: &[i64]) -> Option<i64> {
    dim.evaluate(&mut |atom: Atom| LEAVES.iter().position(|leaf| leaf.as_atom() == Some(atom)).map(|at| point[at]))
}

fn grid() -> impl Iterator<Item = [i64; 3]> {
    (0..6 * 6 * 9).map(|at| [at % 6, at / 6 % 6, at / 36])
}

/// `PROPTEST_CASES` asks for a longer run.
fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(1_500);
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn simplification_and_proofs_agree_with_evaluation(
        tree in trees(6, 4),
        points in prop::collection::vec((0..7i64, 0..7i64, 1..9i64, 0..3i64, 0..99i64, 0..4i64), 12),
    ) {
        let dim = tree.build();
        for (b, p, s, coord, i, j) in points {
            let point = [b, p, s, coord, i % s, j];
            let Some(expected) = tree.value(&point) else { continue };
            prop_assert_eq!(evaluate(dim, &point), Some(expected), "{} at {:?}", dim, point);
            prop_assert!(expected >= 0 || !dim.is_non_negative(), "{} at {:?}", dim, point);
            prop_assert!(expected <= 0 || !(-dim).is_non_negative(), "{} at {:?}", dim, point);
        }
    }

    #[test]
    fn an_expression_reads_back_as_itself(tree in trees(3, 4)) {
        let dim = tree.build();
        if dim.is_valid() {
            prop_assert_eq!(parse_dim(&dim.to_string()).ok(), Some(dim));
        }
    }

    #[test]
    fn what_follows_from_facts_is_true_wherever_they_are(
        given in prop::collection::vec(claims(), 1..4),
        goal in claims(),
        tree in trees(3, 3),
    ) {
        let points: Vec<_> = grid().filter(|point| given.iter().all(|claim| truth(claim, point) == Some(true))).collect();
        let mut facts = Facts::default();
        if let Err(error) = given.iter().try_for_each(|claim| facts.assume(constraint(claim))) {
            prop_assert!(points.is_empty(), "{} at {:?}", error, points[0]);
            return Ok(());
        }
        let (simplified, verdict) = (facts.simplify(tree.build()), facts.decide(&constraint(&goal)));
        for point in points {
            if let Some(expected) = tree.value(&point) {
                prop_assert_eq!(evaluate(simplified, &point), Some(expected), "{} at {:?}", simplified, point);
                prop_assert_eq!(facts.simplify(simplified), simplified);
            }
            if let (Some(verdict), Some(truth)) = (verdict, truth(&goal, &point)) {
                prop_assert_eq!(verdict, truth, "{} at {:?}", constraint(&goal), point);
            }
        }
    }

    #[test]
    fn solving_finds_the_true_symbols_or_asks_for_them(
        trees in prop::collection::vec(trees(3, 2), 1..5),
        point in [0..7i64, 0..7i64, 0..9i64],
    ) {
        let sized = trees.iter().filter_map(|tree| Some((tree.build(), usize::try_from(tree.value(&point)?).ok()?)));
        let (dims, sizes): (Vec<Dim>, Vec<usize>) = sized.unzip();
        match Bindings::solve(&[("x", &dims, &sizes)], &Facts::default()) {
            Ok(bindings) => for &(name, value) in bindings.symbols() {
                prop_assert_eq!(evaluate(Dim::symbol(name.as_str()), &point), Some(value), "{:?} = {:?}", dims, sizes);
            },
            Err(error) => prop_assert!(error.message().contains("--dim"), "{}", error),
        }
    }
}
