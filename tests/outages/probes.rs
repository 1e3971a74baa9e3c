//! Probes that hang, that cannot be killed, and that many hooks want at once.

use std::process::{Child, Stdio};
use std::{fs, io, ptr};

use rig::{Board, Effect, Fault, Hook, Job, Node, Outcome, until, until_some};

use crate::{UNCONTAINED_ERROR, assert_turns_jobs_away, used_node};

fn start_prolog(node: &Node, job: u32) -> Child {
    let mut prolog = node.hook(Hook::Prolog, &Job::new(job));
    prolog.stdout(Stdio::piped()).stderr(Stdio::piped());
    prolog.spawn().unwrap()
}

/// Like slurmd, this waits for the hook's output to close too.
fn finish(hook: Child) -> Outcome {
    hook.wait_with_output().unwrap().into()
}

fn burst(node: &Node) -> Vec<Outcome> {
    let prologs: Vec<Child> = (100..164).map(|job| start_prolog(node, job)).collect();
    prologs.into_iter().map(finish).collect()
}

/// Makes a process outlive SIGKILL with its files open, as one does that is stuck in the driver.
/// It goes when this thread does.
#[allow(unsafe_code)]
fn make_unkillable(pid: libc::pid_t) {
    let (unused, options) = (ptr::null_mut::<()>(), libc::PTRACE_O_TRACEEXIT as usize);
    // SAFETY: PTRACE_SEIZE takes its options by value, and touches no memory of ours.
    let result = unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid, unused, options) };
    assert_eq!(result, 0, "{}", io::Error::last_os_error());
}

#[test]
fn a_probe_that_cannot_be_killed_drains_the_node_and_gets_no_company() {
    let node = used_node().with_config("timeouts.probe = '4s'");
    node.inject(Fault::every_call(Effect::Hang).on_gpu(5));
    let probes = node.probes() + 1;

    let prolog = start_prolog(&node, 2);
    let children = format!("/proc/{0}/task/{0}/children", prolog.id());
    let probe = until_some("the probe has started", || {
        fs::read_to_string(&children).ok()?.trim().parse().ok()
    });
    make_unkillable(probe);

    let first = finish(prolog);
    assert_eq!(first.code, 1, "{first}");
    assert!(first.stderr.contains("GPU5"), "{first}");

    node.heal();
    assert_turns_jobs_away(&node, "GPU5");
    assert!(fs::exists(format!("/proc/{probe}/fd/1")).unwrap());
    assert_eq!(node.probes(), probes);
}

#[test]
fn a_probe_dies_with_its_hook_and_leaves_no_hang_behind() {
    let node = used_node();
    node.inject(Fault::every_call(Effect::Hang).on_gpu(0));
    let probes = node.probes();
    let mut prolog = start_prolog(&node, 2);
    until("the probe is running", || node.probes() > probes);
    prolog.kill().unwrap();
    prolog.wait().unwrap();

    node.heal();
    let next = node.prolog(&Job::new(3));
    assert!(next.is_silent_success(), "{next}");
}

#[test]
fn sixty_four_prologs_share_probes_and_each_run_is_recorded() {
    let node = Node::new(Board::H100);
    node.edit(|scenario| scenario.init_latency = std::time::Duration::from_secs(1));
    for prolog in burst(&node) {
        assert!(prolog.is_silent_success(), "{prolog}");
    }
    assert!(node.probes() < 32, "{} probes", node.probes());

    node.later(60);
    node.xid(0, UNCONTAINED_ERROR);
    node.healthcheck().success();
    for job in 100..164 {
        let verdict = node.ask(&["job", &job.to_string()]);
        assert_eq!(verdict["cause"], "hardware", "job {job}");
    }
}

#[test]
fn sixty_four_prologs_all_refuse_a_bad_node_and_raise_one_hold() {
    let node = used_node();
    node.xid(0, UNCONTAINED_ERROR);
    for prolog in burst(&node) {
        assert_eq!(prolog.code, 1, "{prolog}");
    }
    assert_eq!(node.ask(&["status"]).list("/holds").len(), 1);
}

#[test]
fn a_hook_that_is_stuck_on_a_host_file_does_not_pass_for_a_hung_driver() {
    let node = used_node().with_config("timeouts.probe = '20s'");
    let parameters = node.root().join("proc/driver/nvidia/params");
    fs::remove_file(&parameters).unwrap();
    rig::run(std::process::Command::new("mkfifo").arg(&parameters)).success();

    let stuck = start_prolog(&node, 2);
    // This returns once the hook has opened the other end.
    let writer = fs::File::create(&parameters).unwrap();
    fs::remove_file(&parameters).unwrap();

    let next = finish(start_prolog(&node, 3));
    drop(writer);
    for prolog in [next, finish(stuck)] {
        assert!(prolog.is_silent_success(), "{prolog}");
    }
}
