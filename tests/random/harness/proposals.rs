//! A random use of each operation. A proposal need only be valid often: the generator drops the rest.

use irc::{Dim, ElementType};
use irc_dialects::internal::*;
use irc_dialects::shape::{List, Shape};

use super::case::Variable;
use super::control;
use super::generate::{Generator, Scale};

type Proposal = fn(&mut Generator, &Variable) -> Option<Variable>;

/// Each kind of operation, with how often it is tried.
const PROPOSALS: &[(usize, Proposal)] = &[
    (8, unary),
    (4, named_function),
    (14, binary),
    (3, select),
    (3, cast),
    (2, fill),
    (5, transpose),
    (7, reshape),
    (4, expand),
    (5, slice),
    (3, shift),
    (4, join),
    (2, split),
    (9, reduce),
    (4, index),
    (6, matmul),
    (2, narrow_product),
    (3, einsum),
    (4, normalise),
    (2, layer),
    (4, window),
    (2, reshard),
    (3, control::propose),
];

/// The kinds that have tuned kernels, and that the layers of a pipeline are made of.
const PRODUCTS: &[Proposal] = &[matmul, matmul, matmul, narrow_product, layer, window];

pub fn propose(g: &mut Generator) -> Option<Variable> {
    let x = g.subject()?;
    if (g.scale == Scale::Large || g.case.batch.is_some()) && g.chance(25) {
        return g.pick(PRODUCTS)(g, &x);
    }
    let drawn = g.random.usize(..PROPOSALS.iter().map(|each| each.0).sum::<usize>());
    let mut all = PROPOSALS.iter().flat_map(|&(weight, proposal)| std::iter::repeat_n(proposal, weight));
    all.nth(drawn)?(g, &x)
}

impl Generator {
    fn word(&mut self, words: &'static str) -> &'static str {
        self.pick(&words.split(' ').collect::<Vec<_>>())
    }

    /// An axis, and how it is written.
    fn axis(&mut self, rank: usize) -> Option<(usize, i64)> {
        let axis = self.random.choice(0..rank)?;
        Some((axis, axis as i64 - if self.chance(30) { rank as i64 } else { 0 }))
    }

    /// At least one axis if there is any, in any order.
    fn axes(&mut self, rank: usize) -> Vec<usize> {
        let mut axes: Vec<usize> = (0..rank).collect();
        self.random.shuffle(&mut axes);
        axes.truncate(self.pick(&[1, 1, 1, 2, 2, 3]));
        axes
    }

    fn several<T: Clone>(&mut self, count: usize, choices: &[T]) -> Vec<T> {
        (0..count).map(|_| self.pick(choices)).collect()
    }

    fn number(&mut self, element: ElementType) -> &'static str {
        self.word(match element {
            ElementType::Bool => "0 1",
            _ if element.is_unsigned() => "0 1 2 7 255",
            _ if element.is_float() => "0 1 -1 2 0.5 -0.25 3 0.1",
            _ => "0 1 -1 2 3 -5 8",
        })
    }

    fn partner(&mut self, x: &Variable, element: ElementType) -> Option<String> {
        if self.chance(20) {
            return Some(self.number(element).into());
        }
        let shape = self.broadcastable(&x.ty.shape);
        let any = self.existing(|ty| ty.element == element).filter(|_| self.chance(40));
        any.or_else(|| self.with_type(element, &shape)).map(|partner| partner.to_string())
    }

    /// Keeps floats inside the domain of roots, logarithms and division.
    fn positive(&mut self, x: &Variable) -> Option<Variable> {
        if !x.ty.element.is_float() {
            return Some(x.clone());
        }
        let magnitude = self.apply(format!("abs({x})"))?;
        self.apply(format!("add({magnitude}, 0.5)"))
    }
}

fn unary(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (flag, seed) = (g.chance(50), g.random.u8(..));
    let operation = match g.word(
        "neg abs exp log sqrt rsqrt tanh erf sin cos atan floor ceil round not sigmoid relu silu gelu stop_gradient \
         dropout triu tril",
    ) {
        name @ ("log" | "sqrt" | "rsqrt") => format!("{name}({})", g.positive(x)?),
        name @ ("triu" | "tril") => format!("{name}({x}, diagonal = {})", g.word("0 0 1 -1 3 S")),
        "gelu" => format!("gelu({x}, approximate = {flag})"),
        "dropout" if flag => format!("dropout({x}, {}, rate = 0.25)", g.with_type(ElementType::I64, &[])?),
        "dropout" => format!("dropout({x}, rate = 0.5, seed = {seed})"),
        name => format!("{name}({x})"),
    };
    g.apply(operation)
}

/// The functions that imported models name.
fn named_function(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let operation = match g.word(
        "sign log1p expm1 tan asin acos atanh sinh cosh asinh acosh softplus mish softsign hard_swish leaky_relu elu \
         hard_sigmoid atan2 prelu clip",
    ) {
        "log1p" => format!("log1p({})", g.positive(x)?),
        "acosh" => {
            let positive = g.positive(x)?;
            format!("acosh({})", g.apply(format!("add({positive}, 1)"))?)
        }
        name @ ("tan" | "asin" | "acos" | "atanh") => {
            format!("{name}({})", g.apply(format!("clip({x}, -0.75, 0.75)"))?)
        }
        "leaky_relu" => format!("leaky_relu({x}, slope = 0.25)"),
        "elu" => format!("elu({x}, alpha = 2, width = 2, gain = 0.5)"),
        "hard_sigmoid" => format!("hard_sigmoid({x}, slope = 0.25, offset = 0.5)"),
        name @ ("atan2" | "prelu") => format!("{name}({x}, {})", g.partner(x, x.ty.element)?),
        "clip" => format!("clip({x}, {}, {})", g.partner(x, x.ty.element)?, g.partner(x, x.ty.element)?),
        name => format!("{name}({x})"),
    };
    g.apply(operation)
}

fn binary(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let name = match g.random.u8(..10) {
        0..=5 => g.word("add add sub mul mul div maximum minimum"),
        6 | 7 => g.word("equal not_equal less less_equal greater greater_equal rem pow lerp"),
        _ => g.word("and or xor shift_left shift_right"),
    };
    let y = g.partner(x, x.ty.element)?;
    let operation = match name {
        "lerp" => format!("lerp({x}, {y}, {})", g.partner(x, x.ty.element)?),
        "pow" => format!("pow({}, {y})", g.positive(x)?),
        "div" | "rem" if y.starts_with('%') || y == "0" => format!("{name}({y}, {})", g.positive(x)?),
        "div" | "rem" => format!("{name}({x}, {y})"),
        _ if g.chance(50) => format!("{name}({y}, {x})"),
        _ => format!("{name}({x}, {y})"),
    };
    g.apply(operation)
}

fn select(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (condition, other) = (g.partner(x, ElementType::Bool)?, g.partner(x, x.ty.element)?);
    let branches = if g.chance(50) { format!("{x}, {other}") } else { format!("{other}, {x}") };
    g.apply(format!("where({condition}, {branches})"))
}

fn cast(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let to = if g.chance(50) { g.element() } else { g.pick(ElementType::ALL) };
    // The bits of a float that an operation has rounded are not reproducible.
    let is_given = g.depth == 0 && g.case.arguments().iter().any(|argument| argument.name == x.name);
    let keeps_bits = to.bytes() == x.ty.element.bytes() && !to.is_float() && (is_given || !x.ty.element.is_float());
    let name = if keeps_bits && g.chance(50) { "bitcast" } else { "cast" };
    g.apply(format!("{name}({x}, to = {to})"))
}

fn fill(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (shape, element) = (List(&x.ty.shape), x.ty.element);
    let made = match g.random.u8(..7) {
        0 => format!("full(shape = {shape}, value = {}, dtype = {element})", g.number(element)),
        1 => format!("full(shape = {shape}, value = mod({}, 2), dtype = {element})", g.symbol()),
        2 => {
            let count = x.ty.shape.last()?.as_constant()?;
            let values: Vec<_> = (0..count).map(|_| g.number(element)).collect();
            format!("constant(shape = [{count}], values = {}, dtype = {element})", List(&values))
        }
        3 => format!(
            "random_uniform({}, shape = {shape}, seed = 7, dtype = {element})",
            g.with_type(ElementType::I64, &[])?
        ),
        4 => {
            let (&block, blocks) = x.ty.shape.split_last()?;
            let codes = g.with_type(ElementType::U8, &[blocks, &[block.exact_div(2.into())?]].concat())?;
            let parameters: Option<Vec<_>> = (0..g.random.usize(1..=2)).map(|_| g.with_type(element, blocks)).collect();
            let parameters: Vec<String> = parameters?.iter().map(Variable::to_string).collect();
            format!("dequantize_nibbles({codes}, {})", parameters.join(", "))
        }
        _ => format!("iota(shape = {shape}, axis = {}, dtype = {element})", g.axis(x.ty.rank())?.1),
    };
    let (made, name) = (g.apply(made)?, g.word("add mul maximum"));
    g.apply(format!("{name}({x}, {made})"))
}

fn transpose(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let mut perm: Vec<usize> = (0..x.ty.rank()).collect();
    g.random.shuffle(&mut perm);
    let operation = if g.chance(20) { format!("transpose({x})") } else { format!("transpose({x}, perm = {perm:?})") };
    g.apply(operation)
}

/// Cuts dims into factors, perhaps shuffles those, and joins neighbours again.
fn reshape(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let mut factors = Shape::new();
    for &size in &x.ty.shape {
        let (divisor, symbol) = (Dim::from(g.pick(&[1, 2, 2, 2, 3, 4])), g.symbol());
        let mut pair = match size.exact_div(symbol) {
            Some(rest) if g.chance(50) => [symbol, rest],
            _ if g.size(size) % g.size(divisor) == 0 && g.chance(60) => [divisor, size.floor_div(divisor)],
            _ => [size, Dim::ONE],
        };
        g.random.shuffle(&mut pair);
        factors.extend(pair.into_iter().filter(|&factor| factor != Dim::ONE || g.chance(10)));
    }
    if g.chance(20) {
        g.random.shuffle(&mut factors);
    }
    let mut shape = Shape::new();
    for factor in factors {
        match shape.last_mut().filter(|_| g.chance(40)) {
            Some(last) => *last = *last * factor,
            None => shape.push(factor),
        }
    }
    if let Some((open, _)) = g.axis(shape.len()).filter(|_| g.chance(25)) {
        shape[open] = (-1).into();
    }
    g.apply(format!("reshape({x}, shape = {})", List(&shape)))
}

fn expand(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let rank = x.ty.rank();
    let operation = match g.random.u8(..5) {
        0 => format!("unsqueeze({x}, axes = [{}])", g.axis(rank + 1)?.1),
        1 => format!("squeeze({x}, axes = [{}])", x.ty.shape.iter().position(|&dim| g.size(dim) == 1)?),
        2 => {
            let count = g.random.usize(1..=rank + 1);
            format!("tile({x}, repeats = {})", List(&g.several(count, &["1", "1", "1", "2", "2", "3", "B"])))
        }
        _ => {
            let added = g.random.usize(..2);
            let mut shape = g.shape(added);
            shape.extend(x.ty.shape.iter().map(|&dim| if g.size(dim) == 1 { g.dim() } else { dim }));
            format!("broadcast({x}, shape = {})", List(&shape))
        }
    };
    g.apply(operation)
}

fn slice(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (axes, [mut starts, mut ends, mut steps]) = (g.axes(x.ty.rank()), [(); 3].map(|()| Shape::new()));
    for &axis in &axes {
        let (size, symbol, step) = (x.ty.shape[axis], g.symbol(), g.pick(&[1, 1, 1, 1, 1, 2, 3, -1, -1, -2]));
        let low = g.pick(&[
            Dim::ZERO,
            Dim::ZERO,
            Dim::ONE,
            2.into(),
            size.floor_div(2),
            (-3).into(),
            (-100).into(),
            size - 3,
        ]);
        let high = g.pick(&[size, size, size - 1, (-1).into(), size.ceil_div(2), 4.into(), i64::MAX.into(), symbol]);
        starts.push(if step > 0 { low } else { high });
        ends.push(if step > 0 { high } else { low });
        steps.push(step.into());
    }
    g.apply(format!(
        "slice({x}, axes = {axes:?}, starts = {}, ends = {}, steps = {})",
        List(&starts),
        List(&ends),
        List(&steps)
    ))
}

fn shift(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (axes, amounts) = (g.axes(x.ty.rank()), ["0", "0", "0", "0", "0", "1", "1", "2", "5", "-1", "-2", "T"]);
    let [low, high] = [(); 2].map(|()| g.several(x.ty.rank(), &amounts));
    let shifts = g.several(axes.len(), &["1", "-1", "2", "-3", "11", "S"]);
    let operation = match g.word("pad pad pad pad roll roll rotate flat") {
        "pad" => format!("pad({x}, low = {}, high = {}, value = {})", List(&low), List(&high), g.number(x.ty.element)),
        "flat" => format!("roll({x}, shifts = {})", List(&shifts)),
        name => format!("{name}({x}, shifts = {}, axes = {axes:?})", List(&shifts)),
    };
    g.apply(operation)
}

fn join(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (stacks, mut shape, mut pieces) = (g.chance(25), x.ty.shape.clone(), vec![x.to_string()]);
    let (axis, written) = g.axis(x.ty.rank() + usize::from(stacks))?;
    for _ in 0..g.pick(&[0, 1, 1, 1, 1, 2, 3]) {
        if !stacks && g.chance(60) {
            shape[axis] = g.dim();
        }
        pieces.push(g.with_type(x.ty.element, &shape)?.to_string());
    }
    g.random.shuffle(&mut pieces);
    g.apply(format!("{}({}, axis = {written})", if stacks { "stack" } else { "concat" }, pieces.join(", ")))
}

fn split(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let ((axis, written), parts) = (g.axis(x.ty.rank())?, g.pick(&[2, 2, 3]));
    let (size, first) = (x.ty.shape[axis], g.dim());
    match g.chance(50) {
        true => g.apply_several(format!("split({x}, axis = {written}, parts = {parts})"), parts),
        false => g.apply_several(format!("split({x}, axis = {written}, sizes = [{first}, {}])", size - first), 2),
    }
}

fn reduce(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (axes, keepdims) = (g.axes(x.ty.rank()), g.chance(50));
    let operation = match g.word(
        "sum sum sum mean mean max max min prod argmax argmin cumsum argsort cumprod first_max log_sum_exp p_norm",
    ) {
        "argsort" => format!("argsort({x}, axis = {}, descending = {keepdims})", g.axis(x.ty.rank())?.1),
        "p_norm" => format!("p_norm({x}, axes = {axes:?}, keepdims = {keepdims}, p = {})", g.word("1 2 2 3")),
        name @ ("cumsum" | "cumprod") => format!("{name}({x}, axis = {})", g.axis(x.ty.rank())?.1),
        name if g.chance(12) => format!("{name}({x}, keepdims = {keepdims})"),
        name @ ("argmax" | "argmin") => {
            format!("{name}({x}, axis = {}, keepdims = {keepdims})", g.axis(x.ty.rank())?.1)
        }
        name => format!("{name}({x}, axes = {axes:?}, keepdims = {keepdims})"),
    };
    let reduced = g.apply(operation)?;
    if keepdims && g.chance(50) { g.apply(format!("sub({x}, {reduced})")).or(Some(reduced)) } else { Some(reduced) }
}

fn index(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let name = g.word("gather gather embedding gather_elements scatter scatter_elements");
    let ((axis, written), rank) =
        (g.axis(if name == "embedding" { x.ty.rank().min(1) } else { x.ty.rank() })?, g.random.usize(..3));
    let (mut of_indices, mut moved) = (g.shape(if name.ends_with("elements") { 1 } else { rank }), x.ty.shape.to_vec());
    moved.splice(axis..=axis, of_indices.clone());
    if name.ends_with("elements") {
        of_indices = moved[..].into();
    }
    let indices = g.indices(&of_indices, x.ty.shape[axis])?;
    let operation = match name {
        "embedding" => format!("embedding({indices}, {x})"),
        "gather" | "gather_elements" => format!("{name}({x}, {indices}, axis = {written})"),
        _ => {
            let reduce = g.random.choice(["sum", "sum", "max", "min", "prod"]).filter(|_| g.chance(70));
            let reduce = reduce.map_or(String::new(), |reducer| format!(", reduce = \"{reducer}\""));
            format!("{name}({x}, {indices}, {}, axis = {written}{reduce})", g.with_type(x.ty.element, &moved)?)
        }
    };
    g.apply(operation)
}

fn matmul(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (rank, is_left, own_flip, other_flip) = (x.ty.rank(), g.chance(75), g.chance(20), g.chance(30));
    let inner = x.ty.shape[rank.checked_sub(if rank > 1 && is_left == own_flip { 2 } else { 1 })?];
    let mut shape = if g.chance(50) { g.broadcastable(&x.ty.shape[..rank.saturating_sub(2)]) } else { Shape::new() };
    match g.dim() {
        _ if shape.is_empty() && g.chance(12) => shape.push(inner),
        outer if is_left == other_flip => shape.extend([outer, inner]),
        outer => shape.extend([inner, outer]),
    }
    let other = g.with_type(x.ty.element, &shape)?;
    g.apply(match is_left {
        true => format!("matmul({x}, {other}, transpose_a = {own_flip}, transpose_b = {other_flip})"),
        false => format!("matmul({other}, {x}, transpose_a = {other_flip}, transpose_b = {own_flip})"),
    })
}

/// A product with a weight that is stored in fewer bits, as quantised and mixed-precision models have.
fn narrow_product(g: &mut Generator, x: &Variable) -> Option<Variable> {
    use ElementType::{Bf16, F16, I8, I32, U8};
    let (inner, outer, element) = (*x.ty.shape.last()?, g.dim(), x.ty.element);
    let (x, weight) = match g.random.u8(..4) {
        0 => {
            let block = Dim::from(g.pick(&[2, 16, 32]));
            let blocks = [outer, inner.exact_div(block)?];
            let (codes, scales) =
                (g.with_type(U8, &[blocks[0], blocks[1], block.floor_div(2)])?, g.with_type(element, &blocks)?);
            let unpacked = g.apply(format!("dequantize_nibbles({codes}, {scales})"))?;
            (x.clone(), g.apply(format!("reshape({unpacked}, shape = [{outer}, {inner}])"))?)
        }
        1 => {
            let (own, weight) = (g.pick(&[U8, I8]), g.with_type(I8, &[outer, inner])?);
            let codes = g.apply(format!("cast({x}, to = {own})"))?;
            (g.apply(format!("cast({codes}, to = {I32})"))?, g.apply(format!("cast({weight}, to = {I32})"))?)
        }
        _ => {
            let stored = g.pick(&[Bf16, F16, I8, U8]);
            let weight = g.with_type(stored, &[outer, inner])?;
            (x.clone(), g.apply(format!("cast({weight}, to = {element})"))?)
        }
    };
    g.apply(format!("matmul({x}, {weight}, transpose_b = true)"))
}

fn einsum(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let mut loops: Vec<(char, Dim)> = ('a'..).zip(x.ty.shape.iter().copied()).collect();
    if loops.len() > 1 && loops[0].1 == loops[1].1 && g.chance(50) {
        loops[1] = loops[0];
    }
    let letters = |loops: &[(char, Dim)]| loops.iter().map(|each| each.0).collect::<String>();
    let (mut terms, mut operands) = (vec![letters(&loops)], vec![x.to_string()]);
    loops.dedup();
    for letter in ['p', 'q'].into_iter().take(g.pick(&[0, 1, 1, 1, 1, 2])) {
        let mut own: Vec<_> = loops.iter().copied().filter(|_| g.chance(60)).collect();
        if g.chance(70) {
            loops.push((letter, g.dim()));
            own.extend(loops.last());
        }
        g.random.shuffle(&mut own);
        operands.push(g.with_type(x.ty.element, &own.iter().map(|each| each.1).collect::<Shape>())?.to_string());
        terms.push(letters(&own));
    }
    loops.retain(|_| g.chance(65));
    g.random.shuffle(&mut loops);
    g.apply(format!("einsum({}, equation = \"{}->{}\")", operands.join(", "), terms.join(","), letters(&loops)))
}

fn normalise(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (axis, written) = if g.chance(60) { (x.ty.rank().checked_sub(1)?, -1) } else { g.axis(x.ty.rank())? };
    let parameter = |g: &mut Generator| g.with_type(x.ty.element, &x.ty.shape[axis..]);
    let operation = match g.word("softmax softmax masked log_softmax layer_norm rms_norm cross_entropy") {
        "layer_norm" => format!("layer_norm({x}, {}, {}, axis = {written})", parameter(g)?, parameter(g)?),
        "rms_norm" => format!("rms_norm({x}, {}, axis = {written})", parameter(g)?),
        "cross_entropy" => {
            let (classes, rows) = x.ty.shape.split_last()?;
            format!("cross_entropy({x}, {})", g.indices(rows, *classes)?)
        }
        "masked" => {
            let all = g.apply(format!("full(shape = {}, value = 1, dtype = bool)", List(&x.ty.shape)))?;
            let causal = g.apply(format!("tril({all})"))?;
            format!("softmax({})", g.apply(format!("where({causal}, {x}, -inf)"))?)
        }
        name => format!("{name}({x}, axis = {written})"),
    };
    g.apply(operation)
}

fn layer(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (element, shape) = (x.ty.element, &x.ty.shape);
    let channels = *shape.get(1)?;
    let per_channel = |g: &mut Generator| g.with_type(element, &[channels]);
    let operation = match g.word("batch_norm group_norm attention attention") {
        "batch_norm" => {
            let [scale, bias, mean, variance] = [per_channel(g)?, per_channel(g)?, per_channel(g)?, per_channel(g)?];
            format!("batch_norm({x}, {scale}, {bias}, {mean}, {})", g.positive(&variance)?)
        }
        "group_norm" => {
            format!("group_norm({x}, {}, {}, groups = {})", per_channel(g)?, per_channel(g)?, g.word("1 2"))
        }
        _ => {
            let (mut of_keys, length) = (shape.clone(), g.dim());
            of_keys[shape.len() - 2] = length;
            let (keys, values) = (g.with_type(element, &of_keys)?, g.with_type(element, &of_keys)?);
            let bias = g.with_type(element, &[shape[shape.len() - 2], length]).filter(|_| g.chance(50));
            let bias = bias.map_or(String::new(), |bias| format!(", {bias}"));
            format!("attention({x}, {keys}, {values}{bias}, scale = 0.25, zero_if_blind = {})", g.chance(50))
        }
    };
    g.apply(operation)
}

fn window(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (shape, name) = (&x.ty.shape, g.word("unfold conv conv conv2d conv2d conv2d"));
    let axes = g.axes(shape.len());
    let count = if name == "unfold" { axes.len() } else { shape.len().checked_sub(2)? };
    let [sizes, strides, dilations] =
        [[1, 2, 3, 3], [1, 1, 2, 3], [1, 1, 1, 2]].map(|choices| g.several(count, &choices));
    let [low, high] = [(); 2].map(|()| g.several(count, &[0, 0, 1, 1, 2]));
    let steps = format!("strides = {strides:?}, dilations = {dilations:?}");
    let padding =
        if name == "conv2d" { format!("padding = {low:?}") } else { format!("low = {low:?}, high = {high:?}") };
    if name == "unfold" {
        let value = g.number(x.ty.element);
        let windows =
            g.apply(format!("unfold({x}, axes = {axes:?}, sizes = {sizes:?}, {steps}, {padding}, value = {value})"))?;
        let sums = format!("overlap_add({x}, {windows}, axes = {axes:?}, {steps}, low = {low:?})");
        return if g.chance(50) { g.apply(sums) } else { Some(windows) };
    }
    let groups = g.pick(&[Dim::ONE, Dim::ONE, 2.into(), shape[1].as_constant().unwrap_or(1).into()]);
    let kernel =
        [groups * g.dim(), shape[1].floor_div(groups.max(1))].into_iter().chain(sizes.into_iter().map(Dim::from));
    let kernel = g.with_type(x.ty.element, &kernel.collect::<Shape>())?;
    g.apply(format!("{name}({x}, {kernel}, {steps}, {padding}, groups = {groups})"))
}

fn reshard(g: &mut Generator, x: &Variable) -> Option<Variable> {
    g.apply(format!("dist.reshard({x})"))
}
