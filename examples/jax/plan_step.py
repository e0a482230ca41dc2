"""Searches a plan for a JAX training step, runs it in JAX on eight host devices, and counts what XLA moves."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import model
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from traffic import traffic

import irc_compiler
from irc_compiler.jax import compile_with_xla, from_jax, shardings

CLUSTER = Path(__file__).with_name("cluster.toml")
STEPS = 3

Step = Callable[[model.Params, np.ndarray, np.ndarray], tuple[jax.Array, model.Params]]


def losses(step: Step, params: model.Params, tokens: np.ndarray, labels: np.ndarray) -> list[float]:
    values = []
    for _ in range(STEPS):
        value, params = step(params, tokens, labels)
        values.append(float(value))
    return values


def with_shardings(args: tuple[Any, ...], arguments: Any, results: Any) -> tuple[Step, str]:
    """The step as `jax.jit` compiles it, and its text."""
    step = jax.jit(model.step, in_shardings=arguments, out_shardings=results)
    return step, step.lower(*args).compile().as_text() or ""


def as_written_by_irc(program: irc_compiler.Program) -> tuple[Step, str]:
    """The same from irc's StableHLO, in which every value has its layout."""
    executable = compile_with_xla(program, cluster=CLUSTER)

    def step(*args: Any) -> tuple[jax.Array, model.Params]:
        value, *params = executable.run(dict(zip(executable.arguments, jax.tree.leaves(args), strict=True))).values()
        return value, jax.tree.structure(args[0]).unflatten(params)

    return step, executable.as_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=32)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--one-axis", action="store_true", help="use a mesh of one axis, which is far sooner done")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 8)

    text = np.random.default_rng(1).integers(model.VOCABULARY, size=(options.batch, options.length + 1), dtype=np.int32)
    args = (model.initial_params(options.layers), text[:, :-1], text[:, 1:])
    program = from_jax(model.step, args, results=["loss", "next_params"])
    # With no mesh the search may choose a pipeline, which XLA cannot run.
    program = program.with_plan("[mesh]\ndevices = 8\n" if options.one_axis else "[mesh]\nouter = 2\ninner = 4\n")
    search = program.search_plan(cluster=CLUSTER)
    planned = program.with_plan(search.plan)
    print(f"{search.best.summary}\n\n{search.plan}")

    mesh = Mesh(np.array(jax.devices()), ("data",))
    whole, by_rows = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("data"))
    ways = {
        "XLA's plan for a split batch": with_shardings(args, (whole, by_rows, by_rows), whole),
        "irc's plan, as jax.jit's shardings": with_shardings(
            args, *shardings(planned, model.step, args, cluster=CLUSTER)
        ),
        "irc's plan, as StableHLO": as_written_by_irc(planned),
    }
    expected = losses(jax.jit(model.step), *args)
    print(f"{'':36}{'bytes':>12}  collectives")
    for name, (step, hlo) in ways.items():
        np.testing.assert_allclose(losses(step, *args), expected, rtol=1e-4)
        moved = traffic(hlo)
        print(f"{name:36}{moved.bytes:12,}  {', '.join(f'{n} {kind}' for kind, n in moved.counts.most_common())}")
    stats = planned.run_passes("partition", cluster=CLUSTER).stats()
    print(f"{'the same plan, partitioned by irc':36}{stats['comm_bytes']:12,}")
    print(f"\nEach way gives the losses of one device: {', '.join(f'{value:.4f}' for value in expected)}")


if __name__ == "__main__":
    main()
