use proptest::prelude::*;

use super::{Atom, Constraint, Dim, Facts, division};

fn symbols() -> [Dim; 3] {
    ["B", "P", "S"].map(Dim::symbol)
}

#[test]
fn expressions_have_one_short_form() {
    let [b, p, s] = symbols();
    let cases = [
        ((b * s * 12).floor_div(s * 4), "3*B"),
        ((b * (p + s)).floor_div(p + s), "B"),
        ((s - 8).floor_div(2) + 4, "S // 2"),
        (s.floor_div(2) * 2 + s.modulo(2), "S"),
        (s.ceil_div(2).ceil_div(2), "(S + 3) // 4"),
        ((s - s.min(3)).max(0) + s.min(3), "S"),
        (s.min(8).min(s).min(12), "min(S, 8)"),
        (b.bcast(s).bcast(b), "bcast(B, S)"),
        (s.bcast(4.into()), "4"),
        (-s.floor_div(2), "-(S // 2)"),
        (Dim::constant(2) - s, "2 - S"),
    ];
    for (dim, text) in cases {
        assert_eq!(dim.to_string(), text);
    }
}

#[test]
fn loop_variables_split_and_join() {
    let [b, p, s] = symbols();
    let (i, j, flat) = (Dim::index(0, b), Dim::index(1, p + s), Dim::index(2, b * s));
    assert_eq!((i * (p + s) + j).floor_div(p + s), i);
    assert_eq!((i * (p + s) + j).modulo(p + s), j);
    assert_eq!(flat.floor_div(s) * s + flat.modulo(s), flat);
    assert_eq!(flat.floor_div(s).modulo(b), flat.floor_div(s));
    assert_eq!((i * 64 + Dim::index(3, 64.into())).floor_div(128), i.floor_div(2));
}

#[test]
fn overflow_and_division_by_zero_poison() {
    let [b, ..] = symbols();
    assert!(!(b * i64::MAX * 2).is_valid());
    assert!(!(b.floor_div(0) * 0).min(3).is_valid());
}

#[test]
fn facts_simplify_and_contradict() {
    let [b, p, s] = symbols();
    let mut facts = Facts::default();
    facts.assume(Constraint::at_most(s, 128)).unwrap();
    facts.assume(Constraint::equal(b.modulo(4), 0)).unwrap();
    facts.assume(Constraint::equal(p, s)).unwrap();
    assert_eq!(facts.simplify(s.min(512)), facts.simplify(p));
    assert_eq!(facts.simplify(b.ceil_div(2) * 2), b);
    let error = facts.assume(Constraint::equal(s, 200).asked_by("add %y")).unwrap_err();
    assert!(error.message().starts_with("add %y needs S == 200, but the program assumes S <= 128"), "{error}");
}

/// An expression as written, to be evaluated without any simplification.
#[derive(Clone, Debug)]
enum Tree {
    Number(i64),
    Leaf(usize),
    Node(u8, Box<Tree>, Box<Tree>),
}

fn leaves() -> [Dim; 6] {
    let [b, p, s] = symbols();
    [b, p, s, Dim::coord("dp".into(), 3), Dim::index(0, s), Dim::index(1, 4.into())]
}

impl Tree {
    fn build(&self) -> Dim {
        match self {
            Self::Number(value) => (*value).into(),
            Self::Leaf(leaf) => leaves()[*leaf],
            Self::Node(kind, a, b) => {
                let (a, b) = (a.build(), b.build());
                [a + b, a - b, a * b, a.floor_div(b), a.modulo(b), a.min(b), a.max(b)][usize::from(*kind)]
            }
        }
    }

    fn value(&self, values: &[i64; 6]) -> Option<i64> {
        match self {
            Self::Number(value) => Some(*value),
            Self::Leaf(leaf) => Some(values[*leaf]),
            Self::Node(kind, a, b) => {
                let (a, b) = (a.value(values)?, b.value(values)?);
                let divided = [division::floor_div(a, b), division::modulo(a, b)];
                [Some(a + b), Some(a - b), a.checked_mul(b), divided[0], divided[1], Some(a.min(b)), Some(a.max(b))]
                    [usize::from(*kind)]
            }
        }
    }
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![(-4..9i64).prop_map(Tree::Number), (0..6usize).prop_map(Tree::Leaf)];
    leaf.prop_recursive(4, 14, 2, |inner| {
        (0..7u8, inner.clone(), inner).prop_map(|(kind, a, b)| Tree::Node(kind, a.into(), b.into()))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5_000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn simplification_and_proofs_agree_with_evaluation(
        tree in trees(),
        points in prop::collection::vec((0..7i64, 0..7i64, 1..9i64, 0..3i64, 0..99i64, 0..4i64), 12),
    ) {
        let dim = tree.build();
        for (b, p, s, coord, i, j) in points {
            let values = [b, p, s, coord, i % s, j];
            let Some(expected) = tree.value(&values) else { continue };
            let mut leaf = |atom: Atom| leaves().iter().position(|l| l.as_atom() == Some(atom)).map(|at| values[at]);
            prop_assert_eq!(dim.evaluate(&mut leaf), Some(expected), "{} at {:?}", dim, values);
            prop_assert!(expected >= 0 || !dim.is_non_negative(), "{} at {:?}", dim, values);
            prop_assert!(expected <= 0 || !(-dim).is_non_negative(), "{} at {:?}", dim, values);
        }
    }
}
