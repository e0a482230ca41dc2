//! Faults planted in the partitioned program, which random programs must find and shrink.

use irc::extend::{CustomPass, Function, Op};
use irc::{Options, Pass, Result};
use irc_dialects::{attrs, dist, tensor};

use super::harness::{Case, Judge, Scale, Verdict, generate, shrink};
use crate::support::parse;

/// The function with `change` applied to each operation.
fn tampered(function: &Function, change: fn(&mut Op)) -> Result<Function> {
    let mut function = function.clone();
    function.ops.iter_mut().for_each(change);
    Ok(function)
}

static DROPPED_ALL_REDUCE: CustomPass = CustomPass::new("dropped all-reduce", &[Pass::Partition], |function| {
    tampered(function, |op| {
        if op.def.name == "dist.all_reduce" && op.operands.len() == 1 {
            (op.def, op.attrs) = (&dist::RESHARD, attrs![]);
        }
    })
});

/// Moves what each `pad` keeps by one place.
static WRONG_OFFSET: CustomPass = CustomPass::new("wrong offset", &[Pass::Partition], |function| {
    tampered(function, |op| {
        if let (true, Ok(mut low), Ok(mut high)) = (op.def == &tensor::PAD, op.attrs.dims("low"), op.attrs.dims("high"))
        {
            low.iter_mut().zip(&mut high).take(1).for_each(|(low, high)| (*low, *high) = (*low + 1, *high - 1));
            op.attrs = op.attrs.clone().with("low", &low[..]).with("high", &high[..]);
        }
    })
});

#[test]
fn planted_faults_are_found_shrunk_and_named() {
    // A mesh and nothing more makes a case quick to shrink.
    let is_quick = |case: &Case| case.features().iter().all(|&(feature, has)| has == (feature == "meshes"));
    let faults = [(&DROPPED_ALL_REDUCE, "dropped all-reduce", "partial"), (&WRONG_OFFSET, "wrong offset", "= pad(")];
    for (fault, name, sign) in faults {
        let judge = Judge { planted: Some((Pass::Custom(fault), Pass::Partition)), ..Judge::default() };
        let is_wrong =
            |case: &Case| matches!(judge.verdict(case), Verdict::Wrong { fault, .. } if fault.contains("is off by"));
        let cases = (0..600).map(|seed| generate(seed, Scale::Small)).filter(is_quick);
        let case = shrink(
            cases.filter(|case| case.to_string().contains(sign)).find(is_wrong).expect(name),
            &judge,
            "partition",
        );
        assert_eq!(Judge::default().verdict(&case), Verdict::Right, "{case}");
        assert!(case.statements.iter().filter(|statement| statement.operation.is_some()).count() <= 2, "{case}");
        let check =
            parse(&case.to_string()).check(&[Pass::Custom(fault)], &case.inputs().unwrap(), &Options::default());
        assert_eq!(check.unwrap().failure().map(|stage| stage.pass), Some(name), "{case}");
    }
}
