"""The loss of a GPT as `.ir` text, and Megatron-LM's plans for it."""

from dataclasses import dataclass
from typing import Literal

SEQUENCE, VOCABULARY = 2048, 51200


@dataclass(frozen=True)
class Model:
    width: int
    heads: int
    layers: int


def program(model: Model, needs_whole_layers: bool = False) -> str:
    """Computes in `bf16` from `f32` weights named `w.*`, with dropout and a tied head. The batch is `B`.

    irc computes again only what the backward pass reads, which is not a layer's last product. Megatron-LM repeats
    all of a layer. With `needs_whole_layers`, each ends in a learned gain, whose gradient makes irc do the same.
    """
    width, heads, s = model.width, model.heads, SEQUENCE
    arguments = [f"%ids: i64[B, {s}]", f"%labels: i64[B, {s}]", "%step: i64[]"]
    body: list[str] = []

    def weight(name: str, *dims: int) -> str:
        arguments.append(f"%w.{name}: f32{list(dims)}")
        body.append(f"%c.{name} = cast(%w.{name}, to = bf16)")
        return f"%c.{name}"

    def dropout(x: str) -> str:
        return f"dropout({x}, %step, rate = 0.1, seed = {len(body)})"

    def norm(name: str, x: str) -> str:
        return f"layer_norm({x}, {weight(f'{name}.gain', width)}, {weight(f'{name}.shift', width)})"

    table, places = weight("table", VOCABULARY, width), weight("places", s, width)
    body += [f"%words = embedding(%ids, {table})", f"%placed = add(%words, {places})", f"%x0 = {dropout('%placed')}"]
    body += [f"%all = full(shape = [{s}, {s}], value = 1, dtype = bool)", "%causal = tril(%all)"]
    head = width // heads
    for at in range(model.layers):
        p, x = f"%l{at}.", f"%x{at}"
        body.append(f"{p}n1 = {norm(f'{at}.n1', x)}")
        for part in "qkv":
            matrix, bias = weight(f"{at}.{part}", width, heads, head), weight(f"{at}.{part}b", heads, 1, head)
            body.append(f'{p}{part}0 = einsum({p}n1, {matrix}, equation = "bsh,had->basd")')
            body.append(f"{p}{part} = add({p}{part}0, {bias})")
        body += [
            f"{p}s.dots = matmul({p}q, {p}k, transpose_b = true)",
            f"{p}s.scaled = mul({p}s.dots, {head**-0.5:.6f})",
            f"{p}s.masked = where(%causal, {p}s.scaled, -inf)",
            f"{p}s.weights = softmax({p}s.masked)",
            f"{p}s.kept = {dropout(f'{p}s.weights')}",
            f"{p}mixed = matmul({p}s.kept, {p}v)",
        ]
        out, bias = weight(f"{at}.o", heads, head, width), weight(f"{at}.ob", width)
        body += [f'{p}o0 = einsum({p}mixed, {out}, equation = "basd,adh->bsh")', f"{p}o1 = add({p}o0, {bias})"]
        body += [f"{p}o = {dropout(f'{p}o1')}", f"{p}y = add({x}, {p}o)"]
        body.append(f"{p}n2 = {norm(f'{at}.n2', f'{p}y')}")
        up, bias = weight(f"{at}.up", width, 4 * width), weight(f"{at}.upb", 4 * width)
        body += [f"{p}u0 = matmul({p}n2, {up})", f"{p}u1 = add({p}u0, {bias})", f"{p}u = gelu({p}u1)"]
        down, bias = weight(f"{at}.down", 4 * width, width), weight(f"{at}.downb", width)
        body += [f"{p}d0 = matmul({p}u, {down})", f"{p}d1 = add({p}d0, {bias})"]
        end = f"{p}d1"
        if needs_whole_layers:
            body.append(f"{p}d2 = mul({end}, {weight(f'{at}.last.gain', width)})")
            end = f"{p}d2"
        body += [f"{p}d = {dropout(end)}", f"%x{at + 1} = add({p}y, {p}d)"]
    body.append(f"%last = {norm('last', f'%x{model.layers}')}")
    body += [f"%logits = matmul(%last, {table}, transpose_b = true)", "%wide = cast(%logits, to = f32)"]
    body += ["%losses = cross_entropy(%wide, %labels)", "%loss = mean(%losses)", "return %loss"]
    return "func gpt(\n" + "".join(f"  {a},\n" for a in arguments) + ") {\n" + "".join(f"  {b}\n" for b in body) + "}\n"


@dataclass(frozen=True)
class Setup:
    tensor: int
    stages: int
    data: int
    micro_batches: int
    chunks: int = 1
    # Whole layers, or only the scores of attention. With the second, the norms and dropouts split the sequence.
    recompute: Literal["full", "selective"] = "full"


def plan(model: Model, setup: Setup) -> str:
    """Stages have equally many layers, and the first and the last also have the embedding and the head."""
    count = setup.stages * setup.chunks
    cuts = ", ".join(f'"x{stage * model.layers // count}"' for stage in range(1, count))
    stream = '["dp", "_", "_"]' if setup.recompute == "full" else '["dp", "tp", "_"]'
    unkept = 'recompute = ["l*.*"]' if setup.recompute == "full" else 'recompute = ["l*.s.*"]\nregather = ["l*.n?"]'
    text = f"""{unkept}

[mesh]
pp = {setup.stages}
dp = {setup.data}
tp = {setup.tensor}

[pipeline]
axis = "pp"
micro_batches = {setup.micro_batches}
schedule = "{"interleaved" if setup.chunks > 1 else "1f1b"}"
chunks = {setup.chunks}
batch = ["ids", "labels"]
cuts = [{cuts}]

[shard]
"{{ids,labels}}" = ["dp", "_"]
"w.*.{{gain,shift,ob,downb}}" = ["_"]
"w.places" = ["_", "_"]
"w.table" = ["tp", "_"]
"w.*.{{q,k,v}}" = ["_", "tp", "_"]
"w.*.{{qb,kb,vb,o}}" = ["tp", "_", "_"]
"w.*.up" = ["_", "tp"]
"w.*.upb" = ["tp"]
"w.*.down" = ["tp", "_"]
"l*.{{q0,k0,v0,mixed}}" = ["dp", "tp", "_", "_"]
"{{l*.u0,l*.u,logits}}" = ["dp", "_", "tp"]
"l*.{{o0,d0}}" = {{ dims = ["dp", "_", "_"], partial = {{ sum = ["tp"] }} }}
"{{x*,l*.y,l*.o,l*.o1,l*.d,l*.d[12],l*.n?}}" = {stream}
"""
    return text if setup.data > 1 else text.replace('"dp"', '"_"')
