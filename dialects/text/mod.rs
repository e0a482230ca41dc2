//! The text format.

/// Whether the word can name a symbol, a mesh or an axis.
pub fn is_symbol_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !["inf", "nan", "true", "false"].contains(&word)
        && crate::ir::ElementType::from_name(word).is_none()
}
