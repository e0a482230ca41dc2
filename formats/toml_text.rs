//! What plans and cluster files share as TOML.

use irc_dialects::internal::*;
use irc_dialects::{Result, error};
use serde::de::DeserializeOwned;

/// An error has an offset into the text.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text)
        .map_err(|cause| error!(Syntax, "{}", cause.message()).at(cause.span().map_or(0, |span| span.start)))
}

/// Any text as a string or a key.
pub fn quoted(text: &str) -> String {
    // JSON's escapes are all TOML's too, but for the one control character that JSON leaves bare.
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// An array of strings.
pub fn quoted_list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: Vec<String> = texts.into_iter().map(|text| quoted(text.as_ref())).collect();
    format!("[{}]", items.join(", "))
}
