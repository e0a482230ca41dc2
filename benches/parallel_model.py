"""One small transformer, as an irc program with three plans and as a PyTorch module with the same weights."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LAYERS, WIDTH, HEADS, VOCABULARY = 4, 256, 4, 2048
BATCH, LENGTH, MICRO_BATCHES = 8, 128, 4
HEAD_WIDTH = WIDTH // HEADS

PLANS = {
    "tensor": """
[mesh]
tp = 2
[shard]
"{tokens,labels,embedding.weight,head.weight}" = ["_", "_"]
"*.{q,k,v,up}.weight" = ["tp", "_"]
"*.{out,down}.weight" = ["_", "tp"]
""",
    "fully_sharded": """
[mesh]
dp = 2
[shard]
"{tokens,labels,embedding.weight,head.weight}" = ["dp", "_"]
"*.{q,k,v,out,up,down}.weight" = ["dp", "_"]
"*norm.weight" = ["dp"]
""",
    "1f1b": f"""
[mesh]
pp = 2
[pipeline]
axis = "pp"
micro_batches = {MICRO_BATCHES}
schedule = "1f1b"
batch = ["tokens", "labels"]
cuts = ["x{LAYERS // 2}"]
""",
}


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH, 1e-6), nn.RMSNorm(WIDTH, 1e-6)
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH, bias=False), nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        q, k, v = (each(normed).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for each in (self.q, self.k, self.v))
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.mlp_norm(x))))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm, self.head = nn.RMSNorm(WIDTH, 1e-6), nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.embedding(tokens))))


def block_text(layer: int) -> str:
    weights = f"%blocks.{layer}"
    heads = "".join(
        f"""
  %{name}_rows{layer} = matmul(%normed{layer}, {weights}.{name}.weight, transpose_b = true)
  %{name}_heads{layer} = reshape(%{name}_rows{layer}, shape = [B, S, {HEADS}, {HEAD_WIDTH}])
  %{name}{layer} = transpose(%{name}_heads{layer}, perm = [0, 2, 1, 3])"""
        for name in "qkv"
    )
    return f"""
  %normed{layer} = rms_norm(%x{layer}, {weights}.attention_norm.weight){heads}
  %mixed{layer} = attention(%q{layer}, %k{layer}, %v{layer}, %mask)
  %turned{layer} = transpose(%mixed{layer}, perm = [0, 2, 1, 3])
  %merged{layer} = reshape(%turned{layer}, shape = [B, S, {WIDTH}])
  %attended{layer} = matmul(%merged{layer}, {weights}.out.weight, transpose_b = true)
  %y{layer} = add(%x{layer}, %attended{layer})
  %y_normed{layer} = rms_norm(%y{layer}, {weights}.mlp_norm.weight)
  %up{layer} = matmul(%y_normed{layer}, {weights}.up.weight, transpose_b = true)
  %active{layer} = gelu(%up{layer})
  %down{layer} = matmul(%active{layer}, {weights}.down.weight, transpose_b = true)
  %x{layer + 1} = add(%y{layer}, %down{layer})"""


def text(model: Transformer) -> str:
    """The model in irc's text, with an argument for each of its parameters."""
    parameters = "".join(f", %{name}: f32{list(weight.shape)}" for name, weight in model.named_parameters())
    return f"""func transformer(%tokens: i64[B, S]{parameters}) {{
  %hidden = full(shape = [S, S], value = -inf, dtype = f32)
  %mask = triu(%hidden, diagonal = 1)
  %x0 = embedding(%tokens, %embedding.weight){"".join(map(block_text, range(LAYERS)))}
  %final = rms_norm(%x{LAYERS}, %norm.weight)
  %logits = matmul(%final, %head.weight, transpose_b = true)
  return %logits
}}
"""


def examples() -> dict[str, Tensor]:
    """Two batches, which the model soon begins to learn by heart, so that a wrong gradient shows in the loss."""
    tokens = torch.randint(VOCABULARY, (2 * BATCH, LENGTH + 1), generator=torch.Generator().manual_seed(1))
    return {"tokens": tokens[:, :-1].contiguous(), "labels": tokens[:, 1:].contiguous()}
