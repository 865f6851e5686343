//! Places in a text, and errors that point at them.

use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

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
    pub fn file(name: &str, text: &str) -> Rc<Self> {
        // Ron ends a comment only at a line feed.
        let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
        Rc::new(Self { name: name.to_owned(), text, has_lines: true })
    }

    pub fn argument(name: &str, text: &str) -> Rc<Self> {
        Rc::new(Self { name: name.to_owned(), text: format!("{text}\n"), has_lines: false })
    }
}

#[derive(Clone)]
pub(super) struct Place {
    pub source: Rc<Source>,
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
        let Source { name, text, has_lines } = &*self.source;
        if !has_lines {
            return Error::Input(format!("{name}: {problem}"));
        }
        let (before, after) = text.split_at(self.range.start);
        let line = 1 + before.matches('\n').count();
        let before = before.rsplit('\n').next().unwrap_or("");
        let column = 1 + before.chars().count();
        let before: String = before.chars().skip((column - 1).saturating_sub(REACH)).collect();
        let after: String = after.lines().next().unwrap_or("").chars().take(REACH).collect();
        let (shown, indent) = (printable(&(before.clone() + &after)), before.chars().count());
        Error::Input(format!("{name}:{line}:{column}: {problem}\n  | {shown}\n  | {:indent$}^", ""))
    }
}

/// Keeps a file's control characters from acting on the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
