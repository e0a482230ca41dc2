//! Short patterns for sets of names. Equal layers differ in a number, so a pattern puts a wildcard in its place.

use indexmap::{IndexMap, IndexSet};
use irc_dialects::patterns::matches;
use rustc_hash::FxHashSet;

/// A name cut into runs of digits and runs of anything else.
fn runs(name: &str) -> Vec<&str> {
    let mut runs = Vec::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|next: char| next.is_ascii_digit() != first.is_ascii_digit()).unwrap_or(rest.len());
        runs.push(&rest[..length]);
        rest = &rest[length..];
    }
    runs
}

/// Names that differ only in their numbers, in the order in which they first appear.
fn families<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Vec<&'a str>> {
    let mut families: IndexMap<Vec<Option<&str>>, Vec<&str>> = IndexMap::new();
    for name in names {
        let words = runs(name).into_iter().map(|run| Some(run).filter(|run| !run.as_bytes()[0].is_ascii_digit()));
        families.entry(words.collect()).or_default().push(name);
    }
    families.into_values().collect()
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for sign in text.chars() {
        if "*?[]{}\\".contains(sign) {
            escaped.push('\\');
        }
        escaped.push(sign);
    }
    escaped
}

/// Digits in a pattern, such as `7`, `[1-6]` or `[024]`.
fn one_of(digits: &[u8]) -> String {
    let (first, last) = (digits[0] as char, digits[digits.len() - 1] as char);
    match digits.len() {
        1 => first.into(),
        count if count > 2 && last as usize - first as usize + 1 == count => format!("[{first}-{last}]"),
        _ => format!("[{}]", String::from_utf8_lossy(digits)),
    }
}

/// A pattern for just these numbers, such as `{[1-9],[1-6][0-9],7[0-8]}` for those from 1 to 78.
fn listing(numbers: &IndexSet<&str>) -> String {
    let mut pieces: Vec<(&str, String)> = numbers.iter().map(|&number| (number, String::new())).collect();
    pieces.sort_by_key(|&(number, _)| (number.len(), number));
    // From the right, the digits that stand between equal heads and equal tails become one class.
    while pieces.iter().any(|(head, _)| !head.is_empty()) {
        let mut classes: IndexMap<(&str, String), Vec<u8>> = IndexMap::new();
        for (head, tail) in pieces {
            let (rest, last) = head.split_at(head.len().saturating_sub(1));
            classes.entry((rest, tail)).or_default().extend(last.bytes());
        }
        let joined = |((head, tail), digits): ((_, String), Vec<u8>)| {
            (head, if digits.is_empty() { tail } else { one_of(&digits) + &tail })
        };
        pieces = classes.into_iter().map(joined).collect();
    }
    let pieces: Vec<String> = pieces.into_iter().map(|(_, tail)| tail).collect();
    if let [only] = &pieces[..] { only.clone() } else { format!("{{{}}}", pieces.join(",")) }
}

/// For each run of a family's names, the different texts that it has.
fn variants<'a>(family: &[&'a str]) -> Vec<IndexSet<&'a str>> {
    let members: Vec<Vec<&str>> = family.iter().map(|name| runs(name)).collect();
    (0..members[0].len()).map(|at| members.iter().map(|member| member[at]).collect()).collect()
}

/// Patterns that match all of a family, the shortest first. Each may match more.
fn covers(variants: &[IndexSet<&str>]) -> [String; 3] {
    let mut covers = [const { String::new() }; 3];
    for texts in variants {
        let pieces = match texts.len() {
            1 => [escaped(texts[0]), escaped(texts[0]), escaped(texts[0])],
            _ => ["*".into(), "[0-9]*".into(), listing(texts)],
        };
        covers.iter_mut().zip(pieces).for_each(|(cover, piece)| cover.push_str(&piece));
    }
    covers
}

/// A few keys of a plan that together match exactly the `wanted` names among `all`.
pub fn patterns(wanted: &[&str], all: &[&str]) -> Vec<String> {
    let is_wanted: FxHashSet<&str> = wanted.iter().copied().collect();
    // A key that is a value's name is no pattern.
    let is_exact = |cover: &String| {
        let found = || matches(&[cover], all).remove(0);
        !all.contains(&&**cover) && found().is_ok_and(|found| found.iter().all(|&at| is_wanted.contains(all[at])))
    };
    let mut patterns = Vec::new();
    let mut open: Vec<Vec<&str>> = families(wanted.iter().copied()).into_iter().rev().collect();
    while let Some(family) = open.pop() {
        let variants = variants(&family);
        let varying = (0..variants.len()).filter(|&at| variants[at].len() > 1);
        let Some(narrowest) = varying.min_by_key(|&at| variants[at].len()) else {
            patterns.push(family[0].to_owned());
            continue;
        };
        match covers(&variants).into_iter().find(is_exact) {
            Some(cover) => patterns.push(cover),
            // Some numbers tell the parts of a layer apart, as in `w1` and `w2`. Those take the fewest values.
            None => open.extend(variants[narrowest].iter().rev().map(|&number| {
                family.iter().copied().filter(|name| runs(name)[narrowest] == number).collect::<Vec<_>>()
            })),
        }
    }
    patterns
}

#[cfg(test)]
mod tests {
    use super::patterns;

    #[test]
    fn a_pattern_matches_no_other_name() {
        let all = ["h.0.w1", "h.1.w1", "h.12.w1", "h.0.w2", "x0", "x1", "x_in", "a[0]", "a[1]", "b"];
        assert_eq!(patterns(&["h.0.w1", "h.1.w1", "h.12.w1", "b"], &all), ["h.*.w1", "b"]);
        assert_eq!(patterns(&["h.0.w1", "h.12.w1"], &all), ["h.{0,12}.w1"]);
        assert_eq!(patterns(&["x0", "x1"], &all), ["x[0-9]*"]);
        assert_eq!(patterns(&["a[0]", "a[1]"], &all), [r"a\[*\]"]);
        assert_eq!(patterns(&["h.1.w1", "h.0.w2"], &all), ["h.1.w1", "h.0.w2"]);
    }

    #[test]
    fn layers_between_the_first_and_the_last_are_a_range() {
        let all: Vec<String> = (0..80).flat_map(|layer| [format!("l{layer}.n1"), format!("l{layer}.n2")]).collect();
        let all: Vec<&str> = all.iter().map(String::as_str).collect();
        assert_eq!(patterns(&all[2..157], &all), ["l{[1-9],[1-6][0-9],7[0-8]}.n1", "l{[1-9],[1-6][0-9],7[0-7]}.n2"]);
    }
}
