//! The equations of `einsum`, as NumPy writes them.

use std::fmt;

use crate::{Result, ensure};

/// One ASCII letter for each dim.
pub(super) type Labels = Vec<u8>;

/// The length of a table with an entry for each label.
pub(super) const LABEL_VALUES: usize = 128;

/// An equation whose ellipses have been given letters.
pub(super) struct Equation {
    pub operands: Vec<Labels>,
    pub result: Labels,
    /// The letters whose dims broadcast even if only the run shows that they are 1: those of the ellipsis.
    pub broadcast: Labels,
}

impl Equation {
    /// Whether some letter is summed over.
    pub fn sums(&self) -> bool {
        self.operands.iter().flatten().any(|label| !self.result.contains(label))
    }

    pub(super) fn parse(text: &str, ranks: &[usize]) -> Result<Self> {
        let text: String = text.split_whitespace().collect();
        let (inputs, output) = text.split_once("->").map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
        let terms = inputs.split(',').map(split_at_ellipsis).collect::<Result<Vec<_>>>()?;
        ensure!(
            terms.len() == ranks.len(),
            Invalid,
            "the equation has {} terms for {} operands",
            terms.len(),
            ranks.len()
        );
        let mut spare = Vec::new();
        for (&(before, after), &rank) in terms.iter().zip(ranks) {
            let named = before.len() + after.map_or(0, str::len);
            let fits = named == rank || (after.is_some() && named < rank);
            ensure!(fits, Invalid, "a term of the equation names {named} dims, but its operand has {rank}");
            spare.push(rank - named);
        }
        let most = spare.iter().copied().max().unwrap_or(0);
        let unused = (b'a'..=b'z').chain(b'A'..=b'Z').filter(|letter| !text.as_bytes().contains(letter));
        let broadcast: Labels = unused.take(most).collect();
        ensure!(broadcast.len() == most, Unsupported, "the equation has more than 52 loops");
        let spelled = |(before, after): (&str, Option<&str>), spare: usize| {
            [before.as_bytes(), after.map_or(&[][..], |_| &broadcast[most - spare..]), after.unwrap_or("").as_bytes()]
                .concat()
        };
        let operands: Vec<Labels> = terms.into_iter().zip(spare).map(|(term, spare)| spelled(term, spare)).collect();
        let result = match output {
            Some(output) => spelled(split_at_ellipsis(output)?, most),
            None => {
                let once =
                    |letter: &u8| letter.is_ascii_alphabetic() && inputs.matches(char::from(*letter)).count() == 1;
                broadcast.iter().copied().chain((b'A'..=b'z').filter(once)).collect()
            }
        };
        for (at, label) in result.iter().enumerate() {
            let letter = char::from(*label);
            ensure!(!result[..at].contains(label), Invalid, "the equation's result names `{letter}` twice");
            ensure!(
                operands.iter().any(|labels| labels.contains(label)),
                Invalid,
                "no operand of the equation has `{letter}`"
            );
        }
        Ok(Self { operands, result, broadcast })
    }
}

/// The letters before an ellipsis, and if there is one, those after it.
fn split_at_ellipsis(term: &str) -> Result<(&str, Option<&str>)> {
    let (before, after) = term.split_once("...").map_or((term, None), |(before, after)| (before, Some(after)));
    let letters = before.bytes().chain(after.unwrap_or("").bytes()).all(|byte| byte.is_ascii_alphabetic());
    ensure!(letters, Invalid, "`{term}` in the equation must be letters, with at most one `...`");
    Ok((before, after))
}

impl fmt::Display for Equation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}->{}", self.operands.join(&b',').escape_ascii(), self.result.escape_ascii())
    }
}
