//! Holds `src/` to the import order in docs/architecture.md.

use std::fs;
use std::path::Path;

use regex::RegexBuilder;
use walkdir::WalkDir;

/// Each folder, and the others that it may import.
const LAYERS: [(&str, &str); 9] = [
    ("model", ""),
    ("checks", "model"),
    ("policy", "model checks"),
    ("host", "model checks"),
    ("slurm", "model checks host"),
    ("hooks", "model checks policy host slurm"),
    ("reports", "model checks policy"),
    ("cli", "model checks policy host slurm hooks reports spank"),
    ("spank", ""),
];

/// Every match of `pattern` in a folder's code, less its tests, as `file: first group`.
fn uses(folder: &str, pattern: &str) -> Vec<String> {
    let pattern = RegexBuilder::new(pattern).unicode(false).build().unwrap();
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for file in WalkDir::new(src.join(folder))
        .into_iter()
        .map(Result::unwrap)
    {
        let name = file
            .path()
            .strip_prefix(&src)
            .unwrap()
            .display()
            .to_string();
        if !name.ends_with(".rs") || name.contains("tests") || name.ends_with("documented.rs") {
            continue;
        }
        let text = fs::read_to_string(file.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        let matches = lines.flat_map(|line| pattern.captures_iter(line));
        found.extend(matches.map(|each| format!("{name}: {}", &each[1])));
    }
    found
}

#[test]
fn a_folder_imports_only_those_below_it() {
    for (folder, allowed) in LAYERS {
        let mut imports = uses(folder, r"crate::(\{|\w+)");
        let is_allowed = |import: &String| {
            let (_, other) = import.split_once(": ").unwrap();
            allowed
                .split(' ')
                .chain([folder, "testing"])
                .any(|name| name == other)
        };
        imports.retain(|import| !is_allowed(import));
        assert_eq!(imports, [""; 0]);
    }
    assert!(
        !uses("cli", r"crate::(hooks)").is_empty(),
        "the search finds nothing"
    );
}

#[test]
fn every_folder_has_its_place_in_the_order() {
    let src = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    for folder in src
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir())
    {
        let name = folder.file_name();
        assert!(
            name == "bin" || LAYERS.iter().any(|(layer, _)| name == *layer),
            "{name:?}"
        );
    }
}

#[test]
fn the_pure_folders_touch_no_file_process_or_clock() {
    let world = r"\b(fs::|std::(?:fs|process|env|thread|net|os)\b|rustix|libc\b|Instant|SystemTime|\w+::now\b|TimeZone::system)";
    for folder in ["model", "checks", "policy"] {
        assert_eq!(uses(folder, world), [""; 0]);
    }
    assert!(!uses("host", world).is_empty(), "the search finds nothing");
}

#[test]
fn what_runs_at_every_job_needs_no_large_library() {
    let large = r"\b(regex|plotters|minijinja)::";
    for (folder, _) in LAYERS
        .iter()
        .filter(|(name, _)| !["reports", "cli"].contains(name))
    {
        assert_eq!(uses(folder, large), [""; 0]);
    }
    assert!(
        !uses("reports", large).is_empty(),
        "the search finds nothing"
    );
}
