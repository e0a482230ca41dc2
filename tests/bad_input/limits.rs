use std::fmt::Write;

use irc::{Options, Pass};

use crate::support::{Scratch, inputs, irc_under, parse, refusal};

fn function(arguments: &str, body: &str) -> String {
    format!("func f({arguments}) {{\n{body}\nreturn %y\n}}")
}

fn joined(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

/// Each text is made for a size, and is accepted at the limit and refused just beyond it.
#[test]
fn each_limit_holds_where_the_manual_says() {
    type Text = fn(usize) -> String;
    fn plain(dims: &str) -> String {
        function(&format!("%x: f32[{dims}]"), "%y = neg(%x)")
    }
    let cases: [(usize, Text, &str); 7] = [
        (32, |n| plain(&vec!["1"; n].join(", ")), "the limit is 32"),
        (128, |n| plain(&format!("{}S{}", "(".repeat(n - 2), ")".repeat(n - 2))), "more than 128 deep"),
        (1999, |n| plain(&vec!["S"; n].join("*")), "too long"),
        (1 << 20, |n| format!("mesh m = [a = {n}]\n{}", plain("4")), "at most 1048576 ranks"),
        (8, |n| format!("mesh m = [{}]\n{}", joined(n, ", ", |at| format!("a{at} = 2")), plain("4")), "1 to 8 axes"),
        (64, |n| joined(n, "", |at| format!("mesh m{at} = [a = 2]\n")) + &plain("4"), "more than 64 meshes"),
        (
            64,
            |n| {
                let opening = joined(n - 1, "", |at| format!("%r{at} = cf.if(%c) {{\n"));
                function(
                    "%c: bool[]",
                    &format!("%y = cf.if(%c) {{\n{opening}{}", "yield %c } { yield %c }\n".repeat(n)),
                )
            },
            "more than 64 deep",
        ),
    ];
    for (limit, text, cause) in cases {
        parse(&text(limit));
        let message = refusal(&text(limit + 1));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn far_beyond_the_limits_is_refused_too() {
    let cases = [
        function(&format!("%x: f32[{}S]", "-".repeat(100_000)), "%y = neg(%x)"),
        function(&format!("%x: f32[{}]", joined(40, "*", |at| format!("(A{at} + B{at})"))), "%y = neg(%x)"),
        function("%x: f32[4]", &format!("%y = sum(%x, axes = {})", "[".repeat(100_000))),
        function("%x: f32[4]", &format!("%y = unsqueeze(%x, axes = [{}])", joined(50_000, ",", |at| at.to_string()))),
        function("%x: f32[4]", &format!("%y = {}(%x)", "a".repeat(100_000))),
        function("%x: f32[4]", "%y = tile(%x, repeats = [4611686018427387904])"),
        function("%x: f32[4]", "%y = pad(%x, low = [9223372036854775807], high = [1])"),
    ];
    for text in cases {
        assert!(refusal(&text).contains("--> <text>:"));
    }
}

#[test]
fn a_run_without_its_memory_is_an_error() {
    let scratch = Scratch::new();
    let file = scratch.write("large.ir", function("%x: f32[4]", "%y = broadcast(%x, shape = [500000000, 4])"));
    for engine in ["--engine=interp", "--engine=jit"] {
        let done = irc_under("ulimit -v 4000000", &["run", &file, engine]).output().unwrap();
        let message = String::from_utf8_lossy(&done.stderr);
        assert_eq!(done.status.code(), Some(1), "{message}");
        assert!(message.contains("broadcast %y") && message.contains("cannot allocate"), "{message}");
    }
}

/// With less than 100 bytes of stack for each operation, any recursion over the chain would overflow.
#[test]
fn a_long_chain_needs_no_stack() {
    const LENGTH: usize = 6_000;
    let mut body = String::new();
    for at in 0..LENGTH {
        writeln!(body, "%v{} = {}(%v{at})", at + 1, ["tanh", "neg", "abs"][at % 3]).unwrap();
    }
    let text = function("%v0: f32[S@a] on m", &format!("{body}%y = sum(%v{LENGTH})"));
    let compile = move || {
        let (program, mut options) = (parse(&format!("mesh m = [a = 2]\n{text}")), Options::default());
        options.wrt = vec!["v0".into()];
        let fused = program.run_passes(&[Pass::Grad, Pass::Fusion], &options).unwrap();
        assert!(fused.to_string().lines().count() > LENGTH);
        program.interpret(&inputs(&program, &[("S", 3)])).unwrap().get("y").unwrap().to_f64()[0]
    };
    let sum = std::thread::Builder::new().stack_size(512 << 10).spawn(compile).unwrap().join().unwrap();
    assert!(sum > 0.0 && sum < 0.1, "{sum}");
}
