//! Every gradient against central differences in f64.

use std::collections::BTreeSet;

use irc::{Arrays, ElementType, Program, Tensor};
use irc_dialects::internal::*;

use crate::support::{differentiated, inputs, parse};

pub const SIZES: &[(&str, usize)] = &[("M", 3), ("N", 4), ("U", 1)];

/// What the cases compute with. `%p` is positive, `%i` and `%j` are indices with repeats, and `U` is 1 at run time.
const ARGUMENTS: &[(&str, &str)] = &[
    ("x", "f64[M, N]"),
    ("y", "f64[M, N]"),
    ("p", "f64[M, N]"),
    ("row", "f64[N]"),
    ("column", "f64[M, 1]"),
    ("thin", "f64[U, N]"),
    ("one", "f64[]"),
    ("w", "f64[N, 2]"),
    ("batch", "f64[2, M, N]"),
    ("lone", "f64[U, N, 2]"),
    ("square", "f64[N, N]"),
    ("image", "f64[1, 2, 5, N]"),
    ("kernel", "f64[4, 2, 2, 2]"),
    ("depthwise", "f64[2, 1, 3, 2]"),
    ("i", "i64[M]"),
    ("j", "i64[M, N]"),
    ("mask", "bool[M, N]"),
];

/// One case a line. The last statement defines `%r`, which the first may leave unsaid.
const CASES: &str = r#"
    neg(%x) | abs(%x) | exp(%x) | log(%p) | sqrt(%p) | rsqrt(%p) | tanh(%x) | erf(%x) | sin(%x) | cos(%x) | atan(%x)
    floor(%x) | ceil(%x) | round(%x) | relu(%x) | sigmoid(%x) | silu(%x) | gelu(%x) | gelu(%x, approximate = true)
    sign(%x) | log1p(%p) | expm1(%x) | tan(%x) | sinh(%x) | cosh(%x) | asinh(%x) | atan2(%x, %row)
    %a = div(%x, 2) %r = asin(%a) | %a = div(%x, 2) %r = acos(%a) | %a = div(%x, 2) %r = atanh(%a)
    %a = add(%p, 1) %r = acosh(%a) | softplus(%x) | mish(%x) | softsign(%x) | leaky_relu(%x, slope = 0.2) | prelu(%x, %row)
    elu(%x) | elu(%x, alpha = 2, width = 3, gain = 0.5) | hard_sigmoid(%x, slope = 0.6) | %a = mul(%x, 3) %r = hard_swish(%a)
    clip(%x, -0.5, 0.5) | clip(%x, %y, %row) | clip(%x, %one, inf)
    %c = greater(%x, 0) %a = log(%x) %b = mul(%x, %a) %r = where(%c, %b, %y)
    %c = less(%x, 0) %a = sqrt(%x) %b = minimum(%a, 1) %r = where(%c, %y, %b)
    %c = greater(%column, 0) %a = sqrt(%column) %b = div(%x, %a) %r = where(%c, %b, 0)
    cumprod(%x, axis = 0) | %a = sub(%x, %y) %z = tril(%a) %r = cumprod(%z, axis = 1)
    first_max(%batch, axes = [2, 0]) | log_sum_exp(%x, axes = [0]) | log_softmax(%x, precise = true)
    p_norm(%x, axes = [1]) | p_norm(%x, p = 1, keepdims = true) | p_norm(%x, p = 3.5, axes = [0]) | p_norm(%p, p = -1)
    %v = mul(%row, %row) %r = batch_norm(%x, %row, %row, %row, %v) | group_norm(%x, %row, %row, groups = 2, eps = 0.1)
    attention(%batch, %x, %y) | attention(%x, %square, %w, %y, scale = 0.7, softcap = 2, zero_if_blind = true)
    einsum(%thin, %x, equation = "mn,mn->n", stretch = true) | einsum(%x, %thin, equation = "mn,mk->mk", stretch = true)
    add(%x, %row) | sub(%column, %x) | mul(%x, %x) | mul(%thin, %x) | mul(%one, %batch) | div(%x, %p) | rem(%x, %p)
    pow(%p, %x) | pow(%x, 2) | pow(%x, 3) | pow(%x, 0) | maximum(%x, %row) | minimum(%x, %y) | maximum(%x, %x)
    where(%mask, %x, %row) | lerp(%x, %y, %one) | cast(%x, to = f64) | dist.reshard(%x) | dropout(%x, rate = 0.3)
    transpose(%batch, perm = [2, 0, 1]) | transpose(%batch) | reshape(%batch, shape = [N, -1])
    broadcast(%column, shape = [2, M, N]) | broadcast(%thin, shape = [M, N]) | tile(%x, repeats = [2, 1, 3])
    squeeze(%column) | unsqueeze(%x, axes = [1]) | concat(%x, %thin, %x) | stack(%x, %y, axis = -1)
    slice(%x, axes = [1, 0], starts = [1, -2], ends = [-1, 9]) | slice(%x, axes = [1], starts = [7], ends = [9])
    slice(%x, axes = [0, 1], starts = [-1, 2], ends = [-9, 0], steps = [-2, -1])
    slice(%x, axes = [1], starts = [1], ends = [N], steps = [2])
    pad(%x, low = [1, -1], high = [0, 2], value = 3) | roll(%x, shifts = [5]) | rotate(%x, shifts = [1, -1])
    unfold(%x, sizes = [2, 2], strides = [2, 1], dilations = [1, 2], low = [1, 0], high = [0, 1])
    %a = transpose(%batch, perm = [1, 2, 0]) %r = overlap_add(%x, %a, axes = [0], strides = [2], low = [1])
    conv2d(%image, %kernel, padding = [1, 1], dilations = [2, 2])
    %a, %b = split(%x, axis = 1, parts = 2) %r = mul(%a, %b) | %a, %r = split(%x, axis = 1, sizes = [1, N - 1])
    %a = mul(%j, 53) %c = cast(%a, to = u8) %u = sum(%x, axes = [1]) %z = sum(%y, axes = [1]) %r = dequantize_nibbles(%c, %u, %z)
    triu(%x, diagonal = 1) | tril(%batch) | cumsum(%x, axis = 1)
    sum(%batch, axes = [2, 0]) | mean(%x, axes = [0], keepdims = true) | max(%x, axes = [1]) | min(%x) | prod(%x, axes = [0])
    %z = triu(%x) %r = prod(%z, axes = [0]) | %z = sub(%x, %x) %a = add(%z, %one) %r = max(%a)
    gather(%x, %j, axis = 1) | gather_elements(%x, %j, axis = 0) | gather_elements(%square, %j, axis = 1) | embedding(%i, %x)
    scatter(%x, %i, %y) | scatter(%x, %i, %y, reduce = "sum") | scatter(%x, %i, %y, reduce = "max")
    scatter_elements(%x, %j, %y, axis = 1) | scatter_elements(%x, %j, %y, reduce = "prod")
    scatter_elements(%x, %j, %y, reduce = "min")
    matmul(%x, %w) | matmul(%batch, %w) | matmul(%batch, %lone) | matmul(%x, %row) | matmul(%row, %lone) | matmul(%row, %row)
    matmul(%x, %y, transpose_a = true) | matmul(%x, %batch, transpose_b = true)
    matmul(%w, %x, transpose_a = true, transpose_b = true)
    einsum(%batch, %w, equation = "bmn,nk->km") | einsum(%square, equation = "ii->i") | einsum(%x, equation = "mn->n")
    einsum(%x, %thin, %row, equation = "...n,...n,k->k...") | einsum(%column, %x, equation = "mn,mn->m")
    softmax(%x, axis = 0) | log_softmax(%x) | cross_entropy(%x, %i)
    layer_norm(%x, %row, %row) | layer_norm(%batch, %x, %y, axis = 1) | rms_norm(%x, %row)
    conv2d(%image, %kernel, strides = [2, 1], padding = [1, 0]) | conv(%image, %depthwise, low = [0, 1], groups = 2)
    %c = less(%one, 9) %r = cf.if(%c) { %a = mul(%x, %y) %b = exp(%a) yield %b } { yield %p }
    %c = less(9, %one) %r = cf.if(%c, defines = [K]) { yield %x } { %a = concat(%x, %y) %b = sin(%a) yield %b }
"#;

fn cases() -> impl Iterator<Item = &'static str> {
    CASES.split(['\n', '|']).map(str::trim).filter(|case| !case.is_empty())
}

pub fn program(case: &str) -> Program {
    let words: Vec<&str> = case.split([' ', '(', ')', ',']).filter_map(|word| word.strip_prefix('%')).collect();
    let used = ARGUMENTS.iter().filter(|argument| words.contains(&argument.0));
    let arguments: String = used.map(|(name, ty)| format!("%{name}: {ty}, ")).collect();
    let body = if case.starts_with('%') { case.to_owned() } else { format!("%r = {case}") };
    // The sine gives each element of the result a gradient of its own.
    parse(&format!("func f({arguments}%sizes: bool[M, N, U]) {{ {body} %s = sin(%r) %loss = sum(%s) return %loss }}"))
}

fn arrays(program: &Program) -> Arrays {
    let mut random = fastrand::Rng::with_seed(6);
    let drawn = |(name, like): (&str, &Tensor)| {
        let (low, high) = match name {
            "p" => (0.5, 2.0),
            "i" | "j" => (-2.9, 2.9),
            "mask" => return (name.to_owned(), like.clone()),
            _ => (-1.5, 1.5),
        };
        let values = (0..like.count()).map(|_| low + (high - low) * random.f64());
        (name.to_owned(), Tensor::from_f64(like.element(), like.shape(), values).unwrap())
    };
    inputs(program, SIZES).iter().map(drawn).collect()
}

fn slope(program: &Program, arrays: &Arrays, name: &str, at: usize) -> f64 {
    const STEP: f64 = 1e-6;
    let loss = |change: f64| {
        let (mut arrays, x) = (arrays.clone(), arrays.get(name).unwrap());
        let mut values = x.to_f64();
        values[at] += change;
        arrays.insert(name, Tensor::new(x.shape(), values).unwrap());
        program.interpret(&arrays).unwrap().get("loss").unwrap().to_f64()[0]
    };
    (loss(STEP) - loss(-STEP)) / (2.0 * STEP)
}

pub fn assert_matches_differences(case: &str) {
    let program = program(case);
    let arrays = arrays(&program);
    let gradients = differentiated(&program, &["*"]).and_then(|backward| backward.interpret(&arrays));
    let gradients = gradients.unwrap_or_else(|error| panic!("{case}: {error}"));
    for (name, x) in arrays.iter().filter(|(_, x)| x.element() == ElementType::F64) {
        let gradient = gradients.get(&format!("grad_{name}")).unwrap();
        assert_eq!(gradient.ty(), x.ty(), "{case}: %{name}");
        for (at, got) in gradient.to_f64().into_iter().enumerate() {
            let want = slope(&program, &arrays, name, at);
            assert!((got - want).abs() < 1e-6 * (1.0 + want.abs()), "{case}: %{name}[{at}] is {got}, not {want}");
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    cases().for_each(assert_matches_differences);
}

#[test]
fn every_operation_on_floats_has_a_case() {
    let others = "not and or xor shift_left shift_right equal not_equal less less_equal greater greater_equal stop_gradient random_uniform";
    let tested: BTreeSet<&str> = CASES.split([' ', '(']).chain(others.split(' ')).collect();
    let operations = irc_dialects::ir::operations();
    let built_in = operations.iter().filter(|def| def.gradient().is_some() || def.is_composite()).map(|def| def.name);
    assert_eq!(built_in.filter(|name| !tested.contains(name)).collect::<Vec<_>>(), [""; 0]);
}
