//! The names of dims, which ONNX Runtime does not check.

use irc::Program;

use super::{assert_gives, counting, floats, import, import_for};

fn types(program: &Program) -> Vec<String> {
    program.arguments().map(|(_, ty)| ty.to_string()).collect()
}

fn masked(label: &str) -> String {
    format!(
        "input past f32[P]; input new f32[S]; input mask f32[{label}]
         all = Concat(past,new) axis=0; y = Mul(all,mask); output y"
    )
}

#[test]
fn a_name_is_a_symbol_unless_it_is_blank() {
    let program = import("input x f32[batch-size,?,*,*,batch-size,N,N]; y = Relu(x); output y");
    assert_eq!(types(&program), ["f32[batch_size, x_1, x_2, x_3, batch_size, N, N]"]);
}

#[test]
fn arithmetic_in_a_name_counts_only_where_the_graph_bears_it_out() {
    assert_eq!(types(&import(&masked("P+S")))[2], "f32[P + S]");
    assert_eq!(types(&import("input x f32[P,S,P+S]; y = Relu(x); output y")), ["f32[P, S, x_2]"]);
    let prompt = [("past", counting(&[1])), ("new", floats(&[2], &[1.0, 2.0])), ("mask", counting(&[3]))];
    assert_gives(&import(&masked("P+1")), &prompt, &[3], &[0.0, 1.0, 4.0]);
}

#[test]
fn the_given_inputs_overrule_names() {
    let broadcast = [("past", counting(&[1])), ("new", floats(&[1], &[2.0])), ("mask", floats(&[1], &[3.0]))];
    assert_gives(&import_for(&masked("P+S"), &broadcast).unwrap(), &broadcast, &[2], &[0.0, 6.0]);
    let text = "input source f32[length]; input target f32[length]; y = Concat(source,target) axis=0; output y";
    let unequal = [("source", counting(&[1])), ("target", counting(&[2]))];
    assert_gives(&import_for(text, &unequal).unwrap(), &unequal, &[3], &[0.0, 0.0, 1.0]);
}
