//! Lays text out for a terminal. Everything is cleaned on the way in, so stored text cannot drive the terminal.

use std::io::{IsTerminal, Write};

use anyhow::Result;

use crate::text::one_line;

#[derive(Clone, Copy)]
pub enum Style {
    Plain,
    Bold,
    Dim,
    Red,
    Yellow,
    Green,
}

pub struct Page {
    text: String,
    width: usize,
    has_colour: bool,
}

fn clean(text: &str) -> String {
    one_line(text, 4000)
}

impl Page {
    pub fn for_stdout() -> Self {
        let is_terminal = std::io::stdout().is_terminal();
        let columns = terminal_size::terminal_size_of(std::io::stdout()).map_or(120, |(width, _)| usize::from(width.0));
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        // An older Windows console has to be asked.
        let has_colour = is_terminal && !is_unwanted && anstyle_query::windows::enable_ansi_colors() != Some(false);
        Self { text: String::new(), width: columns.clamp(30, 160), has_colour }
    }

    fn styled(&self, style: Style, text: &str) -> String {
        let code = match style {
            Style::Bold => "1",
            Style::Dim => "2",
            Style::Red => "1;31",
            Style::Yellow => "1;33",
            Style::Green => "32",
            Style::Plain => return text.to_owned(),
        };
        if self.has_colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    /// Styled pieces side by side, moving to a new line between pieces where needed.
    pub fn pieces(&mut self, indent: usize, pieces: &[(Style, String)]) {
        let mut used = 0;
        for (style, piece) in pieces.iter().filter(|(_, piece)| !piece.is_empty()) {
            let piece = clean(piece);
            if used > 0 && used + 2 + piece.chars().count() > self.width {
                self.blank();
                used = 0;
            }
            if indent + piece.chars().count() > self.width {
                self.item(indent, "", *style, &piece);
                self.text.pop();
                used = self.width;
                continue;
            }
            let gap = if used == 0 { indent } else { 2 };
            self.text += &format!("{:gap$}{}", "", self.styled(*style, &piece));
            used += gap + piece.chars().count();
        }
        self.blank();
    }

    pub fn heading(&mut self, title: &str) {
        self.blank();
        self.pieces(2, &[(Style::Bold, title.to_owned())]);
    }

    pub fn paragraph(&mut self, indent: usize, text: &str) {
        self.item(indent, "", Style::Plain, text);
    }

    /// A paragraph that hangs from a marker such as `1.`.
    pub fn item(&mut self, indent: usize, marker: &str, style: Style, text: &str) {
        let hang = indent + marker.chars().count();
        let options = textwrap::Options::new(self.width.saturating_sub(hang).max(20))
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (number, line) in textwrap::wrap(&clean(text), options).iter().enumerate() {
            self.text += &format!("{:>hang$}{}\n", if number == 0 { marker } else { "" }, self.styled(style, line));
        }
    }

    /// Never wrapped, so that it can be copied.
    pub fn command(&mut self, indent: usize, command: &str) {
        self.text += &format!("{:indent$}{}\n", "", self.styled(Style::Green, &clean(command)));
    }

    /// Aligned columns, of which the last wraps. Where that leaves it too narrow, it goes below its row.
    pub fn table(&mut self, indent: usize, rows: &[Vec<String>]) {
        let columns = rows.first().map_or(0, |row| row.len() - 1);
        let widths: Vec<usize> = (0..columns)
            .map(|column| rows.iter().map(|row| clean(&row[column]).chars().count()).max().unwrap_or(0))
            .collect();
        let is_roomy = indent + widths.iter().map(|width| width + 2).sum::<usize>() + 30 <= self.width;
        for row in rows {
            let lead: String =
                row.iter().zip(&widths).map(|(cell, width)| format!("{:<width$}  ", clean(cell))).collect();
            match &row[columns] {
                last if last.is_empty() => self.text += &format!("{:indent$}{}\n", "", lead.trim_end()),
                last if is_roomy => self.item(indent, &lead, Style::Plain, last),
                last => {
                    if !lead.trim().is_empty() {
                        self.paragraph(indent, &lead);
                    }
                    self.paragraph(indent + 2, last);
                }
            }
        }
    }

    pub fn print(self) -> Result<()> {
        Ok(std::io::stdout().lock().write_all(self.text.as_bytes())?)
    }
}
