use itertools::Itertools;

use super::srun::Launch;
use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn options(words: &str) -> Result<SrunOptions, BadRequest> {
    let words = words.split_whitespace().map(str::to_owned).collect_vec();
    SrunOptions::parse(0, &words)
}

fn entry(node: &str, restarts: u32) -> String {
    format!(
        "gpuvet: hardware on {node} at 2026-03-01T03:12:07Z: Xid 79 [kind=xid restarts={restarts}]"
    )
}

/// The second run of a job of four nodes. Its comment still has the first run's fault on n1.
fn view(faulty: &[&str]) -> View {
    let entries = faulty.iter().map(|node| entry(node, 1));
    let job = QueuedJob {
        state: "RUNNING".into(),
        nodes: "n[1-4]".into(),
        restarts: 1,
        comments: entries.chain([entry("n1", 0)]).join("; "),
        ..QueuedJob::default()
    };
    View {
        job,
        comment_can_serve: true,
        ..View::default()
    }
}

fn drain(node: &str) -> Drain {
    Drain {
        node: node.to_owned(),
        is_shared: false,
        is_inferred: false,
    }
}

/// At a site that has switched comments off.
fn drained(node: &str, is_shared: bool) -> View {
    View {
        drains: vec![Drain {
            is_shared,
            ..drain(node)
        }],
        comment_can_serve: false,
        ..view(&[])
    }
}

fn first_nodes(words: &str, view: &View) -> Result<Option<String>, BadRequest> {
    let attempt = Retry::new(&options(words)?, view)?.first_attempt(view);
    Ok(attempt.map(|attempt| attempt.nodes.join(" ")))
}

/// A first attempt that has just failed.
fn failed(words: &str, status: u8) -> (Retry, Failure) {
    let retry = Retry::new(&options(words).unwrap(), &view(&[])).unwrap();
    let attempt = retry.first_attempt(&view(&[])).unwrap();
    (retry, Failure::new(attempt, status))
}

fn attempt(number: u32, nodes: &str) -> Attempt {
    Attempt {
        number,
        nodes: nodes.split(' ').map(str::to_owned).collect(),
        must_overlap: number > 1,
    }
}

fn srun(attempt: &Attempt, words: &str, variables: &[(&str, &str)]) -> Launch {
    let variables = [&[("SLURM_JOB_NODELIST", "n[1-3]")], variables].concat();
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    let environment = Environment(variables.into_iter().map(owned).collect());
    let is_this_machine = |address: &str| ["10.0.0.1", "n1-ib", "127.0.0.1"].contains(&address);
    launch(
        attempt,
        &options(words).unwrap(),
        &environment,
        is_this_machine,
    )
}

#[test]
fn the_first_attempt_takes_the_first_healthy_nodes_that_the_user_allows() {
    for (words, faulty, nodes) in [
        ("", &[][..], Some("n1 n2 n3 n4")),
        ("--spares 1", &[], Some("n1 n2 n3")),
        ("--spares=1", &["n1"], Some("n2 n3 n4")),
        ("--spares 1", &["n1", "n3"], None),
        ("-lN2", &[], Some("n1 n2")),
        ("--nodes 2-9 --spares 1", &[], Some("n1 n2 n3")),
        ("-n 2", &[], Some("n1 n2")),
        ("-x n[1-2]", &[], Some("n3 n4")),
        ("--exclude= --spares 2", &[], Some("n1 n2")),
        ("--spares 2 -w n4", &[], Some("n1 n4")),
        ("-N2 --nodelist=n[3-4]", &["n3"], Some("n1 n4")),
    ] {
        let found = first_nodes(words, &view(faulty)).unwrap();
        assert_eq!(found.as_deref(), nodes, "{words}");
    }
}

#[test]
fn a_request_that_cannot_be_met_is_refused() {
    for (words, complaint) in [
        ("--spares 4", "too few"),
        ("--spares 1 -N4", "too few"),
        ("--spares 1 -w n[1-4]", "too few"),
        ("-w n9", "n9"),
        ("-w n1 -x n1", "n1"),
        ("-w ./hosts", "names such as"),
        ("-N0", "at least 1"),
        ("--ntasks=many", "a whole number"),
        ("-l -n", "needs a value"),
        ("-n1 : -n2", "heterogeneous"),
    ] {
        let error = first_nodes(words, &view(&[])).unwrap_err().to_string();
        assert!(error.contains(complaint), "{words}: {error}");
    }
}

#[test]
fn each_fault_costs_a_spare_and_no_time() {
    let (mut retry, mut failure) = failed("--spares 2", KILLED);
    // The second comment has lost the first fault, as it can while two nodes write.
    for (faulty, next) in [("n1", attempt(2, "n2 n3")), ("n3", attempt(3, "n2 n4"))] {
        let decided = retry.after(&mut failure, Some(&view(&[faulty])), Duration::ZERO);
        assert_eq!(decided, Next::Run(next.clone()));
        failure = Failure::new(next, 1);
    }
    let decided = retry.after(&mut failure, Some(&view(&["n2"])), Duration::ZERO);
    assert_eq!(decided, Next::GiveUp(Ending::NoSpare));
    assert_eq!(retry.bad_nodes(), "n[1-3]");
}

#[test]
fn a_dead_spare_is_passed_over_and_does_not_excuse_a_bug() {
    let (mut retry, mut failure) = failed("--spares 2", KILLED);
    let decided = retry.after(&mut failure, Some(&view(&["n2", "n3"])), Duration::ZERO);
    assert_eq!(decided, Next::Run(attempt(2, "n1 n4")));

    let (mut retry, mut failure) = failed("--spares 2", 7);
    let mut after = |waited| retry.after(&mut failure, Some(&view(&["n3"])), waited);
    assert_eq!(after(Duration::ZERO), Next::Wait);
    assert_eq!(after(WAIT_FOR_VERDICT), Next::GiveUp(Ending::NotHardware));
}

#[test]
fn without_a_spare_nothing_is_waited_for() {
    let (mut retry, mut failure) = failed("", 7);
    let mut after = |view| retry.after(&mut failure, view, Duration::ZERO);
    let healthy = view(&[]);
    assert_eq!(after(Some(&healthy)), Next::GiveUp(Ending::NotHardware));
    assert_eq!(after(None), Next::GiveUp(Ending::NoController));
}

#[test]
fn late_verdicts_are_gathered_until_no_more_come() {
    let (mut retry, mut failure) = failed("--spares 2", 1);
    let mut after = |faulty, waited| retry.after(&mut failure, Some(&view(faulty)), waited);
    assert_eq!(after(&[], Duration::ZERO), Next::Wait);
    assert_eq!(after(&["n1"], 2 * SECOND), Next::Wait);
    assert_eq!(after(&["n1", "n2"], 3 * SECOND), Next::Wait);
    assert_eq!(
        after(&["n1", "n2"], 4 * SECOND),
        Next::Run(attempt(2, "n3 n4"))
    );
}

#[test]
fn after_an_outage_the_nodes_get_time_to_write_their_verdicts() {
    let (mut retry, mut failure) = failed("--spares 1", 1);
    let mut after = |view, waited| retry.after(&mut failure, view, waited);
    let healthy = view(&[]);
    assert_eq!(after(None, 60 * SECOND), Next::Wait);
    assert_eq!(after(Some(&healthy), 65 * SECOND), Next::Wait);
    let decided = after(None, WAIT_FOR_CONTROLLER);
    assert_eq!(decided, Next::GiveUp(Ending::NoController));
}

#[test]
fn a_controller_that_has_just_restarted_gets_time_to_find_its_nodes() {
    let at = |second| Timestamp::from_second(second).unwrap();
    for (controller_start, now, waits) in [(99, 101, false), (200, 203, true), (200, 260, false)] {
        let (mut retry, mut failure) = failed("--spares 1", KILLED);
        let mut view = view(&["n1"]);
        view.job.start = Some(at(100));
        (view.controller_start, view.now) = (Some(at(controller_start)), at(now));
        let decided = retry.after(&mut failure, Some(&view), Duration::ZERO);
        assert_eq!(decided == Next::Wait, waits, "{decided:?}");
    }
}

#[test]
fn a_job_that_was_cancelled_or_requeued_is_not_retried() {
    for (state, restarts) in [("COMPLETING", 1), ("CANCELLED", 1), ("RUNNING", 2)] {
        let (mut retry, mut failure) = failed("--spares 1", KILLED);
        let mut view = view(&["n1"]);
        (view.job.state, view.job.restarts) = (state.into(), restarts);
        let decided = retry.after(&mut failure, Some(&view), Duration::ZERO);
        assert_eq!(decided, Next::GiveUp(Ending::JobIsOver));
    }
}

#[test]
fn a_drain_stands_in_for_a_verdict_only_if_it_is_new_and_the_jobs_own() {
    for (is_shared, status, is_retried) in
        [(false, 1, true), (true, KILLED, true), (true, 1, false)]
    {
        let (mut retry, mut failure) = failed("--spares 1", status);
        let decided = retry.after(&mut failure, Some(&drained("n2", is_shared)), SECOND);
        assert_eq!(decided == Next::Run(attempt(2, "n1 n3 n4")), is_retried);
    }

    let view = drained("n2", true);
    let nodes = |words| first_nodes(words, &view).unwrap().unwrap();
    assert_eq!(nodes("--spares 1"), "n1 n3 n4");
    assert_eq!(nodes(""), "n1 n2 n3 n4");
    let mut retry = Retry::new(&options("").unwrap(), &view).unwrap();
    let mut failure = Failure::new(retry.first_attempt(&view).unwrap(), KILLED);
    let decided = retry.after(&mut failure, Some(&view), SECOND);
    assert_eq!(decided, Next::GiveUp(Ending::NotHardware));
}

#[test]
fn a_drained_spare_is_taken_last_and_one_that_may_hang_is_never_taken() {
    for (words, is_inferred, next) in [
        ("--spares 2", false, Next::Run(attempt(2, "n2 n4"))),
        ("--spares 2", true, Next::Run(attempt(2, "n2 n4"))),
        ("-N2 -x n4", false, Next::Run(attempt(2, "n2 n3"))),
        ("-N2 -x n4", true, Next::GiveUp(Ending::NoSpare)),
    ] {
        let (mut retry, mut failure) = failed(words, KILLED);
        let mut view = view(&["n1"]);
        view.drains = vec![
            drain("n1"),
            Drain {
                is_inferred,
                ..drain("n3")
            },
        ];
        assert_eq!(
            retry.after(&mut failure, Some(&view), SECOND),
            next,
            "{words}"
        );
    }
}

#[test]
fn a_drain_excuses_no_bug_if_it_is_a_guess_or_the_comment_could_have_told() {
    for (comment_can_serve, is_inferred) in [(true, false), (false, true)] {
        let (mut retry, mut failure) = failed("--spares 1", 7);
        let view = View {
            comment_can_serve,
            drains: vec![Drain {
                is_inferred,
                ..drain("n1")
            }],
            ..view(&[])
        };
        let decided = retry.after(&mut failure, Some(&view), WAIT_FOR_VERDICT);
        assert_eq!(decided, Next::GiveUp(Ending::NotHardware));
    }
}

#[test]
fn a_smaller_step_gets_each_nodes_share_of_the_jobs_tasks_and_gpus() {
    let six_tasks = ("SLURM_NTASKS", "6");
    let two_each = "--ntasks=4 --ntasks-per-node=2";
    for (words, variables, added) in [
        ("", &[][..], ""),
        ("", &[six_tasks], two_each),
        ("", &[("SLURM_NTASKS_PER_NODE", "2")], two_each),
        ("--ntasks-per-node 2", &[("SLURM_NTASKS", "24")], two_each),
        ("-n4", &[six_tasks], two_each),
        ("-n3", &[six_tasks], "--ntasks=3"),
        (
            "",
            &[six_tasks, ("SLURM_NTASKS_PER_GPU", "1")],
            "--ntasks=4",
        ),
        (
            "",
            &[six_tasks, ("SLURM_TASKS_PER_NODE", "4,1(x2)")],
            "--ntasks=4 --ntasks-per-node=2 --overcommit --distribution=cyclic",
        ),
        ("", &[("SLURM_GPUS", "24")], "--gpus=16"),
        ("", &[("SLURM_GPUS", "h100:12")], "--gpus=h100:8"),
        ("-G4", &[("SLURM_GPUS", "24")], "--gpus=4"),
        ("--gres=gpu:2", &[("SLURM_GPUS", "24")], "--gres=gpu:2"),
        ("--export=NONE", &[], "--export=GPUVET_ATTEMPT,MASTER_ADDR"),
        (
            "",
            &[("SLURM_EXPORT_ENV", "HOME")],
            "--export=HOME,GPUVET_ATTEMPT,MASTER_ADDR",
        ),
    ] {
        let options = srun(&attempt(1, "n1 n2"), words, variables).options;
        let mut rest = options.iter().skip_while(|it| *it != "--nodelist=n[1-2]");
        assert!(rest.next().is_some(), "{options:?}");
        assert_eq!(rest.join(" "), added, "{words} {variables:?}");
    }
}

#[test]
fn a_later_attempt_overlaps_the_step_that_may_never_end() {
    let words = "-lN2 --exclusive -G8 -J train --gpuvet-on-fault=warn";
    assert_eq!(
        srun(&attempt(2, "n1 n3"), words, &[]).options.join(" "),
        "--gpuvet-on-fault=stop --disable-status --open-mode=append --nodes=2 --nodelist=n[1,3] \
         --overlap --exact --gpus-per-node=4 -l -J train --gpuvet-on-fault=warn"
    );
}

#[test]
fn the_master_moves_only_if_it_is_unset_or_left_out() {
    for (given, master) in [
        ("", "n2"),
        ("n1", "n2"),
        ("N1.example.org", "n2"),
        ("n3", "n3"),
        ("login1", "login1"),
        ("10.0.0.1", "n2"),
        ("n1-ib", "n2"),
        ("10.0.0.3", "10.0.0.3"),
        ("127.0.0.1", "127.0.0.1"),
    ] {
        let variables = [("MASTER_ADDR", given), ("SLURMD_NODENAME", "n1")];
        let launch = srun(&attempt(2, "n2 n3"), "", &variables);
        let expected = [
            ("GPUVET_ATTEMPT", Some("2".to_owned())),
            ("MASTER_ADDR", Some(master.to_owned())),
        ];
        assert_eq!(launch.variables, expected);
    }
}
