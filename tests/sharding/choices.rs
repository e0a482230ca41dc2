//! The choices that completion writes down beside layouts, and what becomes of them when text is edited.

use irc::{Pass, Program};

use super::{after, on_mesh, traffic};
use crate::support::{assert_right, parse, refusal};

fn marks(program: &Program) -> Vec<String> {
    let is_mark = |line: &&str| line.starts_with("split ") || line.starts_with("share ");
    program.to_string().lines().map(str::trim).filter(is_mark).map(|line| line.replace(" on world", "!")).collect()
}

/// A product whose result is pinned whole, so that the layouts do not show how its work is split.
fn product(mark: &str) -> Program {
    let body = format!("%y = matmul(%x, %w) : f32[B, 8]!\n{mark}\nreturn %y");
    on_mesh("tp = 4", "%x: f32[B, 16]!, %w: f32[16, 8@tp]!", &body)
}

#[test]
fn an_ordinary_plan_needs_no_mark() {
    let arguments = "%x: f32[B@dp, S, 8]!, %g: f32[8], %b: f32[8], %w1: f32[8, 32@tp]!, %w2: f32[32, 8]";
    let body = "%n = layer_norm(%x, %g, %b)\n%h = matmul(%n, %w1)\n%a = gelu(%h)\n%p = softmax(%a)
                %o = matmul(%p, %w2)\n%y = add(%o, %x) : f32[B@dp, S, 8]!\nreturn %y";
    assert_eq!(marks(&after(Pass::Completion, &on_mesh("dp = 2, tp = 4", arguments, body))), [""; 0]);
}

#[test]
fn a_split_that_layouts_do_not_show_is_written_and_read_back() {
    let completed = after(Pass::Completion, &product(""));
    assert_eq!(marks(&completed), ["split [B, 8@tp, 16]!"]);
    let text = completed.to_string();
    assert_eq!(after(Pass::Completion, &parse(&text)).to_string(), text);
    assert_eq!(after(Pass::Partition, &parse(&text)).to_string(), after(Pass::Partition, &product("")).to_string());
    assert_eq!(marks(&completed.bind_dims(&[("B", 3)]).unwrap()), ["split [3, 8@tp, 16]!"]);
}

#[test]
fn a_written_split_is_carried_out_although_it_is_dearer() {
    let program = product("split [B, 8, 16@tp]!");
    assert_eq!(traffic(&program), ["all_to_all(tp) 96", "all_reduce(tp) 48*B"]);
    assert_right(&program, &[("B", 3)]);
}

#[test]
fn a_member_of_a_composite_is_split_as_written() {
    let softmax = |mark: &str| {
        on_mesh("tp = 2", "%x: f32[4, 6@tp]!", &format!("%p = softmax(%x) : f32[4, 6@tp]!\n{mark}\nreturn %p"))
    };
    assert_eq!(traffic(&softmax("")), ["all_reduce(tp) 16"; 2]);
    let program = softmax("split 0:max [4, 6]!");
    assert_eq!(traffic(&program)[0], "all_gather(tp) 48");
    assert!(marks(&after(Pass::Completion, &program)).contains(&"split 0:max [4, 6]!".into()));
    assert_right(&program, &[]);
}

#[test]
fn users_share_a_move_by_way_of_a_third_layout() {
    let body = "%a = sin(%x) : f32[8@tp, 8]!\n%b = cos(%x) : f32[8, 8@tp]!\nreturn %a, %b";
    let arguments = "%x: f32[8, 8]! partial sum(tp)";
    let program = on_mesh("tp = 4", arguments, &format!("share %x as f32[8, 8]!\n{body}"));
    assert_eq!(traffic(&program), ["all_reduce(tp) 384"]);
    assert_right(&program, &[]);
    let chosen = after(Pass::Completion, &on_mesh("tp = 4", arguments, body));
    assert_eq!(traffic(&chosen), ["reduce_scatter(tp) 192", "all_to_all(tp) 48"]);
    assert_eq!(traffic(&parse(&chosen.to_string())), traffic(&chosen));
}

#[test]
fn a_mark_that_would_change_results_is_ignored_with_a_warning() {
    let arguments = "%x: f32[4, 6]! partial sum(tp), %y: f32[4, 6]! partial sum(tp)";
    for (operation, mark) in [
        ("sin(%x)", "split [4, 6]! carrying sum(tp) in [0]"),
        ("mul(%x, %y)", "split [4, 6]! carrying sum(tp) in [0, 1]"),
        ("add(%x, %y)", "split [4, 6]! carrying sum(tp) in [0]"),
        ("add(%x, %y)", "split [4, 6]! carrying max(tp) in [0, 1]"),
        ("sin(%x)", "split [4, 8@tp]!"),
        ("sin(%x)", "split [4@tp]!"),
        ("cumsum(%x, axis = 1)", "split [4, {3, 2@tp}]!"),
        ("unfold(%x, axes = [1], sizes = [2])", "split [4, 5, 2@tp]!"),
        ("softmax(%x)", "split 0:sum [4, 6@tp]!"),
        ("softmax(%x)", "split 99:max [4, 6@tp]!"),
        ("softmax(%x)", "share 2:exp as f32[6, 4]!"),
        ("sin(%x)", "share %x as f16[4, 6]!"),
    ] {
        let program = on_mesh("tp = 2", arguments, &format!("%r = {operation}\n{mark}\nreturn %r"));
        let warnings = after(Pass::Partition, &program).warnings().join("\n");
        assert_eq!(warnings.matches("does not fit").count(), 1, "{operation} {mark}: {warnings}");
        assert_right(&program, &[]);
    }
}

#[test]
fn a_malformed_mark_is_refused() {
    for (mark, cause) in [
        ("split [4@tp, 6@tp] on m", "`tp` is used twice"),
        ("split [4@tp, 6] on m carrying sum(tp) in [0]", "`tp` is used twice"),
        ("split [4, 6]", "`split` needs a layout"),
        ("split [4@?, 6] on m", "`split` needs a layout"),
        ("split -1:sin [4, 6] on m", "a position cannot be -1"),
        ("share %r f32[4, 6] on m", "expected `as`"),
        ("share %r as f32[4, 6]", "`share` needs a layout"),
    ] {
        let message = refusal(&format!("mesh m = [tp = 2] func f(%x: f32[4, 6]) {{ %r = sin(%x) {mark} return %r }}"));
        assert!(message.contains(cause), "{mark}: {message}");
    }
}

#[test]
fn completed_text_without_marks_or_with_other_layouts_is_completed_again() {
    let text = after(Pass::Completion, &product("")).to_string();
    let unmarked = parse(&text.replace("split [B, 8@tp, 16] on world", ""));
    assert_eq!(traffic(&unmarked), traffic(&product("")));
    assert_right(&parse(&text.replace("f32[16, 8@tp]", "f32[16@tp, 8]")), &[("B", 3)]);
    assert_right(&parse(&text.replace("16", "12").replace("8@tp, 12]", "8@tp, 16]")), &[("B", 3)]);
}
