//! Grows a valid program one operation at a time. A proposal that does not type or fit the sizes is dropped.

use fastrand::Rng;
use irc::{Dim, ElementType, Type};
use irc_dialects::internal::*;
use irc_dialects::shape::{Bindings, Named, Shape};
use irc_dialects::text;

use super::case::{Case, Statement, Variable, mentions};
use super::{pins, planning, proposals};

/// How large a program's tensors are.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// Enough for several vectors, with tails.
    Small,
    /// Enough for the tiles, packing, blocking and threads of the tuned kernels.
    Large,
}

impl Scale {
    fn sizes(self) -> &'static [usize] {
        match self {
            Self::Small => &[0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 8, 8, 9, 12, 16, 17, 19, 33, 70],
            Self::Large => &[1, 2, 3, 4, 8, 16, 24, 31, 32, 48, 64, 64, 65, 96, 128, 130, 200, 256, 257, 520, 1030],
        }
    }

    fn most_elements(self) -> i64 {
        match self {
            Self::Small => 6_000,
            Self::Large => 300_000,
        }
    }
}

const SYMBOLS: [&str; 3] = ["B", "S", "T"];

pub struct Generator {
    pub random: Rng,
    pub case: Case,
    /// The element type that most new arguments have.
    usual: ElementType,
    symbolic_percent: u8,
    pub scale: Scale,
    /// How many regions are open.
    pub depth: usize,
    bindings: Bindings,
    names: usize,
}

pub fn generate(seed: u64, scale: Scale) -> Case {
    let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let usual =
        if random.u8(..5) < 3 { ElementType::F32 } else { ElementType::ALL[random.usize(..ElementType::ALL.len())] };
    let symbolic_percent = [0, 30, 30, 70][random.usize(..4)];
    let sizes = SYMBOLS.iter().filter_map(|&symbol| Some((symbol, *random.choice(scale.sizes())?))).collect();
    let case = Case { seed, sizes, ..Case::default() };
    let mut g =
        Generator { random, bindings: case.bindings(), case, usual, symbolic_percent, scale, depth: 0, names: 0 };
    if g.chance(20) {
        let (symbol, size) = g.case.sizes[g.random.usize(..SYMBOLS.len())];
        let divisor = [4, 3, 2, 1].into_iter().find(|divisor| size % divisor == 0).unwrap_or(1);
        let facts = [
            format!("mod({symbol}, {divisor}) == 0"),
            format!("{symbol} <= {}", size + 3),
            format!("{symbol} >= {}", size / 2),
        ];
        let fact = g.pick(&facts);
        g.case.assumptions.push(fact);
    }
    if g.chance(12) {
        g.case.batch = Some(if g.chance(50) { g.symbol() } else { g.pick(&[6, 10, 11]).into() });
    }
    pins::choose_mesh(&mut g);
    let length = g.random.usize(if g.case.batch.is_some() { 5..=14 } else { 1..=12 });
    while g.case.statements.iter().filter(|statement| statement.operation.is_some()).count() < length {
        g.attempt(proposals::propose);
    }
    g.choose_results();
    g.case.is_static = g.chance(25);
    pins::annotate(&mut g);
    planning::choose(&mut g);
    g.case.pruned()
}

impl Generator {
    pub fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// The value of a dim in this case's run.
    pub fn size(&self, dim: Dim) -> i64 {
        self.bindings.try_evaluate(dim).unwrap_or(-1)
    }

    pub fn symbol(&mut self) -> Dim {
        Dim::symbol(self.pick(&SYMBOLS))
    }

    pub fn dim(&mut self) -> Dim {
        if !self.chance(self.symbolic_percent) {
            return self.pick(self.scale.sizes()).into();
        }
        let (a, b) = (self.symbol(), self.symbol());
        if self.chance(80) { a } else { self.pick(&[a + b, a * 2, a + 1, a * b, a * 3, a.floor_div(2), a.min(4)]) }
    }

    pub fn shape(&mut self, rank: usize) -> Shape {
        (0..rank).map(|_| self.dim()).collect()
    }

    pub fn element(&mut self) -> ElementType {
        if self.chance(85) { self.usual } else { self.pick(ElementType::ALL) }
    }

    fn fits(&self, ty: &Type) -> bool {
        let sizes = || ty.shape.iter().map(|&dim| self.size(dim));
        ty.rank() <= 6
            && sizes().all(|size| size >= 0)
            && sizes().fold(1i64, |all, size| all.saturating_mul(size.max(1))) <= self.scale.most_elements()
    }

    /// Keeps what a proposal adds only if it succeeds. For a pipeline, its result must still be rows of the batch.
    pub fn attempt(&mut self, proposal: fn(&mut Self) -> Option<Variable>) {
        let before = self.case.statements.len();
        if !proposal(self).is_some_and(|result| self.is_rows(&result.ty)) {
            self.case.statements.truncate(before);
        }
    }

    fn is_rows(&self, ty: &Type) -> bool {
        self.case.batch.is_none_or(|batch| ty.shape.first() == Some(&batch) && !ty.shape[1..].contains(&batch))
    }

    pub fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    /// A value that no statement defines yet.
    pub fn variable(&mut self, ty: Type) -> Variable {
        self.case.long_sizes.extend(Named::all_in(ty.shape.iter().copied()));
        Variable { name: self.fresh_name(), ty, pin: None, limit: None }
    }

    fn add(&mut self, operation: Option<String>, types: Vec<Type>, limit: Option<Dim>) -> Option<Variable> {
        types.iter().all(|ty| self.fits(ty)).then_some(())?;
        let results: Vec<Variable> = types.into_iter().map(|ty| Variable { limit, ..self.variable(ty) }).collect();
        self.case.statements.push(Statement { results: results.clone(), operation });
        Some(self.pick(&results))
    }

    pub fn argument(&mut self, element: ElementType, shape: &[Dim]) -> Option<Variable> {
        self.add(None, vec![Type::new(element, shape.iter().copied())], None)
    }

    /// An argument whose elements are positions in a dim, counted from either end.
    pub fn indices(&mut self, shape: &[Dim], limit: Dim) -> Option<Variable> {
        let integers = Vec::from_iter(ElementType::ALL.iter().copied().filter(|element| element.is_integer()));
        let element = if self.chance(50) { ElementType::I64 } else { self.pick(&integers) };
        (self.size(limit) > 0).then_some(())?;
        self.add(None, vec![Type::new(element, shape.iter().copied())], Some(limit))
    }

    /// One of the values so far that pass a test, most often a recent one.
    pub fn existing(&mut self, test: impl Fn(&Type) -> bool) -> Option<Variable> {
        let takes_latest = self.chance(65);
        let found: Vec<&Variable> = self.case.variables().filter(|variable| test(&variable.ty)).collect();
        if takes_latest { found.last() } else { self.random.choice(&found) }.map(|&variable| variable.clone())
    }

    /// The value that the next operation works on.
    pub fn subject(&mut self) -> Option<Variable> {
        let rank = self.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4]);
        let batch = self.case.batch;
        let found =
            self.existing(|ty| batch.is_none() || ty.shape.first() == batch.as_ref()).filter(|_| !self.chance(8));
        found.or_else(|| {
            let (element, shape) = (self.element(), self.shape(rank));
            self.argument(element, &batch.into_iter().chain(shape).take(4).collect::<Shape>())
        })
    }

    /// A value of exactly this type.
    pub fn with_type(&mut self, element: ElementType, shape: &[Dim]) -> Option<Variable> {
        let found = self.existing(|ty| ty.element == element && ty.shape[..] == *shape).filter(|_| self.chance(60));
        found.or_else(|| self.argument(element, shape))
    }

    /// Some trailing dims of a shape, with some of them 1 or a symbol that only the run shows to fit.
    pub fn broadcastable(&mut self, shape: &[Dim]) -> Shape {
        let dropped = if self.chance(70) { 0 } else { self.random.usize(..=shape.len()) };
        let changed = |&dim: &Dim| match (self.random.u8(..10), self.symbol()) {
            (0 | 1, _) => Dim::ONE,
            (2..=4, symbol) if self.symbolic_percent > 0 && [1, self.size(dim)].contains(&self.size(symbol)) => symbol,
            (5..=7, _) if self.size(dim) == 1 => self.dim(),
            _ => dim,
        };
        shape[dropped..].iter().map(changed).collect()
    }

    /// Adds an operation if it types and its requirements hold at this case's sizes, and gives one of its results.
    pub fn apply(&mut self, operation: String) -> Option<Variable> {
        self.apply_several(operation, 1)
    }

    pub fn apply_several(&mut self, operation: String, results: usize) -> Option<Variable> {
        let used = self.case.variables().filter(|variable| mentions(&operation, &variable.name));
        let operands: String = used.map(|variable| format!("%{}: {}, ", variable.name, variable.ty)).collect();
        let names = (0..results).map(|number| format!("%r{number}")).collect::<Vec<_>>().join(", ");
        let text = format!("func f({operands}) {{ {names} = {operation} return {names} }}");
        let function = text::parse(&(self.case.declarations(&text) + &text), "").ok()?;
        let (bindings, mut holds) = (&self.bindings, true);
        function.walk(|op| {
            holds &= function.requirements(op).is_ok_and(|needs| needs.iter().all(|need| bindings.check(need).is_ok()));
        });
        let types = function.outputs().iter().map(|output| function.ty(output.value).clone()).collect();
        holds.then(|| self.add(Some(operation), types, None))?
    }

    /// Returns every value that nothing uses and a few that something does, with a loss first if there are gradients.
    fn choose_results(&mut self) {
        let operations: Vec<_> =
            self.case.statements.iter().filter_map(|statement| statement.operation.clone()).collect();
        let (text, variables) = (operations.join(" "), self.case.variables().cloned().collect::<Vec<_>>());
        let returned = variables.into_iter().filter(|variable| !mentions(&text, &variable.name) || self.chance(8));
        self.case.returned = returned.map(|variable| variable.name).collect();
        let percent = if self.case.batch.is_some() || self.case.has_loop() { 65 } else { 20 };
        let loss = self.existing(|ty| ty.element.is_float()).filter(|_| self.chance(percent)).and_then(|x| {
            let weights = self.argument(x.ty.element, &x.ty.shape)?;
            let weighted = self.apply(format!("mul(%{}, %{})", x.name, weights.name))?;
            self.apply(format!("sum(%{})", weighted.name))
        });
        self.case.has_gradients = loss.is_some();
        self.case.returned.splice(..0, loss.map(|loss| loss.name));
    }
}
