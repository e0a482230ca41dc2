mod random;

use super::{Bindings, Constraint, Dim, Facts, Relation};
use crate::text::{parse_constraint, parse_dim};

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
        ((s + s.min(1) - 1).max(0), "S"),
        ((s - 1).max(0).ceil_div(2), "S // 2"),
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
    assert!(!(b.floor_div(0) * Dim::ZERO).min(3).is_valid());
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

fn facts(lines: &[&str]) -> crate::Result<Facts> {
    let mut facts = Facts::default();
    lines.iter().try_for_each(|line| facts.assume(parse_constraint(line)?))?;
    Ok(facts)
}

#[test]
fn facts_combine() {
    let cases: [(&[&str], &str, Option<bool>); 10] = [
        (&["S <= P", "P <= 8"], "S <= 8", Some(true)),
        (&["S <= P", "P <= 8"], "S <= 7", None),
        (&["B >= 1", "S >= 1"], "B*S >= 1", Some(true)),
        (&["B <= 4", "S <= 8"], "B*S >= 33", Some(false)),
        (&["2*S <= 9"], "S <= 4", Some(true)),
        (&["min(S, 64) == S"], "S <= 64", Some(true)),
        (&["S != 0"], "S >= 1", Some(true)),
        (&["S != 3"], "S == 3", Some(false)),
        (&["mod(S, 8) == 0"], "mod(3*S, 4) == 0", Some(true)),
        (&[], "2*S == 4*B + 1", Some(false)),
    ];
    for (given, goal, verdict) in cases {
        assert_eq!(facts(given).unwrap().decide(&parse_constraint(goal).unwrap()), verdict, "{given:?} and {goal}");
    }
}

#[test]
fn a_multiple_has_one_spelling() {
    let cases = [
        ("3*S == 9*(S // 3)", "18*(S // 3)", "6*S"),
        ("mod(3*S, 9) == 0", "9*(S // 3)", "3*S"),
        ("S // 2 == 4*(S // 8)", "12*(S // 8)", "3*(S // 2)"),
        ("mod(S // 2, 2) == 0", "2*B*(S // 4)", "B*(S // 2)"),
        ("S // 2 == 2*(S // 4)", "4*(S // 4)", "2*(S // 2)"),
    ];
    for (fact, written, kept) in cases {
        assert_eq!(facts(&[fact]).unwrap().simplify(parse_dim(written).unwrap()).to_string(), kept, "{fact}");
    }
}

#[test]
fn dims_seem_equal_unless_sizes_that_the_facts_allow_tell_them_apart() {
    let cases: [(&[&str], &str, &str, bool); 8] = [
        (&[], "(min(S - 2, 99) + 9) // 10", "(S - max(S - 101, 0) + 7) // 10", true),
        (&[], "min(S, 4096)", "S", false),
        (&[], "mod(S*S*S, 6)", "mod(S, 6)", true),
        (&[], "mod(S*S, 8)", "1", false),
        (&["mod(S, 2) == 1"], "mod(S*S, 8)", "1", true),
        (&["P == 2*S", "P >= B"], "S // 2", "B // 2", false),
        (&["mod(S, 128) == 0", "S <= 512"], "2*S", "S", false),
        (&["S >= 9000000"], "S + S // 2 + 1", "S", false),
    ];
    for (given, a, b, verdict) in cases {
        let seem_equal = facts(given).unwrap().seem_equal(parse_dim(a).unwrap(), parse_dim(b).unwrap());
        assert_eq!(seem_equal, verdict, "{a} and {b}");
    }
}

#[test]
fn two_bounds_make_an_equality() {
    assert_eq!(facts(&["S <= 4", "S >= 4"]).unwrap().simplify(Dim::symbol("S")), 4.into());
}

#[test]
fn a_contradiction_names_only_its_causes() {
    let error = facts(&["B <= S", "S <= P", "P <= 8", "S >= 9"]).unwrap_err();
    assert_eq!(
        error.message(),
        "the program assumes S >= 9, but the program assumes S <= P and the program assumes P <= 8"
    );
    let error = facts(&["B*S == 6", "B == 4"]).unwrap_err();
    assert_eq!(error.message(), "the program assumes B == 4, but the program assumes B*S == 6");
}

fn solve(dims: &[&str], sizes: &[usize], given: &[&str]) -> Result<String, String> {
    let dims: Vec<Dim> = dims.iter().map(|dim| parse_dim(dim).unwrap()).collect();
    let names = ["x", "y", "z"];
    let arguments: Vec<_> = (0..dims.len()).map(|at| (names[at], &dims[at..=at], &sizes[at..=at])).collect();
    let solved = Bindings::solve(&arguments, &facts(given).unwrap());
    solved.map(|bindings| bindings.where_clause(&symbols())).map_err(|error| error.to_string())
}

#[test]
fn symbols_are_solved_from_sizes() {
    let solved = |dims: &[&str], sizes: &[usize], given: &[&str]| solve(dims, sizes, given).unwrap();
    assert_eq!(solved(&["P + S", "2*S"], &[9, 8], &[]), " where S = 4, P = 5");
    assert_eq!(solved(&["P + S", "P + 2*S"], &[9, 13], &[]), " where P = 5, S = 4");
    assert_eq!(solved(&["S*S + S"], &[56], &[]), " where S = 7");
    assert_eq!(solved(&["10 - S"], &[3], &[]), " where S = 7");
    assert_eq!(solved(&["(S + 1) // 2", "S // 2"], &[4, 3], &[]), " where S = 7");
    assert_eq!(solved(&["(S + 1) // 2"], &[4], &["mod(S, 2) == 0"]), " where S = 8");
    assert_eq!(solved(&["B*S"], &[12], &["B == 3"]), " where B = 3, S = 4");
    assert_eq!(solved(&["S"], &[5], &["P == 2*S"]), " where S = 5, P = 10");
}

#[test]
fn sizes_that_do_not_fit_are_named() {
    let refused = |dims: &[&str], sizes: &[usize], given: &[&str]| solve(dims, sizes, given).unwrap_err();
    let clash = "%y has the shape [3], but dim 0 of [B] must be 2 where B = 2 (dim 0 of %x)";
    assert_eq!(refused(&["B", "B"], &[2, 3], &[]), clash);
    assert_eq!(refused(&["2*S"], &[7], &[]), "dim 0 of %x has the size 7 for 2*S, which no size S gives");
    assert!(refused(&["P", "P + S"], &[5, 4], &[]).ends_with("no size S gives where P = 5 (dim 0 of %x)"));
    let failed = "the program assumes S <= 8, which fails where S = 9 (dim 0 of %x)";
    assert_eq!(refused(&["S"], &[9], &["S <= 8"]), failed);
    assert!(refused(&["(S + 1) // 2"], &[4], &[]).ends_with("--dim S=SIZE"));
    assert!(refused(&["B*S"], &[12], &[]).ends_with("--dim B=SIZE"));
}
