//! Programs written for other compilers. `python/tests/test_jax.py` has XLA run them, and random programs take both ways.

#[cfg(feature = "mlir")]
mod linalg;
mod stablehlo;
