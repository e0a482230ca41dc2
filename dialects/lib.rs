//! What a program is.
