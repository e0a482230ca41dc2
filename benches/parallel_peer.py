"""One of two processes that train the small transformer with PyTorch's own parallelism, over gloo.

The second prints what `irc train --json` does.
"""

import argparse
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from parallel_model import BATCH, LAYERS, MICRO_BATCHES, Transformer, examples
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

Backward = Callable[[Tensor, Tensor], float]
"""Adds the gradients of a batch, and gives its loss."""
Parallelised = tuple[Iterable[nn.Parameter], Backward]


def loss_of(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


def tensor(model: Transformer, rank: int) -> Parallelised:
    mesh = init_device_mesh("cpu", (2,))
    columns = {name: ColwiseParallel() for name in ("q", "k", "v", "up")}
    for block in model.blocks:
        parallelize_module(block, mesh, {**columns, "out": RowwiseParallel(), "down": RowwiseParallel()})

    def backward(tokens: Tensor, labels: Tensor) -> float:
        loss = loss_of(model(tokens), labels)
        loss.backward()
        return loss.item()

    return model.parameters(), backward


def fully_sharded(model: Transformer, rank: int) -> Parallelised:
    mesh = init_device_mesh("cpu", (2,))
    for module in (*model.blocks, model):
        # irc too keeps what it has gathered until the way back, unless memory is short.
        fully_shard(module, mesh=mesh, reshard_after_forward=False)

    def backward(tokens: Tensor, labels: Tensor) -> float:
        loss = loss_of(model(tokens.chunk(2)[rank]), labels.chunk(2)[rank])
        loss.backward()
        dist.all_reduce(total := loss.detach())
        return total.item() / 2

    return model.parameters(), backward


def pipelined(model: Transformer, rank: int) -> Parallelised:
    blocks = list(model.blocks)
    layers = [[model.embedding, *blocks[: LAYERS // 2]], [*blocks[LAYERS // 2 :], model.norm, model.head]]
    stage = nn.Sequential(*layers[rank])
    schedule = Schedule1F1B(PipelineStage(stage, rank, 2, torch.device("cpu")), MICRO_BATCHES, loss_of)

    def backward(tokens: Tensor, labels: Tensor) -> float:
        losses: list[Tensor] = []
        if rank == 0:
            schedule.step(tokens)
        else:
            schedule.step(target=labels, losses=losses, return_outputs=False)
        return sum(loss.item() for loss in losses) / MICRO_BATCHES

    return stage.parameters(), backward


WAYS = {"tensor": tensor, "fully_sharded": fully_sharded, "1f1b": pipelined}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", choices=WAYS)
    parser.add_argument("rank", type=int, choices=(0, 1))
    parser.add_argument("meeting", type=Path, help="a new file, by which the two processes find each other")
    parser.add_argument("--steps", type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", args.meeting.absolute().as_uri(), rank=args.rank, world_size=2)

    parameters, backward = WAYS[args.plan](Transformer(), args.rank)
    # The fused Adam is PyTorch's fastest, but takes no group that mixes DTensors with others.
    groups: dict[bool, list[nn.Parameter]] = {}
    for parameter in parameters:
        groups.setdefault(isinstance(parameter, DTensor), []).append(parameter)
    optimizer = torch.optim.Adam([{"params": group} for group in groups.values()], fused=True)
    batches = list(zip(*(array.split(BATCH) for array in examples().values()), strict=True))
    for step in range(args.steps):
        optimizer.zero_grad()
        loss = backward(*batches[step % len(batches)])
        optimizer.step()
        if args.rank == 1:
            print(json.dumps({"step": step + 1, "loss": loss}), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
