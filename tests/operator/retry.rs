//! What `gpuvet retry` does with SIGTERM. Under a cgroup, Slurm sends that to the batch script but not to its srun.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use rig::{Board, Node, until, write_file};
use rustix::process::{Pid, Signal, kill_process};

/// Notes each signal, and ends as a killed step's srun does once it has had SIGUSR1.
const SRUN: &str = r#"
trap 'echo TERM >>heard' TERM
trap 'echo USR1 >>heard' USR1
echo started >heard
until grep -q USR1 heard; do sleep 0.05; done
exit 137
"#;

#[test]
fn the_tasks_of_a_job_that_is_ending_keep_their_time_to_write_a_checkpoint() {
    for (state, srun_is_told) in [("COMPLETING", false), ("RUNNING", true)] {
        let node = Node::new(Board::H100);
        let read = |name| fs::read_to_string(node.dir().join(name)).unwrap_or_default();
        let (state_file, asked) = (node.dir().join("job-state"), node.dir().join("asked"));
        let squeue = format!(
            "state=$(cat {})\necho $state >{}\necho \"1|1|$state|n1|None|0|0|\"",
            state_file.display(),
            asked.display()
        );
        node.stub("squeue", &squeue);
        node.stub("sinfo", "true");
        node.stub("srun", SRUN);
        write_file(&state_file, "RUNNING");

        let mut command = rig::gpuvet(&["retry", "--", "train"]);
        command.env("GPUVET_CONFIG", node.config());
        command.env("SLURM_JOB_ID", "1").current_dir(node.dir());
        let mut retry = command.spawn().unwrap();
        let send = |signal, to| kill_process(to, signal).unwrap();
        until("srun has started", || read("heard").contains("started"));
        write_file(&state_file, state);
        write_file(&asked, "");
        send(Signal::TERM, Pid::from_child(&retry));
        until("it has asked about the job", || {
            read("asked").contains(state)
        });
        send(Signal::USR1, Pid::from_child(&retry));

        // An exit status would make the epilog requeue a job that its owner has stopped.
        assert_eq!(retry.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
        assert_eq!(read("heard").contains("TERM"), srun_is_told, "{state}");
    }
}
