//! The one error type, and how it points into a source file.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that treat causes differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file is not well formed.
    Syntax,
    /// A program or a plan breaks a rule: types, shapes, layouts or names do not fit.
    Invalid,
    /// Valid input that asks for something irc does not do, or that exceeds a stated limit.
    Unsupported,
    /// The arrays or sizes given to a run do not fit the program.
    Input,
    /// A run failed, as when an index is out of range or memory is short.
    Run,
    /// A file could not be read or written.
    Io,
    /// A fault in irc itself.
    Internal,
}

/// A position in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The file's name, as it was given.
    pub file: String,
    /// The line, counted from 1.
    pub line: usize,
    /// The column in characters, counted from 1.
    pub column: usize,
    /// The text of that line.
    pub source_line: String,
}

/// An error, with its kind and, where it has one, its place in a source file.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    offset: Option<usize>,
    place: Option<Place>,
}

impl Error {
    /// An error with no place.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), offset: None, place: None }))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in a source file the cause lies.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// Says what was being worked on, before the message.
    #[must_use]
    pub fn context(mut self, what: impl fmt::Display) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    /// Records a byte offset into the source, unless a more precise one is known.
    #[must_use]
    pub(crate) fn at(mut self, offset: impl Into<Option<usize>>) -> Self {
        self.0.offset = self.0.offset.or(offset.into());
        self
    }

    /// Turns the recorded offset into a line and a column of `text`.
    #[must_use]
    pub(crate) fn locate(mut self, file: &str, text: &str) -> Self {
        if self.0.place.is_none()
            && let Some((before, after)) = self.0.offset.and_then(|offset| text.split_at_checked(offset))
        {
            let head = before.rsplit('\n').next().unwrap_or("").trim_start_matches('\u{feff}');
            self.0.place = Some(Place {
                file: file.to_owned(),
                line: before.matches('\n').count() + 1,
                column: head.chars().count() + 1,
                source_line: format!("{head}{}", after.lines().next().unwrap_or("").trim_end_matches('\r')),
            });
        }
        self
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Characters shown on each side of the column; a line of inline weights can be megabytes long.
        const REACH: usize = 100;
        f.write_str(&self.message)?;
        let Some(Place { file, line, column, source_line }) = &self.place else { return Ok(()) };
        let skipped = column.saturating_sub(REACH + 1);
        let shown: String = source_line.chars().skip(skipped).take(2 * REACH).collect();
        let indent: String =
            shown.chars().take(column - 1 - skipped).map(|c| if c == '\t' { c } else { ' ' }).collect();
        let gutter = " ".repeat(line.to_string().len());
        write!(f, "\n{gutter}--> {file}:{line}:{column}\n{gutter} |\n{line} | {shown}\n{gutter} | {indent}^")
    }
}

/// Makes an [`Error`] of the named [`ErrorKind`] from a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}

/// From 0 to 1. The work grows with the product of the lengths, so only the start of a long name counts.
fn likeness(a: &str, b: &str) -> f64 {
    strsim::normalized_damerau_levenshtein(&a[..a.floor_char_boundary(128)], &b[..b.floor_char_boundary(128)])
}

/// The `count` names most like `wanted`, the nearest first.
pub fn nearest_names<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>, count: usize) -> Vec<&'a str> {
    let mut scored: Vec<_> = names.into_iter().map(|name| (likeness(wanted, name), name)).collect();
    scored.sort_by(|(score, name), (other_score, other_name)| other_score.total_cmp(score).then(name.cmp(other_name)));
    scored.dedup_by_key(|(_, name)| *name);
    scored.into_iter().take(count).map(|(_, name)| name).collect()
}

/// The end of a message about an unknown name: "; did you mean `x`?", or nothing if none is close.
pub fn did_you_mean<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    match nearest_names(wanted, names, 1).first() {
        Some(name) if likeness(wanted, name) >= 0.5 => {
            format!("; did you mean `{name}`?")
        }
        _ => String::new(),
    }
}

/// The entry of a table that has a name, or an error that lists them all. `what` says what they are.
pub fn named<T: Copy>(what: &str, name: &str, all: &[(&str, T)]) -> Result<T> {
    all.iter().find(|&&(own, _)| own == name).map(|&(_, item)| item).ok_or_else(|| {
        let names: Vec<&str> = all.iter().map(|&(own, _)| own).collect();
        let hint = did_you_mean(name, names.iter().copied());
        crate::error!(Invalid, "there is no {what} `{name}` among {}{hint}", names.join(", "))
    })
}
