use crate::support::{Scratch, irc, parse};

/// A name that would end a string, a tag, a comment or a line wherever it was pasted as it is.
const ODD: &str = "a\"b\\\n</script><i>*/ }->{ 名";

fn program() -> String {
    let (x, y) = (serde_json::Value::from(ODD), serde_json::Value::from(format!("{ODD}2")));
    format!(
        "mesh m = [a = 2]\nfunc f(%{x}: f32[6@a, 4] on m) {{\n  %{y} = softmax(%{x}, axis = 0)\n  return %{y}\n}}\n"
    )
}

#[test]
fn odd_names_stay_text_in_every_format() {
    let scratch = Scratch::new();
    let file = scratch.write("odd.ir", program());
    let emit = |format: &str| irc(&[&file, "--pass=fusion", &format!("--emit={format}")]).output();
    assert_eq!(parse(&emit("ir")).arguments().next().unwrap().0, ODD);
    let html = emit("html");
    assert!(html.contains("名") && !html.contains("</script><i>"), "{html}");
    for text in [emit("dot"), irc(&[&file, "--emit=mlir"]).output()] {
        // Every line closes the strings that it opens, and the name's text lies inside them.
        for line in text.lines() {
            let line = line.replace("\\\\", "").replace("\\\"", "");
            assert!(line.matches('"').count() % 2 == 0, "{line}");
            assert!(line.split('"').step_by(2).all(|code| !code.contains("script")), "{line}");
        }
    }
    serde_json::from_str::<serde_json::Value>(&emit("stats")).unwrap();
    let plan = scratch.write("odd.toml", irc(&[&file, "--pass=completion", "--emit=plan"]).output());
    irc(&["run", &file, "--plan", &plan, "-o", &scratch.path("out.npz")]).output();
    irc::Arrays::read_npz(scratch.path("out.npz")).unwrap().get(&format!("{ODD}2")).unwrap();
}

#[test]
fn a_plan_as_editors_save_it_reads_the_same() {
    let program = parse("func f(%x: f32[B, 4]) {\n%y = exp(%x)\nreturn %y\n}");
    let clean = "assume = [\"B <= 8\"]\n[mesh]\ndp = 2\n[shard]\n\"x\" = [\"dp\", \"_\"]\n";
    let saved =
        format!("\u{feff}# план 计划\r\n{}", clean.replace('\n', " # é\r\n").replace(" = ", "\t=\t").trim_end());
    let annotated = |plan: &str| program.with_plan(plan).unwrap_or_else(|error| panic!("{error}")).to_string();
    assert!(annotated(clean).contains("B@dp"));
    assert_eq!(annotated(&saved), annotated(clean));
}

#[test]
fn blanks_around_the_choices_of_a_pattern_do_not_count() {
    let program = parse(r#"func f(%x: f32[4], %"y z": f32[4]) { %sum = add(%x, %"y z") return %sum }"#);
    for key in ["{x,y z}", "{x, y z}", "{ x , y z }"] {
        let planned = program.with_plan(&format!("[mesh]\ndp = 2\n[shard]\n\"{key}\" = [\"dp\"]")).unwrap();
        for name in ["x", "y z"] {
            assert_eq!(planned.type_of(name).unwrap().to_string(), "f32[4@dp] on world", "{key}");
        }
    }
}
