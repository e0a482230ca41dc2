"""The training step of a small transformer, in plain JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, HEADS, VOCABULARY = 256, 8, 1024
LEARNING_RATE = 0.05

Params = dict[str, Any]


def initial_params(depth: int) -> Params:
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return random.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)

    def layer() -> Params:
        attention = {name: matrix(WIDTH, WIDTH) for name in ("query", "key", "value", "output")}
        return attention | {"up": matrix(WIDTH, 4 * WIDTH), "down": matrix(4 * WIDTH, WIDTH)}

    layers = [layer() for _ in range(depth)]
    return {"embedding": matrix(VOCABULARY, WIDTH), "layers": layers, "head": matrix(WIDTH, VOCABULARY)}


def normalised(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def attention(layer: Params, x: jax.Array) -> jax.Array:
    batch, length, _ = x.shape
    q, k, v = ((x @ layer[name]).reshape(batch, length, HEADS, -1) for name in ("query", "key", "value"))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e9))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ layer["output"]


def loss(params: Params, tokens: jax.Array, labels: jax.Array) -> jax.Array:
    x = params["embedding"][tokens]
    for layer in params["layers"]:
        x += attention(layer, normalised(x))
        x += jax.nn.gelu(normalised(x) @ layer["up"]) @ layer["down"]
    log_probabilities = jax.nn.log_softmax(normalised(x) @ params["head"])
    return -jnp.mean(jnp.take_along_axis(log_probabilities, labels[..., None], axis=-1))


def step(params: Params, tokens: jax.Array, labels: jax.Array) -> tuple[jax.Array, Params]:
    value, gradients = jax.value_and_grad(loss)(params, tokens, labels)
    return value, jax.tree.map(lambda param, gradient: param - LEARNING_RATE * gradient, params, gradients)
