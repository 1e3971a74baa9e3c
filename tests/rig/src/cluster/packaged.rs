//! A cluster that runs an installed package, in place of cargo's programs.

use std::os::unix::fs::symlink;
use std::{env, fs};

use super::Cluster;
use crate::write_file;

impl Cluster {
    /// The file that an installed gpuvet reads.
    pub const INSTALLED_CONFIG: &str = "/etc/gpuvet/gpuvet.toml";

    /// Starts a cluster with accounting, and with the package's own paths and snippets. Panics
    /// unless it runs under `packaging/overlay.sh`, since it writes to `/etc`.
    pub fn of_the_installed_package() -> Self {
        assert!(
            env::var_os("SCRATCH_LAYERS").is_some(),
            "this writes to /etc: run it through make"
        );
        let snippet = |name| {
            fs::read_to_string(format!("/usr/share/gpuvet/{name}")).expect("gpuvet is installed")
        };
        let cluster = Self::builder()
            .accounting()
            .without_gpuvet()
            .config("paths.state-dir = '/var/lib/gpuvet/%n'")
            .slurm_conf(&snippet("slurm.conf"))
            .start();
        let etc = cluster.dir().join("etc");
        write_file(etc.join("plugstack.conf"), snippet("plugstack.conf"));
        cluster.install_config();

        // slurmd gives the health check no SLURM_CONF.
        let _ = fs::remove_dir_all("/etc/slurm");
        symlink(etc, "/etc/slurm").expect("/etc is writable");
        cluster
    }

    /// Gives the installed gpuvet the configuration as it is now.
    pub fn install_config(&self) {
        let draft = format!("{}.new", Self::INSTALLED_CONFIG);
        fs::copy(self.n1.config(), &draft)
            .and_then(|_| fs::rename(&draft, Self::INSTALLED_CONFIG))
            .expect("/etc is writable");
    }
}
