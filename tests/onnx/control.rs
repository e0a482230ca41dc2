//! Branches, loops, local functions and sequences.

use super::{assert_gives, assert_says, counting, floats, import, import_for, ints};

#[test]
fn branches_may_differ_in_size() {
    let program = import(
        "input x f32[2]; const zero f32[] 0; s = ReduceSum(x); c = Greater(s,zero)
         y = If(c) then_branch=@twice else_branch=@negated; output y
         graph twice; t = Concat(x,x) axis=0; output t
         graph negated; t = Neg(x); output t",
    );
    assert_gives(&program, &[("x", floats(&[2], &[1.0, 2.0]))], &[4], &[1.0, 2.0, 1.0, 2.0]);
    assert_gives(&program, &[("x", floats(&[2], &[1.0, -2.0]))], &[2], &[-1.0, 2.0]);
}

#[test]
fn branches_of_different_ranks_are_chosen_between_by_size() {
    let text = "input x f32[N]; const one i64[1] 1; n = Shape(x); c = Equal(n,one)
                y = If(c) then_branch=@squeezed else_branch=@kept; output y
                graph squeezed; const axes i64[1] 0; t = Squeeze(x,axes); output t
                graph kept; t = Identity(x); output t";
    let (single, pair) = ([("x", counting(&[1]))], [("x", counting(&[2]))]);
    assert_gives(&import(text), &pair, &[2], &[0.0, 1.0]);
    assert_says(import(text).interpret(&super::arrays(&single)), &["If %y"]);
    assert_gives(&import_for(text, &single).unwrap(), &single, &[], &[0.0]);
}

#[test]
fn a_loop_stacks_its_steps_until_the_count_or_the_condition_ends_it() {
    let program = import(
        "input x f32[1]; input most i64[]; const yes bool[] 1; const ten f32[1] 10
         last,y = Loop(most,yes,x) body=@double; output y
         graph double; input i; input c; input v; w = Add(v,v); more = Less(w,ten); output more w w",
    );
    let up_to = |most: i64| [("x", floats(&[1], &[1.5])), ("most", ints(&[], &[most]))];
    assert_gives(&program, &up_to(9), &[3, 1], &[3.0, 6.0, 12.0]);
    assert_gives(&program, &up_to(2), &[2, 1], &[3.0, 6.0]);
    assert_gives(&program, &up_to(0), &[0, 1], &[]);
}

#[test]
fn the_body_s_condition_ends_a_loop_that_was_given_none() {
    for count in ["most", ""] {
        let program = import(&format!(
            "input x f32[]; const most i64[] 9; const ten f32[] 10; last,y = Loop({count},,x) body=@double; output y
             graph double; input i; input c; input v; w = Add(v,v); more = Less(w,ten); output more w w"
        ));
        assert_gives(&program, &[("x", floats(&[], &[1.5]))], &[3], &[3.0, 6.0, 12.0]);
    }
}

#[test]
fn a_body_may_declare_its_counter_as_a_vector() {
    let program =
        import("input n i64[]; y = Loop(n,) body=@count; output y; graph count; input i i64[1]; input c; output c i");
    assert_gives(&program, &[("n", ints(&[], &[3]))], &[3, 1], &[0.0, 1.0, 2.0]);
}

#[test]
fn a_carried_value_may_change_its_rank() {
    let text = |outputs: &str| {
        format!(
            "input x f32[2]; input n i64[]; const zero f32[] 0; {outputs} = Loop(n,,zero) body=@add; output y
             graph add; input i; input c; input total; sum = Add(total,x); output c sum i"
        )
    };
    let steps = |n: i64| [("x", floats(&[2], &[1.0, 2.0])), ("n", ints(&[], &[n]))];
    let program = import(&text("y,numbers"));
    assert_gives(&program, &steps(3), &[2], &[3.0, 6.0]);
    assert_gives(&program, &steps(1), &[2], &[1.0, 2.0]);
    assert_says(program.interpret(&super::arrays(&steps(0))), &["must be taken", "Loop %y"]);
    assert_gives(&import_for(&text("y,numbers"), &steps(0)).unwrap(), &steps(0), &[], &[0.0]);
    assert_gives(&import(&text("total,y")), &steps(3), &[3], &[0.0, 1.0, 2.0]);
}

#[test]
fn a_loop_stacks_layers_whose_size_depends_on_data() {
    let program = import(
        "input x f32[3]; input n i64[]; y = Loop(n,) body=@find; output y
         graph find; input i; input c; found = NonZero(x); moved = Add(found,i); output c moved",
    );
    let inputs = [("x", floats(&[3], &[1.0, 0.0, 1.0])), ("n", ints(&[], &[3]))];
    assert_gives(&program, &inputs, &[3, 1, 2], &[0.0, 2.0, 1.0, 3.0, 2.0, 4.0]);
}

#[test]
fn a_loop_may_read_one_sequence_and_append_to_another() {
    let program = import(
        "input x f32[N,2]; const head f32[2] 7 8; rows = SplitToSequence(x) keepdims=0; n = SequenceLength(rows)
         start = SequenceConstruct(head); all = Loop(n,,start) body=@step; y = ConcatFromSequence(all) axis=0; output y
         graph step; input i; input c; input list; row = SequenceAt(rows,i); negated = Neg(row)
         longer = SequenceInsert(list,row); longest = SequenceInsert(longer,negated); output c longest",
    );
    let wanted = [7.0, 8.0, 0.0, 1.0, 0.0, -1.0, 2.0, 3.0, -2.0, -3.0];
    assert_gives(&program, &[("x", counting(&[2, 2]))], &[10], &wanted);
    assert_gives(&program, &[("x", counting(&[0, 2]))], &[2], &wanted[..2]);
}

#[test]
fn loops_nested_too_deep_to_read_are_refused() {
    let repeated = |level: usize| format!("r = Loop(n,,v) body=@g{level}");
    let mut text = format!("input v f32[1]; input n i64[]; {}; output r", repeated(0));
    for level in 0..22 {
        text += &format!("\ngraph g{level}; input i; input c; input v; {}; output c r", repeated(level + 1));
    }
    text += "\ngraph g22; input i; input c; input v; r = Neg(v); output c r";
    assert_says(import_for(&text, &[]), &["8 or more regions"]);
}

#[test]
fn a_counted_loop_keeps_its_symbol_and_may_slice_by_its_step() {
    let program = import(
        "input x f32[N]; const zero i64[1] 0; n = Size(x); y = Loop(n,) body=@prefix; output y
         graph prefix; input i; input c; end = Unsqueeze(i,zero); head = Slice(x,zero,end)
         s = ReduceSum(head) keepdims=0; output c s",
    );
    assert_eq!(program.type_of("y").unwrap().to_string(), "f32[N]");
    assert_gives(&program, &[("x", floats(&[3], &[1.0, 2.0, 4.0]))], &[3], &[0.0, 1.0, 3.0]);
}

#[test]
fn a_scan_follows_its_axes_and_directions() {
    let program = import(
        "input x f32[2,N]; const start f32[2] 0 0
         last,y = Scan(start,x) body=@sum num_scan_inputs=1 scan_input_axes=[1] scan_input_directions=[1] scan_output_axes=[-1]
         output y
         graph sum; input all; input next; s = Add(all,next); output s s",
    );
    assert_gives(&program, &[("x", counting(&[2, 3]))], &[2, 3], &[2.0, 3.0, 3.0, 5.0, 9.0, 12.0]);
}

#[test]
fn functions_get_their_calls_attributes_and_may_miss_inputs() {
    let program = import(
        "input x f32[2]; const low f32[] -0.5; a = local.leak(x) slope=0.5; y = local.leak(a,low); output y
         function leak; input v; input least; c = Clip(v,least); r = LeakyRelu(c) alpha=$slope; output r",
    );
    assert_gives(&program, &[("x", floats(&[2], &[-4.0, 3.0]))], &[2], &[-0.005, 3.0]);
    let endless = "input x f32[1]; y = local.f(x); output y; function f; input v; r = local.f(v); output r";
    assert_says(import_for(endless, &[]), &["nest more than"]);
}

#[test]
fn sequences_of_a_known_length_leave_only_their_tensors() {
    let text =
        "input x f32[3,N]; const first i64[] 0; parts = SplitToSequence(x) keepdims=0; head = SequenceAt(parts,first)
                same = Identity(parts); rest = SequenceErase(same,first); all = SequenceInsert(rest,head)";
    let program = import(&format!("{text}; y = ConcatFromSequence(all) axis=1 new_axis=1; output y"));
    assert_gives(&program, &[("x", counting(&[3, 1]))], &[1, 3], &[1.0, 2.0, 0.0]);
    assert_says(import_for(&format!("{text}; y = Not(all); output y"), &[]), &["Not `y`", "sequence"]);
    assert_says(import_for(&format!("{text}; output all"), &[]), &["sequence"]);
}

#[test]
fn unbinding_drops_the_axis() {
    let program = import(
        "input x f32[2,3]; const one i64[] 1; rows = SplitToSequence(x,one) keepdims=0
         y = SequenceAt(rows,one); output y",
    );
    assert_gives(&program, &[("x", counting(&[2, 3]))], &[3], &[3.0, 4.0, 5.0]);
}

#[test]
fn a_subgraph_may_list_its_initializers_as_inputs() {
    let program = import(
        "input x f32[1]; input n i64[]; y = Loop(n,,x) body=@scale; output y
         graph scale; input i; input c; input v; input k; const k f32[1] 3; w = Mul(v,k); output c w",
    );
    assert_gives(&program, &[("x", floats(&[1], &[1.0])), ("n", ints(&[], &[2]))], &[1], &[9.0]);
}
