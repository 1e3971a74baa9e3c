//! Reads the configuration's text, and applies this node's overrides.

use std::io;
use std::path::{Path, PathBuf};

use super::Config;
use crate::model::printable;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the configuration {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{0} is larger than 1 MiB, so it cannot be a configuration")]
    TooLarge(PathBuf),
    #[error("refusing {0}: a user other than root can write it (chown root, chmod go-w)")]
    Untrusted(PathBuf),
    #[error("{path}, line {line}: {problem}, in `{text}`")]
    Invalid {
        path: PathBuf,
        line: usize,
        problem: String,
        text: String,
    },
}

/// A problem at a byte offset in the file.
#[derive(Debug)]
struct Mistake {
    offset: usize,
    problem: String,
}

impl From<toml::de::Error> for Mistake {
    fn from(mut error: toml::de::Error) -> Self {
        // With no text to quote, the error names its key, which may be on an earlier line.
        error.set_input(None);
        Self {
            offset: error.span().map_or(0, |span| span.start),
            problem: error.to_string().trim_end().replace("\nin `", " for `"),
        }
    }
}

impl Config {
    pub fn from_text(text: &str, path: &Path, node: &str) -> Result<Self, ConfigError> {
        parse(text, node).map_err(|mistake| {
            let before = text.get(..mistake.offset).unwrap_or(text);
            let index = before.matches('\n').count();
            let line: String = text
                .lines()
                .nth(index)
                .unwrap_or_default()
                .trim()
                .chars()
                .take(120)
                .collect();
            ConfigError::Invalid {
                path: path.to_owned(),
                line: index + 1,
                problem: printable(&mistake.problem),
                text: printable(&line),
            }
        })
    }

    /// What a file with mistakes still says, so that the holds are sought where the site keeps them.
    pub fn despite_mistakes(text: &str, node: &str) -> Self {
        // Each line is parsed with all those before it.
        const MOST_LINES: usize = 1000;
        let lines = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let lines: Vec<&str> = lines.take(MOST_LINES).collect();
        let mut sound = String::new();
        for section in lines.chunk_by(|_, next| !next.starts_with('[')) {
            let mut longer = sound.clone();
            for line in section {
                let with_it = format!("{longer}{line}\n");
                match toml::from_str::<Self>(&with_it) {
                    Ok(_) => longer = with_it,
                    // Without its header, a section's keys would land in the section before.
                    Err(_) if line.starts_with('[') => break,
                    Err(_) => {}
                }
            }
            if parse(&longer, node).is_ok() {
                sound = longer;
            }
        }
        parse(&sound, node).unwrap_or_default()
    }
}

fn parse(text: &str, node: &str) -> Result<Config, Mistake> {
    let mut config: Config = toml::from_str(text)?;
    if config.hosts.is_some() {
        let offset = text.find("match").unwrap_or_default();
        return Err(Mistake {
            offset,
            problem: "`match` belongs under [[nodes]]".into(),
        });
    }

    let (mut applying, mut unmatched) = (Vec::new(), Vec::new());
    for (position, entry) in std::mem::take(&mut config.nodes).into_iter().enumerate() {
        let mistake = |problem: &str| Mistake {
            offset: entry.span().start,
            problem: problem.into(),
        };
        let hosts = entry
            .get_ref()
            .hosts
            .as_ref()
            .ok_or_else(|| mistake("`match` is missing"))?;
        if !entry.get_ref().nodes.is_empty() {
            return Err(mistake("`nodes` cannot be nested"));
        }
        if hosts.contains(node) {
            applying.push(position);
        } else {
            unmatched.push(hosts.clone());
        }
    }
    if !applying.is_empty() {
        config = with_overrides(text, &applying)?;
    }
    let mut site_checks = config.checks.site.iter();
    if let Some((name, _)) = site_checks.find(|(_, it)| it.is_on() && it.command.is_none()) {
        let header = text.find(&format!("site.{name}"));
        return Err(Mistake {
            offset: header.or(text.find(name)).unwrap_or_default(),
            problem: format!("`command` is missing for `checks.site.{name}`"),
        });
    }
    config.unmatched = unmatched;
    config.paths.fill_in(node);
    Ok(config)
}

/// Merges as plain tables, where a key that was left out differs from one set to its default.
fn with_overrides(text: &str, applying: &[usize]) -> Result<Config, toml::de::Error> {
    let mut merged: toml::Table = text.parse()?;
    let entries = merged.remove("nodes");
    for position in applying {
        if let Some(toml::Value::Table(entry)) = entries.as_ref().and_then(|all| all.get(position))
        {
            merge(&mut merged, entry);
        }
    }
    merged.remove("match");
    merged.try_into()
}

fn merge(base: &mut toml::Table, overrides: &toml::Table) {
    for (key, value) in overrides {
        match (base.get_mut(key), value) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(more)) => merge(inner, more),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::config::Budget;
    use crate::model::{Check, Class, Mode};

    fn read(text: &str, node: &str) -> Result<Config, String> {
        Config::from_text(text, Path::new("site.toml"), node).map_err(|error| error.to_string())
    }

    #[test]
    fn a_mistake_is_reported_with_file_line_and_key() {
        for (text, key) in [
            ("[expect]\nnvlnks = 18", "nvlnks"),
            ("[timeouts]\nprobe = 30", "probe"),
            ("checks.disable = [\n'eec',\n]", "checks.disable"),
            ("[xid.class]\nseventy = 'reset'", "seventy"),
            ("[paths]\nstate-dir = 'state'", "state-dir"),
            ("[paths]\nnvml-library = 'lib/nvml.so'", "nvml-library"),
            ("[timeouts]\nprobe = \"0s\"", "probe"),
            ("[drain]\ncommand = [\"page\"]", "command"),
            ("\n[checks.site.ib]\ntimeout = '1s'", "command"),
            ("[checks.site.ib]\nwhen = ['step']", "when"),
            ("[expect]\ndriver = 580.10", "driver"),
            ("[expect]\npower-limit = 700000", "power-limit"),
            ("[drain]\nbudget = \"200%\"", "budget"),
            ("[[nodes]]\nmatch = \"n[1-\"", "match"),
            ("\n[[nodes]]\nmode = \"dry-run\"", "match"),
            ("[[nodes]]\nexpect.gpu = 4\nmatch = \"elsewhere\"", "gpu"),
        ] {
            let message = read(text, "n1").unwrap_err();
            assert!(
                message.starts_with("site.toml, line 2: ") && message.contains(key),
                "{message}"
            );
        }
    }

    #[test]
    fn a_file_saved_on_windows_and_typed_in_capitals_means_the_same() {
        let clean =
            "mode = \"dry-run\"\n[checks]\ndisable = [\"ecc\"]\n[xid]\nclass.109 = \"reset\"\n";
        let typed = "\u{feff}mode = \"Dry-Run\"\r\n\r\n[checks]\r\ndisable = [\"ECC\"]\r\n[xid]\r\nclass = { 109 = \"Reset\" }";
        let config = read(typed, "n1").unwrap();
        assert_eq!(config, read(clean, "n1").unwrap());
        assert_eq!(
            (config.checks.disable[0], config.xid.class[&109]),
            (Check::Ecc, Class::Reset)
        );
    }

    #[test]
    fn a_mistake_spoils_only_its_own_line_or_section() {
        let sound = "[paths]\nstate-dir = '/shared/%n'\n";
        for mistake in [
            "[repair]\nalow = 'reset'\n",
            "[repiar]\nstate-dir = '/elsewhere'\n",
            "[drain\nbudget = 2\n",
            "[drain]\ncommand = [\n'/bin/page\n",
            "[[nodes]]\nmatch = 'n[1-'\npaths.state-dir = '/elsewhere'\n",
            "[checks]\ndisable = [\n'eec',\n]\n",
        ] {
            for text in [[sound, mistake].concat(), [mistake, sound].concat()] {
                let config = Config::despite_mistakes(&text, "n1");
                assert_eq!(config.paths.state_dir, Path::new("/shared/n1"), "{text}");
            }
        }
    }

    #[test]
    fn a_count_may_be_quoted() {
        let quoted = read("expect.gpus = '8'\njobs.max-requeues = ' 1'", "n1").unwrap();
        assert_eq!((quoted.expect.gpus, quoted.jobs.max_requeues), (Some(8), 1));
        let mistake = read("expect.gpus = 7.5", "n1").unwrap_err();
        assert!(mistake.contains("a whole number"), "{mistake}");
    }

    #[test]
    fn overrides_change_only_their_own_keys_on_their_own_nodes() {
        let text = r#"
            mode = "dry-run"
            timeouts.probe = "5s"
            paths.state-dir = "/shared/%n"
            [[nodes]]
            match = "gpu[01-04]"
            mode = "enforce"
            timeouts.slurm = "2s"
        "#;
        let canary = read(text, "gpu02").unwrap();
        assert_eq!(canary.mode, Mode::Enforce);
        assert_eq!(canary.timeouts.probe, Duration::from_secs(5));
        assert_eq!(canary.timeouts.slurm, Duration::from_secs(2));
        assert_eq!(canary.paths.state_dir, Path::new("/shared/gpu02"));
        assert_eq!(read(text, "gpu05").unwrap().mode, Mode::DryRun);
    }

    #[test]
    fn a_share_is_at_least_two_nodes_but_a_number_is_exact() {
        assert_eq!(Budget::Percent(10.0).nodes(3), 2);
        assert_eq!(Budget::Percent(10.0).nodes(250), 25);
        assert_eq!(Budget::Nodes(1).nodes(250), 1);
    }
}
