"""Small programs that between them reach every schedule, each compared with the interpreter at several sizes."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch

from gpu_command import FailureError, Irc

SANITIZER_TOOLS = ["memcheck", "racecheck", "synccheck"]
LOSS = "%square = mul(%y, %y); %loss = sum(%square); return %loss"
CAUSAL = "%all = full(shape = [S, S], value = 1, dtype = bool); %causal = tril(%all)"
INDICES = "%scaled = mul(%p, 1000); %whole = cast(%scaled, to = i64); %i = rem(%whole, 23)"


@dataclass
class Case:
    name: str
    arguments: str
    body: str
    """Its statements are parted by `;`."""
    sizes: list[str]
    flags: Sequence[str] = ()
    header: str = ""


def loops(t: str) -> Iterator[Case]:
    matrix, rows = f"%x: {t}[N, H]", ["N=300,H=2", "N=9,H=37", "N=3,H=1032", "N=2,H=8195", "N=1,H=70000"]
    yield Case(f"map_{t}", f"{matrix}, %b: {t}[H]", "%s = add(%x, %b); %y = gelu(%s); return %y", rows[1:3])
    yield Case(f"rows_{t}", matrix, "%y = softmax(%x); %top = argmax(%x, axis = 1); return %y, %top", rows)
    yield Case(f"columns_{t}", matrix, "%y = log_softmax(%x, axis = 0); return %y", ["N=70,H=40", "N=1100,H=3"])
    body = "%t = transpose(%x, perm = [1, 0]); %y = add(%t, %z); return %y"
    yield Case(f"transpose_{t}", f"{matrix}, %z: {t}[H, N]", body, ["N=35,H=19", "N=36,H=72"])
    yield Case(f"scan_{t}", matrix, "%y = cumsum(%x, axis = 1); return %y", ["N=9,H=37", "N=2,H=700"])
    body = "%top = argsort(%x, descending = true, count = 3); %all = argsort(%x); return %top, %all"
    yield Case(f"sort_{t}", matrix, body, ["N=9,H=37", "N=2,H=700"])
    body = f'{INDICES}; %g = gather(%x, %i); %last = scatter(%x, %i, %u); %s = scatter(%x, %i, %u, reduce = "sum")'
    arguments = f"%x: {t}[23, H], %p: f32[N], %u: {t}[N, H]"
    yield Case(f"indexing_{t}", arguments, f"{body}; return %g, %last, %s", ["N=7,H=8", "N=600,H=3"])


def products(t: str) -> Iterator[Case]:
    sizes = ["B=2,M=67,N=9,K=13", "B=1,M=64,N=32,K=48", "B=2,M=3,N=4,K=0"]
    body = "%p = matmul(%a, %w); %s = add(%p, %b); %y = relu(%s); return %y"
    yield Case(f"layer_{t}", f"%a: {t}[B, M, K], %w: {t}[K, N], %b: {t}[N]", body, sizes)
    body = "%y = matmul(%a, %b, transpose_a = true, transpose_b = true); return %y"
    yield Case(f"batch_{t}", f"%a: {t}[B, K, M], %b: {t}[B, N, K]", body, sizes)
    body = f"%y = conv2d(%x, %w, padding = [1, 1]); {LOSS}"
    yield Case(f"convolution_{t}", f"%x: {t}[B, 4, H, 16], %w: {t}[9, 4, 3, 3]", body, ["B=2,H=33"], ["--wrt=x,w"])


def attention(t: str) -> Iterator[Case]:
    gradients = ["--wrt=q,k,v"]
    for name, keys, values in [("narrow", 16, 16), ("usual", 64, 64), ("wide", 136, 72), ("open", "D", "D")]:
        heads = f"%q: {t}[2, S, {keys}], %k: {t}[2, T, {keys}], %v: {t}[2, T, {values}]"
        sizes = ["S=66,T=70,D=67" if name == "open" else "S=66,T=70"]
        yield Case(f"attention_{name}_{t}", heads, f"%y = attention(%q, %k, %v); {LOSS}", sizes, gradients)
    heads = f"%q: {t}[2, S, 32], %k: {t}[2, S, 32], %v: {t}[2, S, 32]"
    mask = f"%zero = full(shape = [], value = 0, dtype = {t}); {CAUSAL}; %bias = where(%causal, %zero, -inf)"
    yield Case(f"causal_{t}", heads, f"{mask}; %y = attention(%q, %k, %v, %bias); {LOSS}", ["S=260"], gradients)


def cases() -> Iterator[Case]:
    for element in ["f32", "f16", "bf16", "f64"]:
        yield from loops(element)
        yield from products(element)
        yield from attention(element)
    norm = f"%y = layer_norm(%x, %g, %b); {LOSS}"
    sizes = ["N=21,H=40", "N=9,H=131", "N=70,H=768", "N=9,H=4100"]
    yield Case("norm", "%x: f32[N, H], %g: f32[H], %b: f32[H]", norm, sizes, ["--wrt=x,g,b"])
    body = "%y = conv2d(%x, %w); return %y"
    yield Case("tf32", "%x: f32[1, 8, H, 9], %w: f32[9, 8, 3, 3]", body, ["H=9"], ["--tf32", "--tolerance=3e-3"])
    body = "%far = mul(%x, 1e30); %s = sin(%far); %r = rem(%far, %x); %a = abs(%x); %p = pow(%a, %x); return %s, %r, %p"
    yield Case("functions", "%x: f64[N]", body, ["N=999"])
    arguments = "%x: f32[N, K@tp] on world, %w: f32[K@tp, 6] on world, %z: f32[N@tp, K] on world"
    body = "%p = matmul(%x, %w); %y = tanh(%p) : f32[N, 6] on world; %t = neg(%z) : f32[N, K@tp] on world"
    yield Case("ranks", arguments, f"{body}; return %y, %t", ["N=6,K=8", "N=5,K=3"], header="mesh world = [tp = 2]")


def check(irc: Irc, case: Case, launcher: list[str]) -> None:
    """Inputs come from a file, so that the sizes stay symbols."""
    program = irc.write("case.ir", f"{case.header}\nfunc f({case.arguments}) {{\n{case.body}\n}}".replace(";", "\n"))
    names = ", ".join(re.findall(r"%\w+", case.arguments))
    maker = irc.write("inputs.ir", f"{case.header}\nfunc f({case.arguments}) {{ return {names} }}")
    for sizes in case.sizes:
        inputs = irc.scratch / "inputs.npz"
        irc.on_host("run", maker, "--dim", sizes, "-o", inputs)
        irc.on_device("check", program, "--inputs", inputs, "--guard-pages", *case.flags, under=launcher)


def check_bad_index(irc: Irc) -> None:
    text = "func f(%x: f32[3]) {\n%i = iota(shape = [4], axis = 0, dtype = i64)\n%y = gather(%x, %i)\nreturn %y\n}"
    try:
        irc.on_device("run", irc.write("index.ir", text))
    except FailureError as error:
        if "index 3 is out of range" in str(error):
            return
        raise
    raise FailureError("an index out of range is no error")


def run_checks(irc: Irc, pattern: str, tool: str | None = None) -> int:
    """Gives the number of cases that fail. `tool` is one of compute-sanitizer's."""
    if tool and not shutil.which("compute-sanitizer"):
        print(f"compute-sanitizer is not on the PATH, so {tool} is left out")
        return 0
    launcher = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"] if tool else []
    named = {"bad_index": None, **{case.name: case for case in cases()}}

    def holds(name: str) -> bool:
        own, case = irc.in_folder(name), named[name]
        try:
            if case:
                check(own, case, launcher)
            else:
                check_bad_index(own)
        except FailureError as error:
            print(f"FAILED  {name}\n{error}", flush=True)
            return False
        return True

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(holds, [name for name in named if fnmatch(name, pattern)]))
    print(f"{tool or 'values'}: {sum(outcomes)} of {len(outcomes)} hold", flush=True)
    return outcomes.count(False)
