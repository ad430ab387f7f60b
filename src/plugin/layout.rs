//! Text for people: prose in 100 columns, colour only on a terminal, and no control character from anywhere.

use std::{io::IsTerminal, time::Duration};

use clap::builder::styling::{AnsiColor, Style};
use textwrap::{Options, WordSplitter, core::display_width};

use crate::policy::{text::printable, time::brief};

const WIDTH: usize = 100;
/// A longer cell pushes the rest of its own row along, so that one odd name does not spread out the whole table.
const WIDEST_COLUMN: usize = 63;
/// Lists of nodes name this many, and count the rest.
const NAMED: usize = 10;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();

pub struct Page {
    text: String,
    has_colour: bool,
}

impl Page {
    pub fn for_stdout() -> Self {
        let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|v| v.is_empty());
        Self { text: String::new(), has_colour }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub fn say(&mut self, style: Style, text: &str) {
        self.item(style, "", text);
    }

    /// Writes `text` after `lead`. Its further lines are indented by the width of `lead`.
    pub fn item(&mut self, style: Style, lead: &str, text: &str) {
        let indent = " ".repeat(display_width(lead));
        let options = Options::new(WIDTH).word_splitter(WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&printable(text), options.initial_indent(lead).subsequent_indent(&indent)) {
            self.line(style, &line);
        }
    }

    /// Writes a command. A long one is broken with backslashes, so that it can still be pasted.
    pub fn command(&mut self, command: &str) {
        let options = Options::new(WIDTH - 2).word_splitter(WordSplitter::NoHyphenation).break_words(false);
        self.text +=
            &textwrap::wrap(&printable(command), options.initial_indent("  ").subsequent_indent("    ")).join(" \\\n");
        self.text.push('\n');
    }

    /// Writes lines that are meant to be copied, each with its own indentation.
    pub fn block(&mut self, text: &str) {
        for line in text.lines() {
            let indent = " ".repeat(line.len() - line.trim_start_matches(' ').len());
            self.line(PLAIN, &format!("  {indent}{}", printable(line)));
        }
    }

    /// Writes a table. Each row is one line, however long, so that grep finds it whole.
    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let rows = std::iter::once(header.map(str::to_owned)).chain(rows);
        let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell))).collect();
        let mut widths = [0; N];
        for row in &rows {
            for (widest, width) in widths.iter_mut().zip(row.iter().map(|cell| display_width(cell))) {
                *widest = if width <= WIDEST_COLUMN { width.max(*widest) } else { *widest };
            }
        }
        for (index, row) in rows.iter().enumerate() {
            let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            self.line(if index == 0 { STRONG } else { PLAIN }, &line);
        }
    }

    fn line(&mut self, style: Style, line: &str) {
        let style = if self.has_colour { style } else { PLAIN };
        self.text += &format!("{style}{}{style:#}\n", line.trim_end());
    }
}

pub fn age(seconds: u64) -> String {
    brief(Duration::from_secs(seconds))
}

pub fn some_of(names: &[impl ToString]) -> String {
    let named = names.iter().take(NAMED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if names.len() > NAMED { format!("{named} and {} more", names.len() - NAMED) } else { named }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_of_a_table_is_one_line_without_control_characters() {
        let mut page = Page { text: String::new(), has_colour: false };
        let (long_name, long_reason) = ("n".repeat(90), "word ".repeat(60));
        page.table(
            ["NODE", "WHY"],
            [[long_name.clone(), long_reason.clone()], ["short".into(), "a\x1b[2J\r\nb\u{202e}".into()]],
        );
        assert_eq!(page.finish(), format!("NODE   WHY\n{long_name}  {}\nshort  a[2J b\n", long_reason.trim()));
    }
}
