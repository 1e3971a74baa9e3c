//! What `scontrol show config` says.

/// A Slurm release, as its year and month.
pub type SlurmRelease = (u8, u8);

/// The settings that the controller is running with, whatever the files say by now.
pub struct LiveConfig(Vec<(String, String)>);

impl LiveConfig {
    pub fn parse(shown: &str) -> Self {
        let settings = shown.lines().filter_map(|line| {
            let (key, value) = line.split_once('=')?;
            // From 24.05 a key can repeat, as `Prolog[0]` and `Prolog[1]`.
            let key = key.split('[').next()?.trim();
            let value = value.trim();
            (!["", "(null)"].contains(&value)).then(|| (key.to_owned(), value.to_owned()))
        });
        Self(settings.collect())
    }

    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let matching = self.0.iter().filter(move |(each, _)| each == key);
        matching.map(|(_, value)| value.as_str())
    }

    pub fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).next()
    }

    /// A setting such as `Alloc,DeferBatch`.
    pub fn flags<'a>(&'a self, key: &'a str) -> Vec<&'a str> {
        self.all(key).flat_map(|list| list.split(',')).collect()
    }

    /// A setting such as `300 sec`.
    pub fn seconds(&self, key: &str) -> Option<u64> {
        self.get(key)?.split(' ').next()?.parse().ok()
    }

    pub fn release(&self) -> Option<SlurmRelease> {
        let mut numbers = self.get("SLURM_VERSION")?.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_keys_are_gathered_and_null_is_no_value() {
        let live = LiveConfig::parse(
            "Prolog[0]  = /a\nProlog[1] = /b\nPrologFlags = (null)\nSLURM_VERSION = 24.05.1\n",
        );
        assert_eq!(live.all("Prolog").collect::<Vec<_>>(), ["/a", "/b"]);
        assert_eq!(live.get("PrologFlags"), None);
        assert_eq!(live.release(), Some((24, 5)));
    }
}
