//! A deb or an rpm, and the settings that the older one does not know.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rig::{Node, gpuvet, run};
use toml::Table;

/// As in the release notes, as far as this test sets them.
const NEW_SETTINGS: [(&str, &str); 3] = [
    ("jobs", "watch"),
    ("checks", "site"),
    ("cluster", "publish"),
];

pub struct Package(pub PathBuf);

impl Package {
    /// Installs it over whatever is there, and returns the version that then runs.
    pub fn install(&self) -> String {
        let words = match self.0.extension().is_some_and(|it| it == "rpm") {
            true => "rpm --dbpath /var/lib/rpm --nodeps --oldpackage --upgrade",
            false => "dpkg --no-triggers --force-confold --install",
        };
        let words: Vec<&str> = words.split(' ').collect();
        run(Command::new(words[0]).args(&words[1..]).arg(&self.0)).success();
        let version = run(&mut gpuvet(&["--version"])).success();
        println!("== installed {version}, from {}", self.0.display());
        version
    }
}

pub fn remove_new_settings(node: &Node) {
    let mut settings: Table = fs::read_to_string(node.config()).unwrap().parse().unwrap();
    for (section, key) in NEW_SETTINGS {
        if let Some(keys) = settings.get_mut(section).and_then(|it| it.as_table_mut()) {
            keys.remove(key);
            if keys.is_empty() {
                settings.remove(section);
            }
        }
    }
    fs::write(node.config(), settings.to_string()).unwrap();
}
