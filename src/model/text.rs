//! Wording helpers for text that leaves the program.

/// One line of printable ASCII, so that foreign text cannot forge a log record or steer a terminal.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            ' '..='~' => line.push(character),
            _ => line.extend(character.escape_default()),
        }
    }
    line
}

/// "1 GPU", "8 GPUs".
pub fn counted<N: std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let ending = if count == N::from(1) { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_non_ascii_are_escaped() {
        assert_eq!(printable("a\n\x1b[2Jé'"), r"a\n\u{1b}[2J\u{e9}'");
    }
}
