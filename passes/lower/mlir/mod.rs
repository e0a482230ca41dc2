//! MLIR: kernels as functions of the `scf`, `arith` and `vector` dialects, and their way down to the `llvm` dialect.

pub(super) mod gpu;
mod kernel;
mod outline;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use irc_dialects::{Result, ensure};
use melior::Context;
use melior::dialect::DialectRegistry;
use melior::ir::attribute::{StringAttribute, TypeAttribute};
use melior::ir::operation::{OperationBuilder, OperationLike};
use melior::ir::r#type::FunctionType;
use melior::ir::{Attribute, Block, BlockLike, Identifier, Location, Module, Region, RegionLike, Type, Value};
use melior::pass::{PassManager, conversion};

pub(super) use self::kernel::add_functions;
use crate::lower::kernel::Functions;
use crate::lower::program::LoweredProgram;

/// The kernels, and the steps that call them.
pub fn text(program: &LoweredProgram) -> Result<String> {
    let functions = Functions::of(&program.kernels);
    with_outline(program, |context, module| {
        add_functions(context, module, &functions, &Vec::from_iter(functions.ids()))
    })
}

pub(super) fn with_outline(
    program: &LoweredProgram,
    add_kernels: impl for<'c> FnOnce(&'c Context, &Module<'c>),
) -> Result<String> {
    with_context(|context| {
        let module = new_module(context);
        add_kernels(context, &module);
        outline::add_outline(context, &module, program);
        diagnosed(context, || module.as_operation().verify())?;
        Ok(module.as_operation().to_string())
    })
}

/// Lends this thread's context, which takes as long to make as a small kernel does.
pub(super) fn with_context<T>(work: impl FnOnce(&Context) -> T) -> T {
    /// A context keeps every constant that it has seen, so it is not kept for ever.
    const MOST_USES: usize = 200;
    thread_local!(static KEPT: Cell<Option<(Context, usize)>> = const { Cell::new(None) });
    let (context, uses) = KEPT.take().filter(|&(_, uses)| uses < MOST_USES).unwrap_or_else(|| (new_context(), 0));
    let result = work(&context);
    KEPT.set(Some((context, uses + 1)));
    result
}

fn new_context() -> Context {
    let registry = DialectRegistry::new();
    melior::utility::register_all_dialects(&registry);
    let context = Context::new_with_registry(&registry, false);
    for dialect in ["arith", "cf", "func", "llvm", "math", "scf", "vector"] {
        context.get_or_load_dialect(dialect);
    }
    melior::utility::register_all_llvm_translations(&context);
    context
}

/// Loading these takes time that the CPU's kernels need not pay.
pub(super) fn load_gpu_dialects(context: &Context) {
    for dialect in ["gpu", "nvvm"] {
        context.get_or_load_dialect(dialect);
    }
}

pub(super) fn new_module(context: &Context) -> Module<'_> {
    Module::new(Location::unknown(context))
}

/// Verifies the module, and leaves only the `llvm` dialect in it.
pub(super) fn convert_to_llvm(context: &Context, module: &mut Module) -> Result<()> {
    let passes = PassManager::new(context);
    passes.enable_verifier(false);
    passes.add_pass(conversion::create_scf_to_control_flow());
    passes.add_pass(conversion::create_to_llvm());
    diagnosed(context, || module.as_operation().verify() && passes.run(module).is_ok())
}

/// Turns what MLIR reports during a failed attempt into an error.
fn diagnosed(context: &Context, attempt: impl FnOnce() -> bool) -> Result<()> {
    let messages = Rc::new(RefCell::new(Vec::new()));
    let sink = Rc::clone(&messages);
    let handler = context.attach_diagnostic_handler(move |diagnostic| {
        sink.borrow_mut().push(diagnostic.to_string());
        true
    });
    let has_succeeded = attempt();
    context.detach_diagnostic_handler(handler);
    ensure!(has_succeeded, Internal, "MLIR refuses a kernel: {}", messages.borrow().join("; "));
    Ok(())
}

type Attributes<'a, 'c> = &'a [(&'a str, Attribute<'c>)];

/// Appends operations to a block.
#[derive(Clone, Copy)]
struct Cursor<'c, 'b> {
    context: &'c Context,
    block: &'b Block<'c>,
}

impl<'c> Cursor<'c, '_> {
    fn operation(
        self,
        name: &str,
        operands: &[Value<'c, 'c>],
        attributes: Attributes<'_, 'c>,
        results: &[Type<'c>],
        regions: Vec<Region<'c>>,
    ) -> Vec<Value<'c, 'c>> {
        let named = |&(name, attribute): &(&str, _)| (Identifier::new(self.context, name), attribute);
        let operation = OperationBuilder::new(name, Location::unknown(self.context))
            .add_operands(operands)
            .add_attributes(&attributes.iter().map(named).collect::<Vec<_>>())
            .add_results(results)
            .add_regions_vec(regions)
            .build()
            .expect("only the inference of result types can fail");
        let operation = self.block.append_operation(operation);
        (0..results.len()).filter_map(|number| operation.result(number).ok()).map(Value::from).collect()
    }

    fn value(
        self,
        name: &str,
        operands: &[Value<'c, 'c>],
        attributes: Attributes<'_, 'c>,
        ty: Type<'c>,
    ) -> Value<'c, 'c> {
        self.operation(name, operands, attributes, &[ty], Vec::new())[0]
    }

    fn effect(self, name: &str, operands: &[Value<'c, 'c>], attributes: Attributes<'_, 'c>) {
        self.operation(name, operands, attributes, &[], Vec::new());
    }

    /// A region of one block, which `fill` is given with its arguments.
    fn region(self, arguments: &[Type<'c>], fill: impl FnOnce(Cursor<'c, '_>, &[Value<'c, 'c>])) -> Region<'c> {
        let block = Block::new(&[]);
        let add = |&ty: &Type<'c>| block.add_argument(ty, Location::unknown(self.context));
        fill(Cursor { context: self.context, block: &block }, &arguments.iter().map(add).collect::<Vec<_>>());
        let region = Region::new();
        region.append_block(block);
        region
    }

    /// Without a body, declares a function that is defined elsewhere.
    fn function(self, name: &str, parameters: &[Type<'c>], results: &[Type<'c>], body: Option<Region<'c>>) {
        let signature = FunctionType::new(self.context, parameters, results);
        let mut attributes =
            vec![("sym_name", self.text(name)), ("function_type", TypeAttribute::new(signature.into()).into())];
        if body.is_none() {
            attributes.push(("sym_visibility", self.text("private")));
        }
        self.operation("func.func", &[], &attributes, &[], vec![body.unwrap_or_default()]);
    }

    /// An attribute that this crate has written.
    fn attribute(self, written: &str) -> Attribute<'c> {
        Attribute::parse(self.context, written).expect("the attribute is well formed")
    }

    fn text(self, text: &str) -> Attribute<'c> {
        StringAttribute::new(self.context, text).into()
    }
}
