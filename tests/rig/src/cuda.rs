//! A node's simulated CUDA driver, which only the tests that want one install.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use cuda_sim::{BUILT_NAME, INITS_FILE, SCENARIO_FILE, Scenario};

use crate::built::in_own_profile;
use crate::{Node, files, write_file};

impl Node {
    /// Gives the node a healthy CUDA driver, with this change, in place of any that it had.
    pub fn install_cuda(&self, change: impl FnOnce(&mut Scenario)) {
        let uuids = self.healthy.gpus.iter().map(|gpu| gpu.uuid.as_str());
        let mut scenario = Scenario::healthy(&uuids.collect::<Vec<_>>());
        change(&mut scenario);
        let scenario = serde_json::to_vec(&scenario).expect("a scenario is plain data");
        write_file(self.dir().join(SCENARIO_FILE), scenario);

        let inits = self.dir().join(INITS_FILE);
        write_file(&inits, "");
        fs::set_permissions(inits, Permissions::from_mode(0o666)).expect("the file is ours");
        fs::copy(in_own_profile(BUILT_NAME), self.dir().join("libcuda.so.1"))
            .expect("the simulated library can be installed");
        self.write("dev/nvidia-uvm", "");
        let library = self.site.dir().join("%n/libcuda.so.1");
        self.configure(&format!("paths.cuda-library = {library:?}"));
    }

    /// The GPUs that each process has started CUDA on since then, sorted, such as `["2", "2 5", "5"]`.
    pub fn cuda_inits(&self) -> Vec<String> {
        let mut inits = files::lines(&self.dir().join(INITS_FILE));
        inits.sort();
        inits
    }
}
