//! Random layouts on random meshes, at uneven, empty and symbolic sizes, against the unsharded interpreter.

use fastrand::Rng;
use irc::{EngineKind, Options, Pass, Program, Type};

use crate::support::{inputs, parse};

/// Arguments and operations. Each kind of description is among them, and each way to stay partial.
const PROGRAMS: &[(&str, &str)] = &[
    ("%a: f32[M, N]", "%t = tanh(%a) %r = dist.reshard(%t)"),
    (
        "%a: f32[M, K], %b: f32[K, N], %c: f32[N]",
        "%t = matmul(%a, %b) %u = mul(%t, 0.5) %v = sub(%c, %u) %r = add(%v, 1)",
    ),
    ("%a: f32[M, K], %b: f32[K, N], %c: f32[M, N]", "%t = matmul(%a, %b) %u = mul(%t, %c) %r = mul(%u, %t)"),
    ("%a: f32[M, N, K], %b: f32[K, N]", "%r = einsum(%a, %b, equation = \"mnk,kn->nm\")"),
    (
        "%a: f16[M, K], %b: f16[K, N], %c: f16[M, N]",
        "%t = matmul(%a, %b) %u = sub(%t, %c) %r = pad(%u, low = [1, 0], high = [0, 0])",
    ),
    ("%a: f32[M, M]", "%r = einsum(%a, equation = \"mm->m\")"),
    (
        "%a: f32[M, N], %b: f32[K, N]",
        "%t = slice(%b, axes = [0], starts = [0], ends = [1]) %u = sum(%t, axes = [0]) %r = add(%a, %u)",
    ),
    ("%a: f32[M, N], %b: f32[One, N]", "%t = add(%a, %b) %r = sum(%t, axes = [1])"),
    ("%a: f32[M, N, K]", "%t = max(%a, axes = [1]) %u = neg(%t) %v = min(%u, axes = [0]) %r = maximum(%v, 0.1)"),
    ("%a: f32[M, N]", "%t = prod(%a, axes = [0], keepdims = true) %r = mul(%t, 3)"),
    ("%a: i32[M, N]", "%t = sum(%a, axes = [0]) %u = div(%t, 2) %r = mean(%u)"),
    ("%a: f32[M + 1, N + 1]", "%t = minimum(%a, 0.2) %u = argmax(%t, axis = 0) %v = argmin(%a) %r = add(%u, %v)"),
    ("%a: f32[M, N]", "%t = cumsum(%a, axis = 0) %r = cumsum(%t, axis = 1)"),
    ("%a: f32[M, N, K]", "%t = reshape(%a, shape = [M*N, K]) %u = sin(%t) %r = reshape(%u, shape = [N, M*K])"),
    ("%a: f32[6, 4, M]", "%t = reshape(%a, shape = [4, 6, M]) %r = transpose(%t, perm = [2, 0, 1])"),
    ("%a: f32[M, 12]", "%t, %u, %v = split(%a, axis = 1, parts = 3) %w = mul(%t, %v) %r = concat(%u, %w, axis = 1)"),
    (
        "%a: f32[M, 12]",
        "%t, %u = split(%a, axis = 1, sizes = [4, 8]) %v = pad(%t, low = [0, 4], high = [0, 0], value = 2) %r = add(%u, %v)",
    ),
    (
        "%a: f32[M, N], %b: f32[K, N]",
        "%t = concat(%a, %b, %a, axis = 0) %r = slice(%t, axes = [0], starts = [1], ends = [-1])",
    ),
    ("%a: f32[M, N]", "%r = slice(%a, axes = [0, 1], starts = [-1, 1], ends = [-99, N], steps = [-2, 3])"),
    (
        "%a: f32[M, N]",
        "%t = pad(%a, low = [2, 0], high = [1, 3], value = 7) %r = pad(%t, low = [-1, 1], high = [0, 0], value = 0)",
    ),
    ("%a: f32[M, 4]", "%t = roll(%a, shifts = [3, 4], axes = [0, 1]) %r = roll(%t, shifts = [-5])"),
    ("%a: f32[M, N]", "%t = tile(%a, repeats = [2, 3]) %u = triu(%t, diagonal = 1) %r = stack(%t, %u, axis = 1)"),
    ("%a: f32[M, N + 1], %b: f32[N + 1, K]", "%t = argmax(%a, axis = 1) %u = sub(%t, 1) %r = embedding(%u, %b)"),
    (
        "%a: f32[M, N + 1], %b: f32[N + 1, K], %c: f32[M, K]",
        "%t = argmax(%a, axis = 1) %r = scatter(%b, %t, %c, axis = 0, reduce = \"sum\")",
    ),
    (
        "%a: f32[M, N + 1], %b: f32[N + 1, K], %c: f32[M, K]",
        "%t = argmax(%a, axis = 1) %u = scatter(%b, %t, %c, axis = 0, reduce = \"max\") %r = scatter(%u, %t, %c, axis = 0)",
    ),
    (
        "%a: f32[M, N + 1], %b: f32[M, N + 1]",
        "%t = argmax(%a, axis = 1, keepdims = true) %u = less(%b, 0) %r = gather_elements(%u, %t, axis = 1)",
    ),
    ("%a: f32[M, N + 1], %b: f32[M, N + 1]", "%t = argmax(%a, axis = 1) %r = cross_entropy(%b, %t)"),
    ("%a: f32[M, N + 1], %b: f32[N + 1], %c: f32[N + 1]", "%t = layer_norm(%a, %b, %c) %r = softmax(%t, axis = 0)"),
    ("%a: f32[M, N]", "%r = dropout(%a, rate = 0.5, seed = 3)"),
    (
        "%a: f32[M, 2, N + 3, K + 4], %b: f32[4, 2, 3, 2]",
        "%r = conv2d(%a, %b, strides = [2, 1], padding = [1, 0], dilations = [1, 2])",
    ),
    ("%a: f32[M, 4, 6, N + 1], %b: f32[4, 2, 2, 1]", "%r = conv2d(%a, %b, strides = [2, 3], groups = 2)"),
    (
        "%a: f32[M, N], %b: f32[N, N]",
        "%s = sum(%a) %c = less(%s, 0)
         %t = cf.if(%c) { %p = matmul(%a, %b) yield %p } { %q = neg(%a) yield %q }
         %r = add(%t, %a)",
    ),
    (
        "%a: f32[M, N], %b: f32[N, N]",
        "%zero = full(shape = [], value = 0, dtype = i64) %go = less(%zero, 2)
         %n, %t = cf.while(%go, %zero, %a) { |%i: i64[], %x: f32[M, N]|
           %p = matmul(%x, %b) %q = add(%p, %a) %j = add(%i, 1) %more = less(%j, 3) yield %more, %j, %q }
         %r = mul(%t, %a)",
    ),
];

const MESHES: &[&[usize]] = &[&[2], &[3], &[4], &[2, 2], &[2, 3], &[3, 1], &[4, 2], &[2, 2, 2]];

/// A plan's entry for a type, on a mesh with so many axes.
fn layout(ty: &Type, (mesh, axes): (&str, usize), rng: &mut Rng) -> String {
    let factors = |size: Option<i64>, rng: &mut Rng| match size.and_then(|size| (2..size).find(|by| size % by == 0)) {
        Some(major) if rng.u8(..3) == 0 => vec![(major.to_string(), vec![]), ("*".into(), vec![])],
        _ => vec![("*".to_owned(), Vec::new())],
    };
    let mut dims: Vec<Vec<(String, Vec<String>)>> =
        ty.shape.iter().map(|dim| factors(dim.as_constant(), rng)).collect();
    let (mut order, mut partial): (Vec<String>, _) = ((0..axes).map(|axis| format!("x{axis}")).collect(), Vec::new());
    rng.shuffle(&mut order);
    for axis in order {
        match (rng.u8(..8), rng.choice(&mut dims[..])) {
            (0, _) => partial.push(axis),
            (3.., Some(dim)) => rng.choice(&mut dim[..]).unwrap().1.push(axis),
            _ => {}
        }
    }
    let factor = |(size, axes): &(String, Vec<String>)| format!("{size}@({})", axes.join(", "));
    let mut cut = |dim: &Vec<(String, Vec<String>)>| match dim.iter().all(|factor| factor.1.is_empty()) {
        true => if rng.u8(..4) == 0 { "?" } else { "_" }.to_owned(),
        false => format!("{{{}}}", dim.iter().map(factor).collect::<Vec<_>>().join(", ")),
    };
    let dims: Vec<String> = dims.iter().map(&mut cut).collect();
    let reducers: &[&str] = match ty.element {
        element if element.is_float() => &["sum", "sum", "max", "min", "prod", "avg"],
        element if element.is_integer() => &["sum", "max", "avg"],
        _ => &["any", "all"],
    };
    let mut kinds = std::collections::BTreeMap::<&str, Vec<String>>::new();
    partial.into_iter().for_each(|axis| kinds.entry(rng.choice(reducers).unwrap()).or_default().push(axis));
    let partial: Vec<String> = kinds.iter().map(|(reducer, axes)| format!("{reducer} = {axes:?}")).collect();
    format!("{{ dims = {dims:?}, partial = {{ {} }}, mesh = {mesh:?} }}", partial.join(", "))
}

/// The program with a random mesh, sometimes two, and random pins on some of its values.
fn pinned(program: &Program, rng: &mut Rng) -> Program {
    let mut sizes = vec![*rng.choice(MESHES).unwrap()];
    sizes.extend((rng.u8(..6) == 0).then(|| *rng.choice(&MESHES[..4]).unwrap()));
    let (mut plan, names) = (String::new(), ["first", "second"]);
    for (name, sizes) in names.iter().zip(&sizes) {
        plan += &format!("[meshes.{name}]\n");
        plan.extend(sizes.iter().enumerate().map(|(axis, size)| format!("x{axis} = {size}\n")));
    }
    plan += "[shard]\n";
    for name in ["a", "b", "c", "p", "q", "r", "t", "u", "v", "x"] {
        let (chance, mesh) = (if ["a", "b", "r"].contains(&name) { 0.7 } else { 0.3 }, rng.usize(..sizes.len()));
        if let (Ok(ty), true) = (program.type_of(name), rng.f32() < chance) {
            plan += &format!("{name} = {}\n", layout(ty, (names[mesh], sizes[mesh].len()), rng));
        }
    }
    program.with_plan(&plan).unwrap_or_else(|error| panic!("{error}"))
}

fn assert_case_right(seed: u64, (arguments, body): (&str, &str), engine: EngineKind) {
    let (mut rng, mut options) = (Rng::with_seed(seed), Options::default());
    options.engine = engine;
    let open = parse(&format!("func f({arguments}) {{\n{}\nreturn %r }}", body.replace(") %", ")\n%")));
    let mut dims = vec![("One", 1)];
    dims.extend(["M", "N", "K"].map(|name| (name, *rng.choice(&[0, 1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12]).unwrap())));
    dims.retain(|dim| arguments.contains(dim.0));
    let arrays = inputs(&open, &dims);
    dims.retain(|_| rng.u8(..4) != 0);
    let program = pinned(&open.bind_dims(&dims).unwrap(), &mut rng);
    let context = format!("seed {seed}, {:?}\n{program}", arrays.iter().map(|each| each.1.shape()).collect::<Vec<_>>());
    let check = program.check(&[], &arrays, &options).unwrap_or_else(|error| panic!("{error}\n{context}"));
    assert!(check.failure().is_none(), "{:?}\n{context}", check.failure());
    let completed = program.run_passes(&[Pass::Completion], &options).unwrap().to_string();
    assert_eq!(parse(&completed).to_string(), completed, "{context}");
    for program in [&program, &parse(&completed)] {
        let warnings = program.run_passes(&[Pass::Partition], &options).unwrap().warnings().join("\n");
        assert!(!warnings.contains("does not fit"), "{warnings}\n{context}");
    }
    let text = program.run_passes(&[Pass::Partition], &options).unwrap().to_string();
    assert_eq!(parse(&text).to_string(), text, "{context}");
}

/// `IRC_SEEDS=FIRST..END` runs other seeds.
fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(given) = std::env::var("IRC_SEEDS") else { return usual };
    let range = given.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.expect("IRC_SEEDS should be FIRST..END")
}

#[test]
fn any_layout_becomes_any_other() {
    let arguments = ["%a: f32[M]", "%a: f32[M, N]", "%a: i64[M, N, K]", "%a: f16[2*M, 12]"];
    for seed in seeds(0..120) {
        assert_case_right(seed, (arguments[seed as usize % 4], "%r = dist.reshard(%a)"), EngineKind::Interpreter);
    }
}

#[test]
fn operations_are_right_under_any_pins() {
    for seed in seeds(0..3 * PROGRAMS.len() as u64) {
        assert_case_right(seed, PROGRAMS[seed as usize % PROGRAMS.len()], EngineKind::Interpreter);
    }
}

#[test]
fn compiled_operations_are_right_under_any_pins() {
    for seed in seeds(1000..1000 + PROGRAMS.len() as u64) {
        assert_case_right(seed, PROGRAMS[seed as usize % PROGRAMS.len()], Options::default().engine);
    }
}
