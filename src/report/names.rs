//! Short ways to name many values. Those of equal layers form a *family*: their names differ only in numbers.

use indexmap::{IndexMap, IndexSet};
use irc_dialects::Quoted;
use irc_dialects::patterns::matches;

/// More families than this are only counted.
const MOST_FAMILIES: usize = 3;

/// The numbers in a name, and the text between them.
fn pieces(name: &str) -> impl Iterator<Item = &str> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.scan(0, |start, run| Some(&name[std::mem::replace(start, *start + run.len())..*start]))
}

/// What the names of one family share.
pub fn family(name: &str) -> String {
    pieces(name).map(|piece| if piece.starts_with(|sign: char| sign.is_ascii_digit()) { "0" } else { piece }).collect()
}

/// The names of one family, with a star for each number in which they differ.
fn starred(names: &[&str], written: fn(&str) -> String) -> String {
    let is_shared = |at: usize, piece: &str| names.iter().all(|name| pieces(name).nth(at) == Some(piece));
    pieces(names[0])
        .enumerate()
        .map(|(at, piece)| if is_shared(at, piece) { written(piece) } else { "*".into() })
        .collect()
}

/// As in `%l*.q, %l*.k and %head`.
pub fn describe<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut families: IndexMap<String, Vec<&str>> = IndexMap::new();
    names
        .into_iter()
        .collect::<IndexSet<_>>()
        .into_iter()
        .for_each(|name| families.entry(family(name)).or_default().push(name));
    let shown = if families.len() > MOST_FAMILIES { MOST_FAMILIES - 1 } else { families.len() };
    let mut items = Vec::new();
    for names in families.values().take(shown) {
        match names.len() {
            1 | 2 => items.extend(names.iter().map(|name| format!("%{}", Quoted(name)))),
            _ if Quoted(names[0]).to_string() == names[0] => items.push(format!("%{}", starred(names, str::to_owned))),
            _ => items.push(format!("%{}", Quoted(&starred(names, str::to_owned)))),
        }
    }
    let others: usize = families.values().skip(shown).map(Vec::len).sum();
    items.extend((others > 0).then(|| format!("{others} more")));
    in_words(&items)
}

/// A key of a plan that matches just these names of one family, among `all`.
pub fn pattern(names: &[&str], all: &[&str]) -> String {
    if let [only] = names {
        return (*only).to_owned();
    }
    let short = starred(names, escaped);
    match matches(&[&short], all).remove(0) {
        Ok(found) if found.iter().all(|&at| names.contains(&all[at])) => short,
        _ => format!("{{{}}}", names.iter().map(|name| escaped(name)).collect::<Vec<_>>().join(",")),
    }
}

/// `a`, `a and b`, or `a, b and c`.
pub fn in_words(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

fn escaped(text: &str) -> String {
    text.chars().flat_map(|sign| r"*?[]{},\".contains(sign).then_some('\\').into_iter().chain([sign])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_one_item() {
        let described = |names: &str| describe(names.split(' '));
        assert_eq!(described("l0.n1 é9 l1.n1 l12.n1 é10"), r#"%l*.n1, %"é9" and %"é10""#);
        assert_eq!(described("a b c1 c2 d a"), "%a, %b and 3 more");
    }

    #[test]
    fn a_pattern_matches_just_its_names() {
        let all = ["w1", "w2", "w12", "a[0],b", "a[1],b", "l1.q", "l2.q"];
        assert_eq!(pattern(&all[5..], &all), "l*.q");
        for wanted in [0..2, 0..3, 3..5] {
            let found = matches(&[&pattern(&all[wanted.clone()], &all)], &all).remove(0).unwrap();
            assert_eq!(found, Vec::from_iter(wanted));
        }
    }
}
