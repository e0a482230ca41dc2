//! Checkpoints: the blocks of a training run's state, with an index.
