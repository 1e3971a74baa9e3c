//! Holds the sample configuration and the manual to the code.

use std::collections::BTreeSet;
use std::path::Path;

use super::Config;

const SAMPLE: &str = include_str!("../../../etc/gpuvet.toml");
const MANUAL: &str = include_str!("../../../docs/reference/configuration.md");
const UNSET: &str = "unset";

fn read(text: &str) -> Config {
    Config::from_text(text, Path::new("gpuvet.toml"), "n1")
        .unwrap_or_else(|error| panic!("{error}"))
}

/// Every setting, such as `paths.state-dir`. The error for an unknown key lists the known ones.
fn keys_in_the_code() -> BTreeSet<String> {
    fn known(section: &str) -> Vec<String> {
        let error = toml::from_str::<Config>(&format!("{section}no-such-key = 0")).unwrap_err();
        let names = error.message().strip_prefix("unknown field `no-such-key`");
        let quoted = names.unwrap_or_default().split('`').skip(1).step_by(2);
        quoted.map(|name| format!("{section}{name}")).collect()
    }
    let settings_in = |name: String| match known(&format!("{name}.")) {
        keys if keys.is_empty() => vec![name],
        keys => keys,
    };
    let mut keys: BTreeSet<String> = known("").into_iter().flat_map(settings_in).collect();
    // It is valid only inside an entry of `nodes`.
    assert!(keys.remove("match"));
    keys
}

fn keys_in(text: &str) -> BTreeSet<String> {
    let table: toml::Table = text.parse().unwrap();
    let settings_in = |(name, value): (String, toml::Value)| match value.as_table() {
        Some(section) => section.keys().map(|key| format!("{name}.{key}")).collect(),
        None => vec![name],
    };
    table.into_iter().flat_map(settings_in).collect()
}

/// The sample with `#key` switched on, and if asked `##key` too.
fn uncommented(with_examples: bool) -> String {
    let switch_on = |line: &'static str| match line.strip_prefix("##") {
        Some(example) if with_examples => example,
        Some(_) => line,
        None => {
            let setting = line.strip_prefix('#').filter(|rest| !rest.starts_with(' '));
            setting.unwrap_or(line)
        }
    };
    itertools::join(SAMPLE.lines().map(switch_on), "\n")
}

/// The rows of the manual's tables of keys, as key and default.
fn manual() -> impl Iterator<Item = (&'static str, &'static str)> {
    let (_, from_keys) = MANUAL.split_once("\n## Keys\n").unwrap();
    let section = from_keys.split("\n## ").next().unwrap();
    section.lines().filter_map(|line| {
        let mut cells = line.strip_prefix("| `")?.split('|');
        let mut cell = || Some(cells.next()?.trim().trim_matches('`'));
        Some((cell()?, cell()?))
    })
}

#[test]
fn the_sample_shows_the_defaults() {
    assert_eq!(read(SAMPLE), Config::default());
    assert_eq!(read(&uncommented(false)), Config::default());
}

#[test]
fn the_sample_names_every_key_and_its_examples_are_valid() {
    let everything = uncommented(true);
    assert_eq!(keys_in(&everything), keys_in_the_code());
    assert_ne!(read(&everything), Config::default());
}

#[test]
fn the_manual_gives_every_key_with_its_default() {
    let listed: BTreeSet<String> = manual().map(|(key, _)| key.to_owned()).collect();
    assert_eq!(listed, keys_in_the_code());

    let defaults: String = manual()
        .filter(|(_, default)| *default != UNSET)
        .map(|(key, default)| format!("{key} = {default}\n"))
        .collect();
    assert_eq!(read(&defaults), Config::default());
    assert_eq!(keys_in(&defaults), keys_in(&uncommented(false)));
}
