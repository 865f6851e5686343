//! Places in a text, and errors that point at them.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use crate::Error;

pub(super) struct Source {
    /// A path, or a command-line argument.
    name: String,
    /// Ends in a line break, which ron needs after a last comment.
    pub text: String,
    /// An argument is its own best description, so its errors give no line.
    has_lines: bool,
}

impl Source {
    pub fn file(name: &str, text: &str) -> Arc<Self> {
        // Ron ends a comment only at a line feed.
        let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
        Arc::new(Self { name: name.to_owned(), text, has_lines: true })
    }

    pub fn argument(name: &str, text: &str) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), text: format!("{text}\n"), has_lines: false })
    }
}

#[derive(Clone)]
pub(super) struct Place {
    pub source: Arc<Source>,
    /// In bytes.
    pub range: Range<usize>,
}

impl Place {
    pub fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// The start of the text, in backticks.
    pub fn quoted(&self) -> String {
        const MOST_CHARACTERS: usize = 40;
        let shown: String =
            self.text().lines().next().unwrap_or("").chars().take(MOST_CHARACTERS).collect();
        format!(
            "`{}{}`",
            printable(&shown),
            if shown.len() < self.text().len() { "..." } else { "" }
        )
    }

    /// `file:line:column: problem`, and then the line with a mark under the place.
    pub fn refuse(&self, problem: impl Display) -> Error {
        const REACH: usize = 80;
        if !self.source.has_lines {
            return Error::Input(format!("{self}: {problem}"));
        }
        let (before, after) = self.source.text.split_at(self.range.start);
        let before = before.rsplit('\n').next().unwrap_or("");
        let hidden = before.chars().count().saturating_sub(REACH);
        let before: String = before.chars().skip(hidden).collect();
        let after: String = after.lines().next().unwrap_or("").chars().take(REACH).collect();
        let (shown, indent) = (printable(&(before.clone() + &after)), before.chars().count());
        Error::Input(format!("{self}: {problem}\n  | {shown}\n  | {:indent$}^", ""))
    }
}

/// `file:line:column`, or the argument.
impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Source { name, text, has_lines } = &*self.source;
        if !has_lines {
            return f.write_str(name);
        }
        let before = &text[..self.range.start];
        let line = 1 + before.matches('\n').count();
        let column = 1 + before.rsplit('\n').next().unwrap_or("").chars().count();
        write!(f, "{name}:{line}:{column}")
    }
}

/// Keeps a file's control characters from acting on the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
