//! A GPU's kernels, as a module of the `gpu` dialect. Tensor cores are reached through `nvvm`.

use indexmap::IndexMap;
use irc_dialects::Result;
use irc_dialects::ir::ElementType::{self, Bf16, Bool, F16, F32, I32};
use melior::Context;
use melior::dialect::llvm;
use melior::ir::attribute::TypeAttribute;
use melior::ir::operation::OperationLike;
use melior::ir::r#type::FunctionType;
use melior::ir::{Attribute, Module, Region, Type, Value};
use melior::pass::{PassManager, conversion};

use super::kernel::{Translation, value_type};
use super::{Cursor, diagnosed};
use crate::lower::kernel::{
    BLOCK, Capabilities, Functions, GpuFunction, GpuOp, Kernel, MmaType, Ty, Unary, WARP, kernel_name, library_function,
};

const GLOBAL: u32 = 1;
const SHARED: u32 = 3;
const CALL_INTRINSIC: &str = "llvm.call_intrinsic";
/// Keeps LLVM from taking a function of ours for the C library's.
pub(super) const LIBRARY_PREFIX: &str = "irc_";

/// Adds one `gpu.module` with these kernels, by their numbers, and with the functions that they call.
pub fn add_kernels<'c>(
    context: &'c Context,
    module: &Module<'c>,
    kernels: &[(usize, &Kernel)],
    capabilities: Capabilities,
) {
    let body = module.body();
    let top = Cursor { context, block: &body };
    let region = top.region(&[], |at, _| {
        let mut called = IndexMap::new();
        for &(number, kernel) in kernels {
            add_kernel(at, &kernel_name(number), kernel, &mut called);
        }
        for (name, [parameters, results]) in called {
            let function = library_function(&name[LIBRARY_PREFIX.len()..], capabilities);
            let body = at.region(&parameters, |at, parameters| {
                translate(at, &function, parameters, None, &mut IndexMap::new(), "func.return");
            });
            let attributes = [
                ("sym_name", at.text(&name)),
                ("function_type", signature(context, &parameters, &results)),
                ("llvm.linkage", at.attribute("#llvm.linkage<internal>")),
            ];
            at.operation("func.func", &[], &attributes, &[], vec![body]);
        }
    });
    top.operation("gpu.module", &[], &[("sym_name", top.text("kernels"))], &[], vec![region]);
}

/// Verifies the module, and leaves only the dialects `llvm` and `nvvm` in its `gpu.module`.
pub fn convert_to_nvvm(context: &Context, module: &mut Module) -> Result<()> {
    let passes = PassManager::new(context);
    passes.enable_verifier(false);
    passes.add_pass(conversion::create_scf_to_control_flow());
    // Left to the next pass, each function would get a wrapper for C that other modules can see.
    passes.add_pass(conversion::create_func_to_llvm());
    passes.nested_under("gpu.module").add_pass(conversion::create_gpu_ops_to_nvvm_ops());
    passes.add_pass(conversion::create_reconcile_unrealized_casts());
    diagnosed(context, || module.as_operation().verify() && passes.run(module).is_ok())
}

type Called<'c> = IndexMap<String, [Vec<Type<'c>>; 2]>;

fn signature<'c>(context: &'c Context, parameters: &[Type<'c>], results: &[Type<'c>]) -> Attribute<'c> {
    TypeAttribute::new(FunctionType::new(context, parameters, results).into()).into()
}

/// Addresses are generic inside the kernel. LLVM finds their spaces again from where they come.
fn add_kernel<'c>(at: Cursor<'c, '_>, name: &str, kernel: &Kernel, called: &mut Called<'c>) {
    let pointer = |space| llvm::r#type::pointer(at.context, space);
    // Its size is given with the launch, since only so can a block have more than 48 KiB.
    let shared = (kernel.shared_bytes() > 0).then(|| {
        let attributes = [
            ("sym_name", at.text(&format!("{name}_shared"))),
            ("global_type", at.attribute("!llvm.array<0 x i8>")),
            ("linkage", at.attribute("#llvm.linkage<external>")),
            ("addr_space", at.attribute(&format!("{SHARED} : i32"))),
            ("alignment", at.attribute("16")),
        ];
        at.operation("llvm.mlir.global", &[], &attributes, &[], vec![Region::new()]);
        [("global_name", at.attribute(&format!("@{name}_shared")))]
    });
    let ty = |&ty: &Ty| if ty.is_address { pointer(GLOBAL) } else { value_type(at.context, ty) };
    let types: Vec<Type> = kernel.parameters.iter().map(ty).collect();
    let body = at.region(&types, |at, given| {
        let generic = |address| at.value("llvm.addrspacecast", &[address], &[], pointer(0));
        let parameter = |(&given, ty): (&Value<'c, 'c>, &Ty)| if ty.is_address { generic(given) } else { given };
        let parameters: Vec<Value> = given.iter().zip(&kernel.parameters).map(parameter).collect();
        let shared = shared.map(|name| generic(at.value("llvm.mlir.addressof", &[], &name, pointer(SHARED))));
        translate(at, kernel, &parameters, shared, called, "gpu.return");
    });
    let attributes = [
        ("sym_name", at.text(name)),
        ("function_type", signature(at.context, &types, &[])),
        // Left to choose, ptxas spills a few registers where that fits one more block on a processor.
        ("nvvm.minctasm", at.attribute("1 : i32")),
        ("gpu.kernel", Attribute::unit(at.context)),
        ("known_block_size", at.attribute(&format!("array<i32: {BLOCK}, 1, 1>"))),
    ];
    at.operation("gpu.func", &[], &attributes, &[], vec![body]);
}

fn translate<'c>(
    at: Cursor<'c, '_>,
    kernel: &Kernel,
    parameters: &[Value<'c, 'c>],
    shared: Option<Value<'c, 'c>>,
    called: &mut Called<'c>,
    terminator: &str,
) {
    let (context, functions, values) = (at.context, &Functions::of(&[]), vec![None; kernel.instructions.len()]);
    let gpu = Some(Gpu { shared });
    Translation { context, functions, kernel, parameters, values, called, gpu }.block(at, &kernel.body, terminator);
}

/// LLVM's intrinsics by their names. The conversion to `nvvm` makes the `math` dialect's operations calls of NVIDIA's
/// libdevice, and refuses those of `llvm`.
pub(super) fn unary<'c>(at: Cursor<'c, '_>, operation: Unary) -> (&'static str, Vec<(&'static str, Attribute<'c>)>) {
    let intrinsic = match operation {
        Unary::Neg => return ("arith.negf", Vec::new()),
        Unary::Abs => "llvm.fabs",
        Unary::Sqrt => "llvm.sqrt",
        Unary::Floor => "llvm.floor",
        Unary::Ceil => "llvm.ceil",
        Unary::RoundEven => "llvm.roundeven",
    };
    (CALL_INTRINSIC, naming(at, intrinsic, 1))
}

/// The attributes of a call of an intrinsic with so many operands.
fn naming<'c>(at: Cursor<'c, '_>, intrinsic: &str, operands: usize) -> Vec<(&'static str, Attribute<'c>)> {
    vec![
        ("intrin", at.text(intrinsic)),
        ("operandSegmentSizes", at.attribute(&format!("array<i32: {operands}, 0>"))),
        ("op_bundle_sizes", at.attribute("array<i32>")),
    ]
}

/// What the translation of a GPU's function knows beyond that of any other.
#[derive(Clone, Copy)]
pub(super) struct Gpu<'c> {
    shared: Option<Value<'c, 'c>>,
}

impl<'c> Gpu<'c> {
    pub fn operation(self, at: Cursor<'c, '_>, operation: GpuOp, operands: &[Value<'c, 'c>]) -> Option<Value<'c, 'c>> {
        let scalar = |element| value_type(at.context, Ty::new(element, 1));
        let word = value_type(at.context, Ty::INDEX);
        let number = |name| {
            let index = at.value(name, &[], &[("dimension", at.attribute("#gpu<dim x>"))], Type::index(at.context));
            at.value("arith.index_castui", &[index], &[], word)
        };
        Some(match operation {
            GpuOp::Thread => number("gpu.thread_id"),
            GpuOp::Block => number("gpu.block_id"),
            GpuOp::Barrier => {
                at.effect("gpu.barrier", &[], &[]);
                return None;
            }
            GpuOp::Shuffle => {
                let width = [("value", at.attribute(&format!("{WARP} : i32")))];
                let operands = [operands[0], operands[1], at.value("arith.constant", &[], &width, scalar(I32))];
                let mode = [("mode", at.attribute("#gpu<shuffle_mode idx>"))];
                at.operation("gpu.shuffle", &operands, &mode, &[scalar(I32), scalar(Bool)], Vec::new())[0]
            }
            GpuOp::Shared(_) => self.shared.expect("a kernel that uses shared memory has some"),
            GpuOp::Claim => {
                let (exchange, monotonic) = (at.attribute("0"), at.attribute("2"));
                at.value("llvm.atomicrmw", operands, &[("bin_op", exchange), ("ordering", monotonic)], word)
            }
            GpuOp::EarlierChecks => unreachable!("it has become a parameter"),
            GpuOp::Mma(ty) => mma(at, ty, operands),
            GpuOp::LoadMatrices { transposes } => load_matrices(at, operands[0], transposes),
            GpuOp::Function(which) => function(at, which, operands),
        })
    }
}

fn function<'c>(at: Cursor<'c, '_>, function: GpuFunction, operands: &[Value<'c, 'c>]) -> Value<'c, 'c> {
    let call = |name, ty| at.value(CALL_INTRINSIC, operands, &naming(at, name, operands.len()), ty);
    let [float, word, pair] =
        [(F32, 1), (I32, 1), (Bf16, 2)].map(|(of, lanes)| value_type(at.context, Ty::new(of, lanes)));
    match function {
        GpuFunction::Exp2 => call("llvm.nvvm.ex2.approx", float),
        GpuFunction::Exp2Flushed => call("llvm.nvvm.ex2.approx.ftz", float),
        GpuFunction::Reciprocal => call("llvm.nvvm.rcp.approx.ftz.f", float),
        GpuFunction::Maximum => call("llvm.maximum", float),
        GpuFunction::Minimum => call("llvm.minimum", float),
        GpuFunction::PackBf16 => at.value("llvm.bitcast", &[call("llvm.nvvm.ff2bf16x2.rn", pair)], &[], word),
    }
}

fn load_matrices<'c>(at: Cursor<'c, '_>, address: Value<'c, 'c>, transposes: bool) -> Value<'c, 'c> {
    let name = format!("llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4{}.b16", if transposes { ".trans" } else { "" });
    let address = at.value("llvm.addrspacecast", &[address], &[], llvm::r#type::pointer(at.context, SHARED));
    as_vector(at, I32, |four| at.value(CALL_INTRINSIC, &[address], &naming(at, &name, 1), four))
}

/// The four results of an instruction, which `make` is given the type of a structure for.
fn as_vector<'c>(at: Cursor<'c, '_>, of: ElementType, make: impl FnOnce(Type<'c>) -> Value<'c, 'c>) -> Value<'c, 'c> {
    let [one, four] = [1, 4].map(|lanes| value_type(at.context, Ty::new(of, lanes)));
    let results = make(llvm::r#type::r#struct(at.context, &[one; 4], false));
    let lanes = [0, 1, 2, 3].map(|lane| {
        at.value("llvm.extractvalue", &[results], &[("position", at.attribute(&format!("array<i64: {lane}>")))], one)
    });
    at.value("vector.from_elements", &lanes, &[], four)
}

fn mma<'c>(at: Cursor<'c, '_>, ty: MmaType, operands: &[Value<'c, 'c>]) -> Value<'c, 'c> {
    let [float, halves] = [(F32, 1), (F16, 2)].map(|(of, lanes)| value_type(at.context, Ty::new(of, lanes)));
    let (name, depth) = match ty {
        MmaType::F16 => ("f16", 16),
        MmaType::Bf16 => ("bf16", 16),
        MmaType::Tf32 => ("tf32", 8),
    };
    let position = |lane| [("static_position", at.attribute(&format!("array<i64: {lane}>")))];
    let word =
        |&word: &Value<'c, 'c>| if ty == MmaType::F16 { at.value("llvm.bitcast", &[word], &[], halves) } else { word };
    let sums = (0..4).map(|lane| at.value("vector.extract", &operands[6..], &position(lane), float));
    let operands: Vec<Value> = operands[..6].iter().map(word).chain(sums).collect();
    let multiplicand = at.attribute(&format!("#nvvm.mma_type<{name}>"));
    let attributes = [
        ("layoutA", at.attribute("#nvvm.mma_layout<row>")),
        ("layoutB", at.attribute("#nvvm.mma_layout<col>")),
        ("multiplicandAPtxType", multiplicand),
        ("multiplicandBPtxType", multiplicand),
        ("operandSegmentSizes", at.attribute("array<i32: 4, 2, 4>")),
        ("shape", at.attribute(&format!("#nvvm.shape<m = 16, n = 8, k = {depth}>"))),
    ];
    as_vector(at, F32, |four| at.value("nvvm.mma.sync", &operands, &attributes, four))
}
