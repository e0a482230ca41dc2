//! What moves before a loop, in each turn, and after it.

use irc::{Pass, Program};

use super::{after, on_mesh};
use crate::support::{assert_right, differentiated, parse};

/// A loop of `turns` turns over `%k`, which takes `%h` from `%first` to `%next` and gives `%last`.
fn repeated(turns: &str, carried: &str, body: &str) -> String {
    format!(
        "%zero = full(shape = [], dtype = i64) %go = less(%zero, {turns})
         %count, %last = cf.while(%go, %zero, %first) {{ |%k: i64[], %h: {carried}|
           {body} %later = add(%k, 1) %again = less(%later, {turns}) yield %again, %later, %next
         }}"
    )
}

/// The loops and the collectives that move data, in order. Those inside a loop are indented.
fn outline(program: &Program) -> Vec<String> {
    let text = after(Pass::Partition, program).to_string();
    let entry = |line: &str| {
        let (name, _) = line.split_once(" = ")?.1.split_once('(')?;
        let name = name.strip_prefix("dist.").or(name.strip_prefix("cf.")).filter(|&name| name != "local_slice")?;
        Some(format!("{}{name}", if line.starts_with("    ") { "  " } else { "" }))
    };
    text.lines().filter_map(entry).collect()
}

#[test]
fn a_weight_is_gathered_once_for_the_loop_and_what_follows() {
    let steps = repeated("5", "f32[B@dp, 8]!", "%next = matmul(%h, %w) : f32[B@dp, 8]!");
    let body = format!("{steps} %y = matmul(%last, %w) : f32[B@dp, 8]! return %y");
    let program = on_mesh("dp = 3", "%first: f32[B@dp, 8]!, %w: f32[8@dp, 8]!", &body);
    assert_eq!(outline(&program), ["all_gather", "while"]);
    assert_right(&program, &[("B", 4)]);
}

#[test]
fn what_is_made_from_a_weight_is_gathered_once_too() {
    let body = "%wide = cast(%w, to = f32) %whole = transpose(%wide, perm = [1, 0]) : f32[8, 8]!
        %next = matmul(%h, %whole)";
    let body = format!("{} return %last", repeated("5", "f32[B@dp, 8]!", body));
    let program = on_mesh("dp = 3", "%first: f32[B@dp, 8]!, %w: f16[8@dp, 8]!", &body);
    assert_eq!(outline(&program), ["all_gather", "while"]);
    assert_right(&program, &[("B", 4)]);
}

#[test]
fn what_can_fail_waits_for_a_turn() {
    let body = "%beyond = full(shape = [], value = 9, dtype = i64) %row = gather(%w, %beyond) : f32[8]!
        %next = add(%h, %row)";
    let body = format!("{} return %last", repeated("T", "f32[T, 8]!", body));
    assert_right(&on_mesh("dp = 3", "%first: f32[T, 8]!, %w: f32[6@dp, 8]!", &body), &[("T", 0)]);
}

#[test]
fn a_sum_over_turns_is_reduced_once() {
    for element in ["f32", "f16"] {
        let body = "%x = gather(%xs, %k) %g = matmul(%x, %x, transpose_a = true) %next = add(%h, %g)";
        let body = format!("{} return %last", repeated("T", &format!("{element}[4, 4]"), body));
        let program = on_mesh("dp = 3", &format!("%first: {element}[4, 4]!, %xs: {element}[T, B@dp, 4]!"), &body);
        assert_eq!(outline(&program), ["while", "reduce_scatter"]);
        assert_eq!(outline(&parse(&after(Pass::Completion, &program).to_string())), ["while", "reduce_scatter"]);
        assert_right(&program, &[("T", 3), ("B", 4)]);
        assert_right(&program, &[("T", 0), ("B", 1)]);
    }
}

#[test]
fn a_fully_sharded_recurrence_moves_its_weight_once_each_way() {
    let steps = repeated("6", "f32[B, 9]", "%y = matmul(%h, %w) %next = tanh(%y)");
    let body = format!("{steps} %loss = sum(%last) return %loss");
    let program = on_mesh("dp = 3", "%first: f32[B@dp, 9]!, %w: f32[9@dp, 9]!", &body);
    let program = differentiated(&program, &["w"]).unwrap();
    let mut moves = outline(&program);
    moves.retain(|entry| entry != "all_reduce");
    assert_eq!(moves, ["all_gather", "while", "while", "reduce_scatter"]);
    assert_right(&program, &[("B", 4)]);
}
