//! A qemu process, and the agent in it that runs shell text.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use rig::{Node, Outcome, built, until_some};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vm/boot.sh");
/// Only for a guest that has died. Other waits go by the guest's clock, which a busy host slows.
const LONGEST_SILENCE: Duration = Duration::from_secs(30 * 60);
const CONSOLE_CHECK: Duration = Duration::from_secs(5);

/// It stops when it is dropped or the test process dies, and its disk is then forgotten.
pub struct Machine {
    keeper: Child,
    dir: PathBuf,
    agent: BufReader<UnixStream>,
}

impl Machine {
    /// Starts a guest that has this node's GPUs. Go on with [`Machine::await_boot`].
    pub fn start(gpus: &Node) -> Self {
        let image = env::var_os("VM_IMAGE").expect("VM_IMAGE is not set: run `make test-vm`");
        let mut keeper = Command::new(SCRIPT)
            .arg(image)
            .arg(built("gpuvet").with_file_name(""))
            .arg(built("libgpuvet.so"))
            .arg(gpus.dir())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0) // It must outlive a Ctrl-C, to clean up.
            .spawn()
            .expect("boot.sh can be started");
        let mut printed = BufReader::new(keeper.stdout.take().unwrap()).lines();
        let dir = PathBuf::from(printed.next().expect("boot.sh failed").unwrap());
        let agent = until_some("qemu listens", || {
            UnixStream::connect(dir.join("agent")).ok()
        });
        agent.set_read_timeout(Some(CONSOLE_CHECK)).unwrap();
        Self {
            keeper,
            dir,
            agent: BufReader::new(agent),
        }
    }

    #[track_caller]
    pub fn await_boot(&mut self) {
        assert_eq!(self.read_field(), "booted");
    }

    /// Runs bash text as root. It stops at the first command that fails.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> Outcome {
        write!(self.agent.get_mut(), "{script}\0").expect("qemu is running");
        let status = self.read_field();
        Outcome {
            code: status.parse().expect("the guest has not rebooted unasked"),
            stdout: self.read_field(),
            stderr: self.read_field(),
        }
    }

    /// Restarts the machine with no notice to its kernel, so that all that is not synced is lost.
    pub fn cut_power(&mut self) {
        let mut monitor = UnixStream::connect(self.dir.join("monitor")).unwrap();
        writeln!(monitor, "system_reset").unwrap();
        self.await_boot();
    }

    #[track_caller]
    fn read_field(&mut self) -> String {
        let began = Instant::now();
        let mut field = Vec::new();
        while let Err(error) = self.agent.read_until(0, &mut field) {
            let may_yet_answer = error.kind() == ErrorKind::WouldBlock
                && began.elapsed() < LONGEST_SILENCE
                && !self.console().contains("Kernel panic");
            if !may_yet_answer {
                break;
            }
        }
        assert_eq!(field.pop(), Some(0), "no answer:\n{}", self.console());
        String::from_utf8_lossy(&field).into_owned()
    }

    fn console(&self) -> String {
        let printed = fs::read(self.dir.join("console.log")).unwrap_or_default();
        String::from_utf8_lossy(&printed).into_owned()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // This closes its standard input.
        let _ = self.keeper.wait();
    }
}
