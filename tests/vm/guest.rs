//! The guest as a Slurm node, n1, with four simulated GPUs.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use rig::{Answer, Board, JobId, Node, Outcome, code};

use crate::machine::Machine;

/// A board with switches would need a Fabric Manager, and the guest's processes are real.
const BOARD: Board = Board::H100FourWay;
/// On the guest's clock.
const PATIENCE_SECONDS: u32 = 60;
const NODE_STATE: &str = "sinfo -h -n n1 -o %T";
const LOGS: &str =
    "tail -n 25 /var/log/slurm/*.log /home/alice/*.out; gpuvet status; gpuvet history
    journalctl -n 25 -t gpuvet; systemctl --failed";

/// A boot costs more than most tests, so they take turns on one machine until one of them fails.
static MACHINE: Mutex<Option<Machine>> = Mutex::new(None);

pub struct Guest {
    gpus: Node,
    machine: MutexGuard<'static, Option<Machine>>,
}

impl Guest {
    /// Waits for this test's turn. The node is then idle and healthy, with default settings.
    pub fn take() -> Self {
        let mut guest = Self {
            machine: MACHINE.lock().unwrap_or_else(PoisonError::into_inner),
            gpus: Node::new(BOARD),
        };
        if guest.machine.is_none() {
            *guest.machine = Some(Machine::start(&guest.gpus));
            guest.await_boot();
            guest.await_idle();
        } else {
            guest.restore();
        }
        guest
    }

    fn restore(&mut self) {
        // `srun` returns before the epilog has ended.
        self.until(r#"jobs=$(squeue -h) && [ -z "$jobs" ]"#);
        self.configure("");
        self.out("rm -f /home/alice/*; cp /opt/gpus/nvml-scenario.json /run/; gpuvet clear");
        if self.state() != "idle" {
            self.out("scontrol update nodename=n1 state=resume");
        }
        self.await_idle();
    }

    fn machine(&mut self) -> &mut Machine {
        self.machine.as_mut().expect("the guest was started")
    }

    #[track_caller]
    pub fn run(&mut self, script: &str) -> Outcome {
        self.machine().run(script)
    }

    /// Runs bash text that must succeed, and returns its trimmed output.
    #[track_caller]
    pub fn out(&mut self, script: &str) -> String {
        self.run(script).success()
    }

    /// Runs one command as an ordinary user, with a umask that must not reach root's files.
    #[track_caller]
    pub fn run_as_user(&mut self, command: &str) -> Outcome {
        self.run(&format!(
            "cd /home/alice; umask 0; setpriv --reuid=alice --regid=alice --clear-groups {command}"
        ))
    }

    /// Runs `gpuvet --json` with these arguments.
    #[track_caller]
    pub fn ask(&mut self, arguments: &str) -> Answer {
        self.run(&format!("gpuvet --json {arguments}")).answer()
    }

    /// Waits until a command succeeds.
    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        let waited = self.run(&format!(
            "until {condition}; do [ $SECONDS -lt {PATIENCE_SECONDS} ]; sleep 0.5; done"
        ));
        assert_eq!(waited.code, 0, "gave up waiting until `{condition}`");
    }

    pub fn write(&mut self, path: &str, text: &str) {
        let text = shlex::try_quote(text).unwrap();
        self.out(&format!("printf '%s\\n' {text} >{path}"));
    }

    pub fn write_script(&mut self, path: &str, body: &str) {
        self.write(path, &format!("#!/bin/sh\n{body}"));
        self.out(&format!("chmod 755 {path}"));
    }

    pub fn configure(&mut self, toml: &str) {
        self.write("/etc/gpuvet/gpuvet.toml", toml);
    }

    /// Waits for a boot that is under way or about to begin, and then for the controller.
    pub fn await_boot(&mut self) {
        self.machine().await_boot();
        self.await_controller();
    }

    pub fn cut_power(&mut self) {
        self.machine().cut_power();
        self.await_controller();
    }
}

/// The GPUs and their driver.
impl Guest {
    pub fn xid_line(&self, gpu: usize, code: u32) -> String {
        let pci = self.gpus.pci(gpu);
        format!("NVRM: Xid (PCI:{pci}): {code}, pid=4242, name=python, Ch 00000008")
    }

    /// The kernel logs an Xid. What NVML shows does not change.
    pub fn xid(&mut self, gpu: usize, code: u32) {
        let line = self.xid_line(gpu, code);
        self.write("/sys/module/nvidia/parameters/say", &line);
    }

    /// NVML cannot reach this GPU until the next boot.
    pub fn lose_gpu(&mut self, gpu: usize) {
        let mut scenario = self.gpus.scenario();
        scenario.lose_gpu(gpu, code::GPU_IS_LOST);
        let scenario = serde_json::to_string(&scenario).unwrap();
        self.write("/run/nvml-scenario.json", &scenario);
    }
}

/// Slurm.
impl Guest {
    /// Starts a user's batch job on the first free GPUs, and waits until its `train.sh step` runs.
    pub fn start_script(&mut self, gpus: usize, script: &str) -> JobId {
        let sbatch = format!("sbatch --parsable --no-requeue -o %j.out --gres=gpu:{gpus}");
        let submitted = self.run_as_user(&format!("{sbatch} --wrap '{script}'"));
        let job = JobId(submitted.success());
        self.await_part(&job, "step");
        job
    }

    /// Starts a job of one step, which runs until [`Guest::end`].
    pub fn start(&mut self, gpus: usize) -> JobId {
        self.start_script(gpus, "srun train.sh step")
    }

    /// Waits until a job has reached its `train.sh PART`.
    #[track_caller]
    pub fn await_part(&mut self, job: &JobId, part: &str) {
        self.until(&format!("[ -e /home/alice/{job}.{part}.runs ]"));
    }

    /// Tells a job's `train.sh PART` to exit with `status`. It does not wait.
    pub fn finish_part(&mut self, job: &JobId, part: &str, status: u8) {
        self.out(&format!("echo {status} >/home/alice/{job}.{part}.end"));
    }

    /// Has a job's step exit with `status`, and returns its output once its epilog is over.
    #[track_caller]
    pub fn end(&mut self, job: &JobId, status: u8) -> String {
        self.finish_part(job, "step", status);
        self.await_end(job);
        self.out(&format!("cat /home/alice/{job}.out"))
    }

    #[track_caller]
    pub fn await_end(&mut self, job: &JobId) {
        self.until(&format!(r#"jobs=$(squeue -h -j {job}) && [ -z "$jobs" ]"#));
    }

    /// The node's state as `sinfo` puts it, such as `draining`.
    pub fn state(&mut self) -> String {
        self.out(NODE_STATE)
    }

    pub fn reason(&mut self) -> String {
        self.out("sinfo -h -n n1 -o %E")
    }

    #[track_caller]
    pub fn await_idle(&mut self) {
        self.until(&format!(r#"[ "$({NODE_STATE})" = idle ]"#));
    }

    #[track_caller]
    pub fn await_controller(&mut self) {
        self.until(NODE_STATE);
    }

    /// Runs the health check to its end, with the environment that slurmd gives it.
    pub fn healthcheck(&mut self) {
        self.out("env -i SLURMD_NODENAME=n1 /usr/sbin/gpuvet-healthcheck");
    }

    pub fn set_healthcheck_interval(&mut self, seconds: u32) {
        self.out(&format!(
            "sed -i '/^HealthCheckInterval=/s/=.*/={seconds}/' /etc/slurm/slurm.conf
            systemctl restart slurmctld slurmd"
        ));
        self.await_controller();
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if let Some(mut machine) = self.machine.take_if(|_| thread::panicking()) {
            // On a thread of its own, since a second panic on this one would abort all the tests.
            let logs = thread::spawn(move || machine.run(&format!("set +e; {LOGS}")));
            if let Ok(logs) = logs.join() {
                eprintln!("{}{}", logs.stdout, logs.stderr);
            }
        }
    }
}
