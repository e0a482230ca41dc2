//! What a `fusion.group` records of itself.

use irc_dialects::fusion::Kind;
use irc_dialects::ir::{Attr, Op};

pub fn kind(group: &Op) -> &'static str {
    Kind::of(&group.attrs).map_or("", Kind::name)
}

/// The steps of fusion that made a group.
pub fn tracker(group: &Op) -> Vec<String> {
    let Some(Attr::List(steps)) = group.attrs.get("tracker") else { return Vec::new() };
    steps.iter().filter_map(|step| if let Attr::Text(text) = step { Some(text.to_string()) } else { None }).collect()
}
