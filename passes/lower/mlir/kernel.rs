//! Translates the kernel IR, one instruction to one operation.

use indexmap::IndexMap;
use irc_dialects::ir::ElementType;
use melior::Context;
use melior::dialect::llvm;
use melior::ir::attribute::{
    DenseElementsAttribute, DenseI32ArrayAttribute, DenseI64ArrayAttribute, FlatSymbolRefAttribute, FloatAttribute,
    IntegerAttribute, TypeAttribute,
};
use melior::ir::r#type::IntegerType;
use melior::ir::{Attribute, Module, Region, Type, Value};

use super::Cursor;
use super::gpu::{self, Gpu, LIBRARY_PREFIX};
use crate::lower::kernel::{
    Binary, Block, Comparison, FunctionId, Functions, Instruction, Kernel, Opcode, Statement, Ty, Unary, Val,
    WIDEST_ACCESS,
};

/// Stands among the constant indices of a `getelementptr` for one that is an operand.
const DYNAMIC_INDEX: i32 = i32::MIN;

/// Defines the functions with these ids, and declares whatever else they call.
pub fn add_functions<'c>(context: &'c Context, module: &Module<'c>, functions: &Functions, ids: &[FunctionId]) {
    let body = module.body();
    let at = Cursor { context, block: &body };
    let mut called = IndexMap::new();
    for &id in ids {
        let kernel = functions.get(id);
        let signature: Vec<Type> = kernel.parameters.iter().map(|&ty| value_type(context, ty)).collect();
        let region = at.region(&signature, |at, parameters| {
            let (values, called) = (vec![None; kernel.instructions.len()], &mut called);
            Translation { context, functions, kernel, parameters, values, called, gpu: None }.block(
                at,
                &kernel.body,
                "func.return",
            );
        });
        at.function(&id.symbol(), &signature, &[], Some(region));
    }
    ids.iter().for_each(|&id| _ = called.shift_remove(&id.symbol()));
    for (name, [parameters, results]) in called {
        at.function(&name, &parameters, &results, None);
    }
}

pub(super) fn value_type(context: &Context, ty: Ty) -> Type<'_> {
    let element = if ty.is_address { llvm::r#type::pointer(context, 0) } else { element_type(context, ty.element) };
    if ty.lanes > 1 { Type::vector(&[ty.lanes.into()], element) } else { element }
}

pub(super) fn element_type(context: &Context, element: ElementType) -> Type<'_> {
    match element {
        ElementType::F64 => Type::float64(context),
        ElementType::F32 => Type::float32(context),
        ElementType::F16 => Type::float16(context),
        ElementType::Bf16 => Type::bfloat16(context),
        _ => IntegerType::new(context, bits(element)).into(),
    }
}

fn bits(element: ElementType) -> u32 {
    if element == ElementType::Bool { 1 } else { 8 * element.bytes() as u32 }
}

pub(super) struct Translation<'c, 'a> {
    pub context: &'c Context,
    pub functions: &'a Functions<'a>,
    pub kernel: &'a Kernel,
    pub parameters: &'a [Value<'c, 'c>],
    pub values: Vec<Option<Value<'c, 'c>>>,
    /// The types of each callee's parameters and results.
    pub called: &'a mut IndexMap<String, [Vec<Type<'c>>; 2]>,
    pub gpu: Option<Gpu<'c>>,
}

impl<'c> Translation<'c, '_> {
    pub fn block(&mut self, at: Cursor<'c, '_>, block: &Block, terminator: &str) {
        for statement in &block.statements {
            let (name, operands, regions, results) = match statement {
                Statement::Instruction(value) => {
                    self.values[value.index()] = self.instruction(at, &self.kernel.instructions[value.index()]);
                    continue;
                }
                Statement::For { operands, body, results } => {
                    ("scf.for", self.operands(operands), vec![self.region(at, body)], results)
                }
                Statement::If { condition, branches, results } => {
                    let regions = branches.iter().map(|branch| self.region(at, branch)).collect();
                    ("scf.if", self.operands(&[*condition]), regions, results)
                }
            };
            self.define(results, &at.operation(name, &operands, &[], &self.types(results), regions));
        }
        at.effect(terminator, &self.operands(&block.yields), &[]);
    }

    fn region(&mut self, at: Cursor<'c, '_>, block: &Block) -> Region<'c> {
        at.region(&self.types(&block.arguments), |at, arguments| {
            self.define(&block.arguments, arguments);
            self.block(at, block, "scf.yield");
        })
    }

    fn define(&mut self, values: &[Val], translated: &[Value<'c, 'c>]) {
        for (value, &translated) in values.iter().zip(translated) {
            self.values[value.index()] = Some(translated);
        }
    }

    fn operands(&self, values: &[Val]) -> Vec<Value<'c, 'c>> {
        values.iter().map(|value| self.values[value.index()].expect("the builder checks scopes")).collect()
    }

    fn types(&self, values: &[Val]) -> Vec<Type<'c>> {
        values.iter().map(|value| self.ty(value.ty)).collect()
    }

    fn ty(&self, ty: Ty) -> Type<'c> {
        value_type(self.context, ty)
    }

    fn call(
        &mut self,
        callee: String,
        instruction: &Instruction,
    ) -> (&'static str, Vec<(&'static str, Attribute<'c>)>) {
        let symbol = FlatSymbolRefAttribute::new(self.context, &callee).into();
        let results = (instruction.ty.lanes > 0).then(|| self.ty(instruction.ty));
        let signature = [self.types(&instruction.operands), results.into_iter().collect()];
        self.called.insert(callee, signature);
        ("func.call", vec![("callee", symbol)])
    }

    fn scalar(&self, element: ElementType, bits: i64) -> Attribute<'c> {
        let ty = element_type(self.context, element);
        if element.is_float() {
            FloatAttribute::new(self.context, ty, f64::from_bits(bits as u64)).into()
        } else {
            IntegerAttribute::new(ty, bits).into()
        }
    }

    fn constant(&self, at: Cursor<'c, '_>, ty: Ty, lanes: impl Iterator<Item = i64>) -> Value<'c, 'c> {
        let scalars: Vec<Attribute> = lanes.map(|bits| self.scalar(ty.element, bits)).collect();
        let value = match ty.lanes {
            1 => scalars[0],
            _ => DenseElementsAttribute::new(self.ty(ty), &scalars).expect("a vector is a shaped type").into(),
        };
        at.value("arith.constant", &[], &[("value", value)], self.ty(ty))
    }

    fn address(
        &self,
        at: Cursor<'c, '_>,
        operands: &[Value<'c, 'c>],
        element: ElementType,
        index: i32,
        ty: Ty,
    ) -> Value<'c, 'c> {
        let attributes = [
            ("elem_type", TypeAttribute::new(element_type(self.context, element)).into()),
            ("rawConstantIndices", DenseI32ArrayAttribute::new(self.context, &[index]).into()),
        ];
        at.value("llvm.getelementptr", operands, &attributes, self.ty(ty))
    }

    /// The same mask, in a form that LLVM cannot take for a constant.
    ///
    /// LLVM 22 folds a truncation into a masked store. If it then finds just one lane set, perhaps after it has cut
    /// the vector into registers, it stores that lane at its width before the truncation, over the next elements.
    fn opaque_mask(&self, at: Cursor<'c, '_>, mask: Value<'c, 'c>, ty: Ty) -> Value<'c, 'c> {
        let (word, flag) = (Ty::new(ElementType::I64, 1), Ty::new(ElementType::Bool, 1));
        // Every function's first parameter is an address, and never null.
        let address = at.value("llvm.ptrtoint", &[self.parameters[0]], &[], self.ty(word));
        let null = self.constant(at, word, std::iter::once(0));
        let differs = self.scalar(ElementType::I64, predicate(Comparison::NotEqual, ElementType::I64));
        let is_true = at.value("arith.cmpi", &[address, null], &[("predicate", differs)], self.ty(flag));
        let all_lanes = at.value("vector.broadcast", &[is_true], &[], self.ty(ty));
        at.value("arith.andi", &[mask, all_lanes], &[], self.ty(ty))
    }

    /// What a plain load or store may assume.
    fn alignment(&self, moved: Ty) -> usize {
        self.gpu.map_or(1, |_| (moved.element.bytes() * usize::from(moved.lanes)).min(WIDEST_ACCESS))
    }

    fn instruction(&mut self, at: Cursor<'c, '_>, instruction: &Instruction) -> Option<Value<'c, 'c>> {
        let mut operands = self.operands(&instruction.operands);
        let ty = instruction.ty;
        let from = instruction.operands.first().map_or(ty, |operand| operand.ty);
        let array = |values: &[i64]| Attribute::from(DenseI64ArrayAttribute::new(self.context, values));
        let aligned = |element, bytes: usize| ("alignment", self.scalar(element, bytes as i64));
        let (name, attributes) = match &instruction.code {
            Opcode::Constant(bits) => return Some(self.constant(at, ty, std::iter::once(*bits))),
            Opcode::Iota => return Some(self.constant(at, ty, 0..ty.lanes.into())),
            Opcode::Parameter(parameter) => return Some(self.parameters[*parameter]),
            Opcode::Slot(number) => {
                let address = self.address(at, &operands, ElementType::I64, *number as i32, from);
                return Some(at.value("llvm.load", &[address], &[], self.ty(ty)));
            }
            Opcode::Offset(element) => return Some(self.address(at, &operands, *element, DYNAMIC_INDEX, ty)),
            Opcode::Stack(bytes) => {
                let count = self.constant(at, Ty::new(ElementType::I64, 1), std::iter::once(*bytes as i64));
                let byte = TypeAttribute::new(element_type(self.context, ElementType::I8)).into();
                return Some(at.value(
                    "llvm.alloca",
                    &[count],
                    &[("elem_type", byte), aligned(ElementType::I64, 64)],
                    self.ty(ty),
                ));
            }
            Opcode::Bound => unreachable!("a bound value is no statement"),
            Opcode::Binary(operation) => (binary_name(*operation, ty.element), vec![]),
            Opcode::Gpu(operation) => {
                return self.gpu.expect("only a GPU's kernels have these").operation(at, *operation, &operands);
            }
            Opcode::Unary(operation) if self.gpu.is_some() => gpu::unary(at, *operation),
            Opcode::Unary(operation) => (unary_name(*operation), vec![]),
            Opcode::Compare(comparison) => {
                let name = if from.element.is_float() { "arith.cmpf" } else { "arith.cmpi" };
                (name, vec![("predicate", self.scalar(ElementType::I64, predicate(*comparison, from.element)))])
            }
            Opcode::MulAdd => ("llvm.intr.fmuladd", vec![]),
            Opcode::Select => ("arith.select", vec![]),
            Opcode::Convert => match conversion_name(from.element, ty.element) {
                Some(name) => (name, vec![]),
                None => return Some(operands[0]),
            },
            Opcode::Bitcast => (if from.lanes == ty.lanes { "arith.bitcast" } else { "llvm.bitcast" }, vec![]),
            Opcode::Splat => ("vector.broadcast", vec![]),
            Opcode::Extract(lane) => ("vector.extract", vec![("static_position", array(&[*lane as i64]))]),
            Opcode::Insert(lane) => ("vector.insert", vec![("static_position", array(&[*lane as i64]))]),
            Opcode::Shuffle(picks) => {
                ("vector.shuffle", vec![("mask", array(&picks.iter().map(|&lane| lane.into()).collect::<Vec<_>>()))])
            }
            Opcode::Call(function) if self.gpu.is_some() => {
                self.call(format!("{LIBRARY_PREFIX}{function}"), instruction)
            }
            Opcode::Call(function) => self.call((*function).into(), instruction),
            Opcode::Routine(routine) => self.call(self.functions.id_of(routine).symbol(), instruction),
            Opcode::Load => match instruction.operands[..] {
                [_] => ("llvm.load", vec![aligned(ElementType::I64, self.alignment(ty))]),
                _ if from.lanes == 1 => ("llvm.intr.masked.load", vec![aligned(ElementType::I32, 1)]),
                _ => ("llvm.intr.masked.gather", vec![aligned(ElementType::I32, 1)]),
            },
            Opcode::Store => match instruction.operands[..] {
                [value, address, mask] if address.lanes() == 1 => {
                    if may_be_truncated(value.element()) {
                        operands[2] = self.opaque_mask(at, operands[2], mask.ty);
                    }
                    ("llvm.intr.masked.store", vec![aligned(ElementType::I32, 1)])
                }
                [_, _, _] => ("llvm.intr.masked.scatter", vec![aligned(ElementType::I32, 1)]),
                _ => ("llvm.store", vec![aligned(ElementType::I64, self.alignment(from))]),
            },
            Opcode::StreamingStore => {
                ("llvm.store", vec![aligned(ElementType::I64, 64), ("nontemporal", Attribute::unit(self.context))])
            }
            Opcode::KeepOrder => {
                const ACQUIRE_AND_RELEASE: i64 = 6;
                let ordering = self.scalar(ElementType::I64, ACQUIRE_AND_RELEASE);
                ("llvm.fence", vec![("ordering", ordering), ("syncscope", at.text("singlethread"))])
            }
            Opcode::Prefetch { near } => {
                let attributes = [("rw", 0), ("hint", if *near { 3 } else { 2 }), ("cache", 1)];
                (
                    "llvm.intr.prefetch",
                    attributes.map(|(name, value)| (name, self.scalar(ElementType::I32, value))).into(),
                )
            }
        };
        if ty.lanes == 0 {
            at.effect(name, &operands, &attributes);
            return None;
        }
        Some(at.value(name, &operands, &attributes, self.ty(ty)))
    }
}

/// Whether a wider integer could have been cut down to this type, as it is for every `bool` and 16-bit float.
fn may_be_truncated(stored: ElementType) -> bool {
    stored.is_integer() && stored.bytes() < 8
}

fn binary_name(operation: Binary, element: ElementType) -> &'static str {
    match (operation, element.is_float(), element.is_unsigned()) {
        (Binary::Add, true, _) => "arith.addf",
        (Binary::Sub, true, _) => "arith.subf",
        (Binary::Mul, true, _) => "arith.mulf",
        (Binary::Div, true, _) => "arith.divf",
        (Binary::Rem, true, _) => "arith.remf",
        (Binary::Add, ..) => "arith.addi",
        (Binary::Sub, ..) => "arith.subi",
        (Binary::Mul, ..) => "arith.muli",
        (Binary::Div, _, true) | (Binary::DivUnsigned, ..) => "arith.divui",
        (Binary::Rem, _, true) | (Binary::RemUnsigned, ..) => "arith.remui",
        (Binary::Div, ..) => "arith.divsi",
        (Binary::Rem, ..) => "arith.remsi",
        (Binary::And, ..) => "arith.andi",
        (Binary::Or, ..) => "arith.ori",
        (Binary::Xor, ..) => "arith.xori",
        (Binary::ShiftLeft, ..) => "arith.shli",
        (Binary::ShiftRight, _, true) | (Binary::ShiftRightUnsigned, ..) => "arith.shrui",
        (Binary::ShiftRight, ..) => "arith.shrsi",
    }
}

fn unary_name(operation: Unary) -> &'static str {
    match operation {
        Unary::Neg => "arith.negf",
        Unary::Abs => "math.absf",
        Unary::Sqrt => "math.sqrt",
        Unary::Floor => "math.floor",
        Unary::Ceil => "math.ceil",
        Unary::RoundEven => "math.roundeven",
    }
}

/// `None` where only the reading of the bits changes.
fn conversion_name(from: ElementType, to: ElementType) -> Option<&'static str> {
    let widens = bits(to) > bits(from);
    Some(match (from.is_float(), to.is_float()) {
        (true, true) if widens => "arith.extf",
        (true, true) => "arith.truncf",
        (true, false) if to.is_unsigned() => "arith.fptoui",
        (true, false) => "arith.fptosi",
        (false, true) if from.is_unsigned() => "arith.uitofp",
        (false, true) => "arith.sitofp",
        _ if bits(to) == bits(from) => return None,
        _ if !widens => "arith.trunci",
        _ if from.is_unsigned() => "arith.extui",
        _ => "arith.extsi",
    })
}

fn predicate(comparison: Comparison, element: ElementType) -> i64 {
    use melior::dialect::arith::{CmpfPredicate as Float, CmpiPredicate as Integer};
    match (comparison, element.is_float(), element.is_unsigned()) {
        (Comparison::Equal, true, _) => Float::Oeq as i64,
        (Comparison::NotEqual, true, _) => Float::Une as i64,
        (Comparison::Less, true, _) => Float::Olt as i64,
        (Comparison::LessEqual, true, _) => Float::Ole as i64,
        (Comparison::Equal, ..) => Integer::Eq as i64,
        (Comparison::NotEqual, ..) => Integer::Ne as i64,
        (Comparison::Less, _, true) | (Comparison::LessUnsigned, ..) => Integer::Ult as i64,
        (Comparison::LessEqual, _, true) => Integer::Ule as i64,
        (Comparison::Less, ..) => Integer::Slt as i64,
        (Comparison::LessEqual, ..) => Integer::Sle as i64,
    }
}
