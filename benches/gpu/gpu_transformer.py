"""One training step of a causal transformer with AdamW, as a program of irc's and in PyTorch."""

from collections.abc import Callable
from typing import Any

LAYERS, BATCH, LENGTH, HEADS, HEAD_WIDTH = 4, 8, 512, 12, 64
WIDTH = HEADS * HEAD_WIDTH


def shapes() -> dict[str, list[int]]:
    """Of one layer's weights."""
    square = {name: [WIDTH, WIDTH] for name in "qkvo"}
    return square | {"up": [WIDTH, 4 * WIDTH], "down": [4 * WIDTH, WIDTH], "before": [WIDTH], "after": [WIDTH]}


def layer(n: int) -> list[str]:
    lines = [f"%a{n} = rms_norm(%x{n}, %w_before{n})"]
    for name in "qkv":
        lines += [
            f"%{name}{n} = matmul(%a{n}, %w_{name}{n})",
            f"%{name}s{n} = reshape(%{name}{n}, shape = {[BATCH, LENGTH, HEADS, HEAD_WIDTH]})",
            f"%{name}t{n} = transpose(%{name}s{n}, perm = [0, 2, 1, 3])",
        ]
    return lines + [
        f"%heads{n} = attention(%qt{n}, %kt{n}, %vt{n}, %bias)",
        f"%turned{n} = transpose(%heads{n}, perm = [0, 2, 1, 3])",
        f"%joined{n} = reshape(%turned{n}, shape = {[BATCH, LENGTH, WIDTH]})",
        f"%o{n} = matmul(%joined{n}, %w_o{n})",
        f"%r{n} = add(%x{n}, %o{n})",
        f"%b{n} = rms_norm(%r{n}, %w_after{n})",
        f"%up{n} = matmul(%b{n}, %w_up{n})",
        f"%g{n} = gelu(%up{n})",
        f"%down{n} = matmul(%g{n}, %w_down{n})",
        f"%x{n + 1} = add(%r{n}, %down{n})",
    ]


def program(element: str) -> str:
    weights = [f"%w_{name}{n}: {element}{shape}" for n in range(LAYERS) for name, shape in shapes().items()]
    lines = [
        f"%all = full(shape = {[LENGTH, LENGTH]}, value = 1, dtype = bool)",
        "%causal = tril(%all)",
        f"%zero = full(shape = [], value = 0, dtype = {element})",
        "%bias = where(%causal, %zero, -inf)",
        *(line for n in range(LAYERS) for line in layer(n)),
        f"%square = mul(%x{LAYERS}, %x{LAYERS})",
        "%loss = mean(%square)",
        "return %loss",
    ]
    return "\n".join([f"func step(%x0: {element}{[BATCH, LENGTH, WIDTH]}, {', '.join(weights)}) {{", *lines, "}"])


def torch_step(element: str, device: str = "cuda") -> Callable[[], None]:
    import torch
    from torch.nn import functional

    def random(*shape: int) -> Any:
        return torch.randn(shape, device=device, dtype=torch.float32 if element == "f32" else torch.bfloat16) / 50

    layers = [{name: random(*shape).requires_grad_() for name, shape in shapes().items()} for _ in range(LAYERS)]
    optimizer = torch.optim.AdamW([weight for each in layers for weight in each.values()], fused=True)
    batch = random(BATCH, LENGTH, WIDTH)

    @torch.compile(dynamic=False)
    def loss(x: Any) -> Any:
        for w in layers:
            a = functional.rms_norm(x, [WIDTH], w["before"])
            q, k, v = ((a @ w[name]).view(BATCH, LENGTH, HEADS, HEAD_WIDTH).transpose(1, 2) for name in "qkv")
            heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + heads.transpose(1, 2).reshape(BATCH, LENGTH, WIDTH) @ w["o"]
            x = x + functional.gelu(functional.rms_norm(x, [WIDTH], w["after"]) @ w["up"]) @ w["down"]
        return (x * x).mean()

    def step() -> None:
        optimizer.zero_grad()
        loss(batch).backward()
        optimizer.step()

    return step
