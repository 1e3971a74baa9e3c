use rig::Job;

use crate::controller::Controller;
use crate::{assert_says, events, node, suffer};

#[test]
fn it_tells_a_fault_from_start_to_end_with_the_drivers_own_line() {
    let node = node();
    Controller::start(&node);
    assert_says(
        &node.run(&["history"]).success(),
        "Nothing has been recorded",
    );
    suffer(&node, 3, 79);
    node.boot();
    node.healthcheck().success();

    assert_eq!(events(&node), ["held", "drained", "released", "resumed"]);
    let history = node.ask(&["history"]);
    assert_says(history.text("/entries/0/lines/0"), "fallen off the bus");

    let latest = node.run(&["history", "-n", "2"]).success();
    assert_eq!(latest.lines().count(), 2);
    assert_says(&latest, "hold ended because the node rebooted: Xid 79 GPU3");
}

#[test]
fn jobs_that_no_fault_hit_show_only_on_request_and_each_job_once() {
    let node = node();
    node.run_job(&Job::new(1), || {});
    node.run_job(&Job::new(2).exit(1), || node.xid(0, 119));
    let jobs = |arguments| {
        let history = node.ask(arguments);
        let entries = history.list("/entries").iter();
        Vec::from_iter(entries.filter_map(|entry| entry["run"]["job"].as_u64()))
    };
    assert_eq!(jobs(&["history"]), [2]);
    assert_eq!(jobs(&["history", "--jobs"]), [1, 2]);
}

#[test]
fn syslog_gets_the_same_record_in_words_and_as_json() {
    let node = node();
    let syslog = node.syslog();
    suffer(&node, 3, 79);

    let mut line = [0; 4096];
    let length = syslog.recv(&mut line).unwrap();
    let line = std::str::from_utf8(&line[..length]).unwrap();
    let (words, json) = line.split_once(" @gpuvet:").unwrap();
    assert!(words.starts_with("<27>"), "not daemon.err: {words}");
    assert_says(words, "hold: Xid 79 GPU3");
    let digest: serde_json::Value = serde_json::from_str(json).unwrap();
    assert_eq!(
        (&digest["event"], &digest["code"]),
        (&"held".into(), &79.into())
    );
}
