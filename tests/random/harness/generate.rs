//! Grows a valid program one operation at a time. A proposal that does not type or fit the sizes is dropped.

use fastrand::Rng;
use irc::{Dim, ElementType, Type};
use irc_dialects::internal::*;
use irc_dialects::shape::Shape;
use irc_dialects::text;

use super::case::{Case, Statement, Variable, mentions};
use super::{pins, proposals};

/// The most elements in a tensor: enough for several vectors and tiles, with tails.
const MAX_ELEMENTS: i64 = 6_000;
const SIZES: &[usize] = &[0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 8, 8, 9, 12, 16, 17, 19, 33, 70];
const SYMBOLS: [&str; 3] = ["B", "S", "T"];

pub struct Generator {
    pub random: Rng,
    pub case: Case,
    /// The element type that most new arguments have.
    usual: ElementType,
    symbolic_percent: u8,
}

pub fn generate(seed: u64) -> Case {
    let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let usual =
        if random.u8(..5) < 3 { ElementType::F32 } else { ElementType::ALL[random.usize(..ElementType::ALL.len())] };
    let symbolic_percent = [0, 30, 30, 70][random.usize(..4)];
    let mut g = Generator { random, case: Case { seed, ..Case::default() }, usual, symbolic_percent };
    g.case.sizes = SYMBOLS.iter().map(|&symbol| (symbol, g.pick(SIZES))).collect();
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
    let length = g.random.usize(1..=12);
    while g.case.statements.iter().filter(|statement| statement.operation.is_some()).count() < length {
        let before = g.case.statements.len();
        if proposals::propose(&mut g).is_none() {
            g.case.statements.truncate(before);
        }
    }
    g.choose_results();
    g.case.is_static = g.chance(25);
    if g.chance(70) {
        pins::annotate(&mut g);
    }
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
        self.case.bindings().try_evaluate(dim).unwrap_or(-1)
    }

    pub fn symbol(&mut self) -> Dim {
        Dim::symbol(self.pick(&SYMBOLS))
    }

    pub fn dim(&mut self) -> Dim {
        if !self.chance(self.symbolic_percent) {
            return self.pick(SIZES).into();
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
            && sizes().fold(1i64, |all, size| all.saturating_mul(size.max(1))) <= MAX_ELEMENTS
    }

    fn add(&mut self, operation: Option<String>, types: Vec<Type>, limit: Option<Dim>) -> Option<Variable> {
        types.iter().all(|ty| self.fits(ty)).then_some(())?;
        let named = |(ty, number)| Variable { name: format!("v{number}"), ty, pin: None, limit };
        let results: Vec<Variable> = types.into_iter().zip(self.case.variables().count()..).map(named).collect();
        self.case.statements.push(Statement { results: results.clone(), operation });
        Some(self.pick(&results))
    }

    pub fn argument(&mut self, element: ElementType, shape: &[Dim]) -> Option<Variable> {
        self.add(None, vec![Type::new(element, shape.iter().copied())], None)
    }

    /// An argument whose elements are positions in a dim, counted from either end.
    pub fn indices(&mut self, shape: &[Dim], limit: Dim) -> Option<Variable> {
        let element =
            self.pick(&[ElementType::I64, ElementType::I64, ElementType::I64, ElementType::I32, ElementType::U8]);
        (self.size(limit) > 0).then_some(())?;
        self.add(None, vec![Type::new(element, shape.iter().copied())], Some(limit))
    }

    /// One of the values so far that pass a test, most often a recent one.
    pub fn existing(&mut self, test: impl Fn(&Type) -> bool) -> Option<Variable> {
        let found: Vec<Variable> = self.case.variables().filter(|variable| test(&variable.ty)).cloned().collect();
        let oldest = if self.chance(65) { found.len().checked_sub(1)? } else { 0 };
        self.random.choice(&found[oldest..]).cloned()
    }

    /// The value that the next operation works on.
    pub fn subject(&mut self) -> Option<Variable> {
        let rank = self.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4]);
        let (element, shape) = (self.element(), self.shape(rank));
        if self.case.statements.is_empty() || self.chance(8) {
            self.argument(element, &shape)
        } else {
            self.existing(|_| true)
        }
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
        let function =
            text::parse(&format!("func f({operands}) {{ {names} = {operation} return {names} }}"), "").ok()?;
        let (bindings, mut holds) = (self.case.bindings(), true);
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
        let loss = self.existing(|ty| ty.element.is_float()).filter(|_| self.chance(20)).and_then(|x| {
            let weights = self.argument(x.ty.element, &x.ty.shape)?;
            let weighted = self.apply(format!("mul(%{}, %{})", x.name, weights.name))?;
            self.apply(format!("sum(%{})", weighted.name))
        });
        self.case.has_gradients = loss.is_some();
        self.case.returned.splice(..0, loss.map(|loss| loss.name));
    }
}
