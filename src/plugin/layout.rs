//! Text for people: 100 columns, colour only on a terminal, and no control character from anywhere.

use std::{io::IsTerminal, time::Duration};

use clap::builder::styling::{AnsiColor, Style};
use textwrap::{Options, WordSplitter, core::display_width};

use crate::policy::{text::printable, time::brief};

const WIDTH: usize = 100;
/// A longer first cell gets a line of its own, so that a name is never cut and the other columns keep their room.
const WIDEST_NAME: usize = 40;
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
        let style = if self.has_colour { style } else { PLAIN };
        let indent = " ".repeat(display_width(lead));
        let options = Options::new(WIDTH).word_splitter(WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&printable(text), options.initial_indent(lead).subsequent_indent(&indent)) {
            self.text += &format!("{style}{}{style:#}\n", line.trim_end());
        }
    }

    /// Writes a command. A long one is broken with backslashes, so that it can still be pasted.
    pub fn command(&mut self, command: &str) {
        let options = Options::new(WIDTH - 2).word_splitter(WordSplitter::NoHyphenation).break_words(false);
        self.text +=
            &textwrap::wrap(&printable(command), options.initial_indent("  ").subsequent_indent("    ")).join(" \\\n");
        self.text.push('\n');
    }

    /// Writes a table whose last column wraps.
    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let rows = std::iter::once(header.map(str::to_owned)).chain(rows);
        let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell))).collect();
        let mut widths = [0; N];
        for row in &rows {
            for (widest, width) in widths.iter_mut().zip(row.iter().map(|cell| display_width(cell))) {
                *widest = if width <= WIDEST_NAME { width.max(*widest) } else { *widest };
            }
        }
        for (index, row) in rows.iter().enumerate() {
            let Some((last, cells)) = row.split_last() else { return };
            let mut lead = String::new();
            for (mut cell, width) in cells.iter().map(String::as_str).zip(widths) {
                if display_width(cell) > width {
                    self.say(PLAIN, std::mem::take(&mut cell));
                }
                lead += &format!("{cell:width$}  ");
            }
            self.item(if index == 0 { STRONG } else { PLAIN }, &lead, last);
        }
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
    fn a_table_fits_keeps_long_names_whole_and_drops_control_characters() {
        let mut page = Page { text: String::new(), has_colour: false };
        let long_name = "n".repeat(90);
        page.table(
            ["NODE", "WHY"],
            [[long_name.clone(), "word ".repeat(60)], ["short".into(), "a\x1b[2J\r\nb\u{202e}".into()]],
        );
        let text = page.finish();
        assert!(text.lines().all(|line| line.len() <= WIDTH), "{text}");
        assert!(text.starts_with(&format!("NODE   WHY\n{long_name}\n       word")), "{text}");
        assert!(text.ends_with("short  a[2J b\n"), "{text}");
    }
}
