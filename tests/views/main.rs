//! `gpuvet links`, `topo`, `fabric`, `explain` and `bundle`, on simulated nodes.

mod bundle;
mod explain;
mod fabric;
mod links;
mod rack;
mod snapshots;
mod topo;

const VIEWS: [&str; 3] = ["links", "topo", "fabric"];

/// A line break, a terminal's escape sequence, and a character that reverses the text after it.
const HOSTILE: &str = "x\nFORGED\x1b[2J\u{202e}";

/// Asserts that the output has these words in a row, however they are spaced or wrapped.
#[track_caller]
fn assert_shows(output: &str, words: &str) {
    let spaced = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        spaced(output).contains(&spaced(words)),
        "no \"{words}\" in:\n{output}"
    );
}

#[track_caller]
fn assert_is_plain_text(output: &str) {
    let is_plain = |character| matches!(character, ' '..='~' | '\n');
    assert!(output.chars().all(is_plain), "{output:?}");
    assert!(!output.contains("\nFORGED"), "{output}");
}
