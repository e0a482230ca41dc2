//! Faults that are planted in kernels, and what stands in for cuBLASLt.
