//! Keeps the manual's links whole, and its guides short.

use std::fs;
use std::path::{Path, PathBuf};

const GUIDES: [&str; 2] = ["docs/user-guide.md", "docs/admin-guide.md"];
const MOST_WORDS_IN_GUIDES: usize = 7_000;

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(page).unwrap()
}

/// A page without its code blocks, whose comments would pass for headings.
fn prose(page: &Path) -> String {
    read(page).split("```").step_by(2).collect()
}

/// The anchor that GitHub gives a line, if it is a heading.
fn anchor(line: &str) -> Option<String> {
    let title = line.strip_prefix('#')?.trim_start_matches('#').trim();
    let mut anchor = title.to_lowercase().replace(' ', "-");
    anchor.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
    Some(anchor)
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, heading) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.with_file_name(file),
    };
    let has_heading = |text: String| text.lines().filter_map(anchor).any(|it| it == heading);
    target.exists() && (heading.is_empty() || has_heading(prose(&target)))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let docs = glob::glob("docs/**/*.md").unwrap().map(Result::unwrap);
    let pages: Vec<PathBuf> = docs.chain(["README.md".into()]).collect();
    assert!(pages.len() > GUIDES.len());

    let mut broken = Vec::new();
    for page in pages {
        let text = prose(&page);
        let links = text.split("](").skip(1);
        for link in links.filter_map(|rest| rest.split(')').next()) {
            if !link.contains("://") && !leads_somewhere(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_guides_are_short() {
    let words = GUIDES.map(|guide| read(guide).split_whitespace().count());
    assert!(
        words.iter().sum::<usize>() < MOST_WORDS_IN_GUIDES,
        "move details to docs/reference: {words:?}"
    );
}
