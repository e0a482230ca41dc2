//! Pipelines, and meshes on chosen ranks.
