//! Runs what irc writes as linalg with LLVM's own `mlir-opt` and `mlir-runner`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use irc::{Arrays, ElementType, Program, Tensor};

const BUFFERIZE: &str = "--one-shot-bufferize=bufferize-function-boundaries";
/// Marks a module in which a loop changes the size of what it carries.
const GROWS: &str = "// grows";
const LOWERING: [&str; 7] = [
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
];

fn llvm() -> PathBuf {
    option_env!("MLIR_SYS_220_PREFIX").unwrap_or("/usr/lib/llvm-22").into()
}

/// What one of LLVM's tools prints for a text.
pub fn tool(name: &str, arguments: &[&str], text: &str) -> Result<String, String> {
    let mut command = Command::new(llvm().join("bin").join(name));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| format!("{name}: {error}"))?;
    child.stdin.take().unwrap().write_all(text.as_bytes()).map_err(|error| format!("{name}: {error}"))?;
    let done = child.wait_with_output().unwrap();
    let [stdout, stderr] = [done.stdout, done.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if done.status.success() { Ok(stdout) } else { Err(format!("{name}, {}: {stderr}", done.status)) }
}

fn integer_of(element: ElementType) -> String {
    if element == ElementType::Bool { "i1".into() } else { format!("i{}", 8 * element.bytes()) }
}

/// A tensor's type with other elements.
fn retyped(ty: &str, element: &str) -> String {
    format!("{}{element}>", &ty[..=ty.rfind(['x', '<']).unwrap()])
}

/// The lines that define `name` as an array, under a type that may leave sizes open.
pub fn constant(name: &str, array: &Tensor, ty: &str) -> String {
    let dims: String = array.shape().iter().map(|size| format!("{size}x")).collect();
    let exact = format!("tensor<{dims}{}", &ty[ty.rfind(['x', '<']).unwrap() + 1..]);
    let data = match array.element() {
        _ if array.count() == 0 => {
            return format!("{name}.0 = tensor.empty() : {exact}\n{name} = tensor.cast {name}.0 : {exact} to {ty}\n");
        }
        ElementType::Bool => format!("{:?}", array.bytes().iter().map(|&byte| byte != 0).collect::<Vec<_>>()),
        _ => format!("\"0x{}\"", array.bytes().iter().map(|byte| format!("{byte:02X}")).collect::<String>()),
    };
    let (rank, flat) = (array.shape().len(), format!("tensor<{}x{}", array.count(), &exact[7 + dims.len()..]));
    let sizes = if rank == 0 { String::new() } else { format!("{:?}", array.shape()) };
    format!(
        "{name}.0 = arith.constant dense<{data}> : {flat}
         {name}.1 = arith.constant dense<{sizes}> : tensor<{rank}xi64>
         {name}.2 = tensor.reshape {name}.0({name}.1) : ({flat}, tensor<{rank}xi64>) -> {exact}
         {name} = tensor.cast {name}.2 : {exact} to {ty}\n"
    )
}

/// The lines that print the shape of a tensor and the bits of its elements.
pub fn print(name: &str, ty: &str, element: ElementType) -> String {
    let (bits, wide, own) = (retyped(ty, &integer_of(element)), retyped(ty, "i64"), name.replace('#', "."));
    let widen = if element.bytes() == 8 { "bitcast" } else { "extui" };
    format!(
        "{own}.bits = arith.bitcast {name} : {ty} to {bits}
         {own}.wide = arith.{widen} {own}.bits : {bits} to {wide}
         {own}.any = tensor.cast {own}.wide : {wide} to tensor<*xi64>
         func.call @printMemrefI64({own}.any) : (tensor<*xi64>) -> ()\n"
    )
}

/// The tensor in what [`print`] has printed.
pub fn printed(text: &str, element: ElementType) -> Tensor {
    let numbers = |text: &str| -> Vec<i64> {
        text.split(|c: char| !c.is_ascii_digit() && c != '-').filter_map(|word| word.parse().ok()).collect()
    };
    let sizes = text.split_once("sizes = [").unwrap().1.split_once(']').unwrap().0;
    let shape: Vec<usize> = numbers(sizes).into_iter().map(|size| size as usize).collect();
    let elements = numbers(text.split_once("data = ").unwrap().1).into_iter().take(shape.iter().product());
    let bytes = elements.flat_map(|bits| bits.to_le_bytes().into_iter().take(element.bytes()));
    Tensor::from_bytes(element, &shape, bytes.collect()).unwrap()
}

/// Calls the module's first function, and gives the text of each tensor that is printed: last of all, its results.
/// `numbers` has the sizes that no argument shows, and the `rank`.
pub fn call(
    module: &str,
    arrays: &[&Tensor],
    numbers: &[(&str, usize)],
    results: &[ElementType],
) -> Result<Vec<String>, String> {
    let (callee, signature) = module.split_once("func.func ").unwrap().1.split_once('(').unwrap();
    let (parameters, returned) = signature.split_once(") -> (").unwrap();
    let (mut main, mut names, mut types) = (String::new(), Vec::new(), Vec::new());
    for (at, line) in parameters.trim().lines().enumerate() {
        let (name, ty) = (format!("%in{at}"), line.split_whitespace().nth(1).unwrap());
        match arrays.get(at) {
            Some(array) => main += &constant(&name, array, ty),
            None => {
                let wanted = line.split('"').nth(1).unwrap_or("rank");
                let number = numbers.iter().find(|each| each.0 == wanted).ok_or(format!("no value for {wanted}"))?.1;
                writeln!(main, "{name} = arith.constant {number} : index").unwrap();
            }
        }
        names.push(name);
        types.push(ty);
    }
    let returned: Vec<&str> =
        returned.trim().lines().take(results.len()).flat_map(|line| line.split_whitespace().next()).collect();
    let [names, types, result_types] = [names.join(", "), types.join(", "), returned.join(", ")];
    writeln!(main, "%out:{} = func.call {callee}({names}) : ({types}) -> ({result_types})", results.len()).unwrap();
    for (at, (ty, &element)) in returned.iter().zip(results).enumerate() {
        main += &print(&format!("%out#{at}"), ty, element);
    }
    let whole = format!(
        "{}func.func private @printMemrefI64(tensor<*xi64> {{bufferization.access = \"read\"}})\nfunc.func @start() {{\n{main}return\n}}\n}}",
        module.trim_end().strip_suffix('}').unwrap()
    );
    let library = |name: &str| Path::display(&llvm().join("lib").join(name)).to_string();
    let libraries =
        format!("--shared-libs={},{}", library("libmlir_runner_utils.so"), library("libmlir_c_runner_utils.so"));
    let bufferize = format!("{BUFFERIZE} allow-return-allocs-from-loops={}", module.contains(GROWS));
    let passes = [&["--convert-elementwise-to-linalg", &bufferize][..], &LOWERING].concat();
    let lowered = tool("mlir-opt", &passes, &whole)?;
    let output = tool("mlir-runner", &["-e", "start", "--entry-point-result=void", &libraries], &lowered)?;
    Ok(output.split("Unranked Memref").skip(1).map(String::from).collect())
}

/// The results of a program for one rank, written as linalg. The inputs include the weights.
pub fn run(program: &Program, inputs: &Arrays, sizes: &[(&str, usize)]) -> Result<Arrays, String> {
    let module = program.emit(irc::Format::Linalg, &Default::default()).map_err(|error| error.to_string())?;
    let grows = program.to_string().lines().any(|line| line.contains("cf.while(") && line.contains("defines"));
    let module = if grows { format!("{GROWS}\n{module}") } else { module };
    let arrays: Vec<&Tensor> =
        program.arguments().chain(program.weights()).map(|(name, _)| inputs.get(name).unwrap()).collect();
    let elements: Vec<ElementType> = program.results().map(|(_, ty)| ty.element).collect();
    let texts = call(&module, &arrays, sizes, &elements)?;
    Ok(program.results().zip(texts).map(|((name, ty), text)| (name, printed(&text, ty.element))).collect())
}
