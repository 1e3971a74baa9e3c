//! The output of tools that name a host once, above its lines.

use std::borrow::Cow;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::prefix::Prefix;
use crate::reports::fleet::pattern;

/// `clush -b` and dshbak put one of these above a list of hosts, and another below it.
static RULE: LazyLock<Regex> = LazyLock::new(|| pattern("^-{15,16}$"));

/// Headings that nothing else resembles.
static OF_A_TOOL: LazyLock<Regex> = LazyLock::new(|| {
    let ansible = r"([^ ]+) \| (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)";
    let playbook = r"(?:ok|changed|failed|fatal): \[([^ \]]+)";
    let pssh = r"\[[0-9]+\] [0-9:]{8} \[(?:SUCCESS|FAILURE)\] (?:[^ @]+@)?([^ :]+)";
    let tail = "==> (.+) <==$";
    pattern(&format!("^(?:{ansible}|{playbook}|{pssh}|{tail})"))
});

/// What salt or somebody's loop prints: a name with a digit in it, bare or as in `=== gpu017 ===`.
static OF_A_LOOP: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[A-Za-z][A-Za-z_.-]*[0-9][A-Za-z0-9_.-]*";
    let label = "(?:(?:[Hh]ost|[Nn]ode|HOST|NODE):? +)?";
    pattern(&format!(r"^[-=#*>\[ ]*{label}({name})[-=#*<\]: ]*$"))
});

pub struct Headings {
    style: Style,
    /// Whose lines these are.
    latest: Option<String>,
}

enum Style {
    Ruled { is_between_rules: bool },
    Matching(&'static Regex),
}

impl Headings {
    /// Other files are not read line by line, which would slow their search.
    pub fn if_it_has_any(first_block: &str) -> Option<Self> {
        const ROOM_FOR_A_PROMPT: usize = 3;
        let lines = || first_block.lines().map(str::trim_end);
        let is_ruled = |(above, _, below)| RULE.is_match(above) && RULE.is_match(below);
        let style = if lines().tuple_windows().any(is_ruled) {
            Style::Ruled {
                is_between_rules: false,
            }
        } else if lines().any(|line| OF_A_TOOL.is_match(line)) {
            Style::Matching(&OF_A_TOOL)
        } else if lines()
            .take(ROOM_FOR_A_PROMPT)
            .any(|line| OF_A_LOOP.is_match(line))
        {
            Style::Matching(&OF_A_LOOP)
        } else {
            return None;
        };
        Some(Self {
            style,
            latest: None,
        })
    }

    pub fn read(&mut self, line: &str) {
        let line = line.trim_end();
        let name = match &mut self.style {
            Style::Ruled { is_between_rules } if RULE.is_match(line) => {
                *is_between_rules = !*is_between_rules;
                None
            }
            // clush adds their number, as in `gpu[017-018] (2)`.
            Style::Ruled { is_between_rules } => {
                line.split_whitespace().next().filter(|_| *is_between_rules)
            }
            Style::Matching(heading) => heading
                .captures(line)
                .map(|found| found.extract::<1>().1[0]),
        };
        if let Some(name) = name {
            self.latest = Some(name.to_owned());
        }
    }

    pub fn label(&self, prefix: &mut Prefix) {
        self.latest.iter().for_each(|name| prefix.label(name));
    }
}

/// The lines of output that ansible has put on one line, or has quoted.
pub fn unwrapped(line: &str) -> Cow<'_, str> {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^ *(?:"[^"]+": )?(".*"),?$"#));
    if let Some((_, output)) = line.split_once(" | (stdout) ") {
        return output.replace(r"\n", "\n").into();
    }
    // `stdout_lines` follows, and says the same.
    if line.trim_start().starts_with(r#""stdout": "#) {
        return "".into();
    }
    let quoted = QUOTED.captures(line);
    let text = quoted.and_then(|quoted| serde_json::from_str(&quoted[1]).ok());
    text.map_or(line.into(), Cow::Owned)
}
