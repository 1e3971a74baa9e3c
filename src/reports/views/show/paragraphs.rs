//! Prose under labels, wrapped to fit a terminal or a ticket.

use std::fmt;

use textwrap::{Options, WordSplitter};

use crate::model::printable;
use crate::reports::style::FAINT;

const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 15;
const INDENT: &str = "  ";

pub struct Paragraphs<'a, 'f>(&'a mut fmt::Formatter<'f>);

impl<'a, 'f> Paragraphs<'a, 'f> {
    pub fn new(f: &'a mut fmt::Formatter<'f>) -> Self {
        Self(f)
    }

    /// With no text, the label is left out too.
    pub fn text(&mut self, label: &str, text: &str) -> fmt::Result {
        self.write(label, text, ["", ""])
    }

    pub fn list(&mut self, label: &str, items: &[String]) -> fmt::Result {
        if let [only] = items {
            return self.text(label, only);
        }
        let mut label = Some(label);
        let mut items = items.iter();
        items.try_for_each(|item| self.write(label.take().unwrap_or(""), item, ["- ", "  "]))
    }

    fn write(&mut self, mut label: &str, text: &str, [first, rest]: [&str; 2]) -> fmt::Result {
        // A command or an identifier has to stay whole, to be copied.
        let options = Options::new(WIDTH - LABEL_WIDTH - INDENT.len())
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false)
            .initial_indent(first)
            .subsequent_indent(rest);
        for line in textwrap::fill(&printable(text), options).lines() {
            writeln!(self.0, "{INDENT}{FAINT}{label:LABEL_WIDTH$}{FAINT:#}{line}")?;
            label = "";
        }
        Ok(())
    }
}
