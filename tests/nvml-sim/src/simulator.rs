//! One installed copy of the library, as a test sees it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::Scenario;

pub(crate) const SCENARIO_FILE: &str = "nvml-scenario.json";
/// Grows by a byte at each init.
pub(crate) const INITS_FILE: &str = "nvml-inits";

/// A copy of the library in a directory of its own, with its scenario beside it.
#[derive(Debug)]
pub struct Simulator {
    built: PathBuf,
    dir: PathBuf,
}

impl Simulator {
    /// The name under which cargo builds the library.
    pub const BUILT_NAME: &str = "libnvml_sim.so";

    /// Copies the `built` library into `dir`, to play `scenario`.
    pub fn install(built: &Path, dir: &Path, scenario: &Scenario) -> io::Result<Self> {
        let simulator = Self {
            built: built.to_owned(),
            dir: dir.to_owned(),
        };
        fs::write(dir.join(INITS_FILE), "")?;
        simulator.write_library(scenario)?;
        simulator.write_scenario(scenario)?;
        Ok(simulator)
    }

    /// The file to load in place of NVML.
    pub fn library(&self) -> PathBuf {
        self.dir.join("libnvidia-ml.so.1")
    }

    /// The file that the next init reads.
    pub fn scenario_file(&self) -> PathBuf {
        self.dir.join(SCENARIO_FILE)
    }

    /// What the next init will find.
    pub fn scenario(&self) -> io::Result<Scenario> {
        read_scenario(&self.dir)
    }

    /// Changes what the next init will find.
    pub fn play(&self, scenario: &Scenario) -> io::Result<()> {
        if scenario.missing_symbols != self.scenario()?.missing_symbols {
            self.write_library(scenario)?;
        }
        self.write_scenario(scenario)
    }

    /// How often `nvmlInit_v2` has been called, by any process.
    pub fn inits(&self) -> io::Result<u64> {
        Ok(fs::metadata(self.dir.join(INITS_FILE))?.len())
    }

    fn write_scenario(&self, scenario: &Scenario) -> io::Result<()> {
        replace(&self.scenario_file(), &serde_json::to_vec(scenario)?)
    }

    fn write_library(&self, scenario: &Scenario) -> io::Result<()> {
        let mut image = fs::read(&self.built)?;
        for symbol in &scenario.missing_symbols {
            // The dynamic string table comes before any other mention of the name. A symbol
            // that is misspelt there cannot be looked up.
            let start = memchr::memmem::find(&image, format!("\0{symbol}\0").as_bytes())
                .ok_or_else(|| io::Error::other(format!("the library has no symbol {symbol}")))?;
            image[start + 1] = b'_';
        }
        replace(&self.library(), &image)
    }
}

pub(crate) fn read_scenario(dir: &Path) -> io::Result<Scenario> {
    Ok(serde_json::from_str(&fs::read_to_string(
        dir.join(SCENARIO_FILE),
    )?)?)
}

/// A probe may be reading the file, or have it mapped.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    fs::write(&draft, contents)?;
    fs::rename(draft, path)
}
