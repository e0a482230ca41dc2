//! Makes a failing case smaller for as long as it fails at the same stage.

use super::case::{Case, Statement, Variable};
use super::judge::{Judge, Verdict};
use super::planning::Planning;

pub fn shrink(mut case: Case, judge: &Judge, failing_stage: &str) -> Case {
    let judge = judge.only_for(failing_stage);
    let fails = |case: &Case| matches!(judge.verdict(case), Verdict::Wrong { stage, .. } if stage == failing_stage);
    while let Some(smaller) = simplifications(&case).into_iter().map(Case::pruned).find(fails) {
        case = smaller;
    }
    case
}

/// Every case that is one step simpler, the boldest first.
fn simplifications(case: &Case) -> Vec<Case> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Case)| {
        all.push(case.clone());
        change(all.last_mut().expect("just added"));
    };
    let computed = || case.statements.iter().enumerate().filter(|(_, statement)| statement.operation.is_some());
    let is_only_result = |result: &Variable| case.returned == [result.name.clone()] && !case.has_gradients;
    for result in computed().flat_map(|(_, statement)| &statement.results).take_while(|result| !is_only_result(result))
    {
        add(&|case| (case.returned, case.has_gradients) = (vec![result.name.clone()], false));
    }
    for position in (usize::from(case.has_gradients)..case.returned.len()).filter(|_| case.returned.len() > 1) {
        add(&|case| drop(case.returned.remove(position)));
    }
    let planning = &case.planning;
    let plainer = [
        Planning { pipeline: None, ..planning.clone() },
        Planning { searches: false, ..planning.clone() },
        Planning { searches: false, cluster: None, ..planning.clone() },
        Planning { memory_percent: None, ..planning.clone() },
    ];
    for plainer in plainer.iter().filter(|&plainer| plainer != planning) {
        add(&|case| case.planning = plainer.clone());
    }
    if !case.mesh.is_empty() && planning.pipeline.is_none() {
        add(&|case| {
            case.mesh.clear();
            case.statements
                .iter_mut()
                .flat_map(|statement| &mut statement.results)
                .for_each(|result| result.pin = None);
        });
    }
    // A loop whose counter started at random data could take billions of turns.
    let is_constant = |statement: &Statement| statement.operation.as_ref().is_some_and(|text| !text.contains('%'));
    for (at, statement) in computed().rev().filter(|(_, statement)| !is_constant(statement)) {
        let arguments =
            || statement.results.iter().map(|result| Statement { results: vec![result.clone()], operation: None });
        add(&|case| drop(case.statements.splice(at..=at, arguments())));
    }
    for (at, statement) in case.statements.iter().enumerate() {
        for position in (0..statement.results.len()).filter(|&position| statement.results[position].pin.is_some()) {
            add(&|case| case.statements[at].results[position].pin = None);
        }
    }
    if case.is_static || !case.assumptions.is_empty() {
        add(&|case| (case.is_static, case.assumptions) = (false, Vec::new()));
    }
    for (at, &(symbol, size)) in case.sizes.iter().enumerate() {
        for smaller in [2, size / 2]
            .into_iter()
            .filter(|&smaller| (2..size).contains(&smaller) && case.used_sizes().contains(&(symbol, size)))
        {
            add(&|case| case.sizes[at].1 = smaller);
        }
    }
    all
}
