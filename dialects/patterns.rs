//! Patterns for the names of values, as plans and `--wrt` take them.

use aho_corasick::AhoCorasick;
use globset::{GlobBuilder, GlobMatcher};
use indexmap::IndexMap;

use crate::{Result, ensure, error};

/// A much longer pattern is beyond what its matcher can compile.
const LONGEST: usize = 4096;

fn matcher(pattern: &str) -> Result<GlobMatcher> {
    ensure!(pattern.len() <= LONGEST, Unsupported, "a pattern has at most {LONGEST} bytes");
    let glob = GlobBuilder::new(&without_blanks_around_choices(pattern)).backslash_escape(true).build();
    Ok(glob.map_err(|cause| error!(Syntax, "{cause}"))?.compile_matcher())
}

/// `{a, b}` as `{a,b}`. Taken as it is, the pattern would match `a` and silently miss `b`.
fn without_blanks_around_choices(pattern: &str) -> String {
    let (mut plain, mut signs, mut depth) = (String::new(), pattern.chars(), 0usize);
    while let Some(sign) = signs.next() {
        let is_at_an_edge = || plain.ends_with(['{', ',']) || signs.as_str().trim_start().starts_with([',', '}']);
        if depth > 0 && sign.is_whitespace() && is_at_an_edge() {
            continue;
        }
        plain.push(sign);
        match sign {
            '\\' => plain.extend(signs.next()),
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    plain
}

/// For each pattern, the positions of the names that it matches or spells out, such as JAX's `w['up']`. A pattern is
/// tried only on the names that hold the rarest of its literal pieces, so thousands of patterns cost about as much as one.
pub fn matches(patterns: &[&str], names: &[&str]) -> Vec<Result<Vec<usize>>> {
    let mut holders: IndexMap<&str, Vec<usize>> =
        patterns.iter().flat_map(|pattern| literal_pieces(pattern)).map(|piece| (piece, Vec::new())).collect();
    let search = AhoCorasick::new(holders.keys()).expect("the pieces are far shorter than its limit");
    for (position, name) in names.iter().enumerate().filter(|_| !patterns.is_empty()) {
        for found in search.find_overlapping_iter(name) {
            let holders = &mut holders[found.pattern().as_usize()];
            if holders.last() != Some(&position) {
                holders.push(position);
            }
        }
    }
    let matching = |pattern: &&str| {
        let rarest = literal_pieces(pattern).map(|piece| &holders[piece]).min_by_key(|holders| holders.len());
        let (glob, mut candidates) = (matcher(pattern)?, rarest.cloned().unwrap_or_else(|| (0..names.len()).collect()));
        candidates.retain(|&position| names[position] == *pattern || glob.is_match(names[position]));
        Ok(candidates)
    };
    patterns.iter().map(matching).collect()
}

/// Pieces of text that every match holds: those between wildcards, outside all classes, choices and escapes. A slash
/// is left out, since `**/` may match nothing.
fn literal_pieces(pattern: &str) -> impl Iterator<Item = &str> {
    let (start, end) = (pattern.find(['[', '{', '\\']), pattern.rfind([']', '}', '\\']));
    let (head, tail) = match (start, end) {
        (Some(start), Some(end)) if start <= end => (&pattern[..start], &pattern[end + 1..]),
        _ => (pattern, ""),
    };
    [head, tail].into_iter().flat_map(|part| part.split(['*', '?', '/'])).filter(|piece| !piece.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn many_patterns_match_what_each_does_alone() {
        let names = ["w", "h.1.w", "h.10.w", "h.2.b", "a*b", "x/w", "/h.1/Add", "{", ""];
        let patterns =
            ["*", "h.1*", "*.w", "h.?.[wb]", "h.{1,2}.*", r"a\*b", "**/w", "*/Add", "[!h]*", r"\{", "h.[0-9]0.w", "z*"];
        for (pattern, found) in patterns.iter().zip(super::matches(&patterns, &names)) {
            let glob = super::matcher(pattern).unwrap();
            let expected: Vec<usize> = (0..names.len()).filter(|&at| glob.is_match(names[at])).collect();
            assert_eq!(found.unwrap(), expected, "{pattern}");
        }
    }
}
