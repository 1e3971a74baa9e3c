//! Ranking GPUs and nodes, and telling a bad GPU from a bad program.

use rig::Answer;
use serde_json::json;

use crate::desk::{Desk, JOB_HEADER, MARCH, fields, job, logged, xid};

const UUID: &str = "GPU-0a1b2c3d-1111-2222-3333-444455556666";

/// Each error is on a day of its own, and kills a job of the user named.
fn report(errors: &[(&str, u8, u32, &str)], more_lines: &[String]) -> Answer {
    let (mut lines, mut jobs) = (more_lines.to_vec(), vec![JOB_HEADER.to_owned()]);
    for (day, (node, bus, code, user)) in (10..).zip(errors) {
        let at = format!("{day}T10:00:00");
        lines.push(logged(&at, node, &xid(*bus, *code)));
        jobs.push(job(
            day,
            user,
            "FAILED",
            &format!("{day}T09:00:00"),
            &at,
            node,
        ));
    }
    let desk = Desk::new();
    desk.write_lines("kern.log", &lines);
    desk.write_lines("jobs.txt", &jobs);
    desk.ask(&format!("report --logs kern.log --jobs jobs.txt {MARCH}"))
}

#[test]
fn nodes_are_ranked_by_faults_and_failed_jobs_but_not_by_programs_errors() {
    let idle = ["01T10:00:00", "01T10:20:00"].map(|time| logged(time, "n4", &xid(1, 119)));
    let errors = [
        ("n2", 1, 79, "ann"),
        ("n2", 2, 48, "ann"),
        ("n1", 1, 79, "ann"),
        ("n3", 1, 31, "ann"),
    ];
    assert_eq!(
        fields(
            report(&errors, &idle).list("/lemons/nodes"),
            &["name", "faults", "failed_jobs"]
        ),
        json!([["n2", 2, 2], ["n1", 1, 1], ["n4", 1, 0]])
    );
}

#[test]
fn a_gpu_is_followed_between_hosts_by_its_uuid() {
    let introduce = |host, bus| {
        logged(
            "01T00:00:00",
            host,
            &format!("NVRM: GPU at PCI:0000:{bus}:00: {UUID}"),
        )
    };
    let errors = [
        ("n1", 1, 79, "ann"),
        ("n2", 2, 79, "ann"),
        ("n2", 1, 79, "ann"),
    ];
    let report = report(&errors, &[introduce("n1", "01"), introduce("n2", "02")]);
    assert_eq!(
        fields(report.list("/lemons/gpus"), &["name", "hosts", "faults"]),
        json!([[UUID, ["n1", "n2"], 2], ["n2 0000:01:00", ["n2"], 1]])
    );
}

#[test]
fn many_users_on_one_gpu_point_to_it_and_one_user_on_many_gpus_to_the_code() {
    let one_gpu = ["ann", "bob", "cy"].map(|user| ("n1", 1, 31, user));
    let one_user = ["n2", "n3", "n4"].map(|node| (node, 1, 31, "dee"));
    let lemons = &report(&[one_gpu, one_user].concat(), &[])["lemons"];
    assert_eq!(
        lemons["suspect_gpus"],
        json!([{"gpu": "n1 0000:01:00", "code": 31, "users": 3}])
    );
    assert_eq!(
        lemons["suspect_programs"],
        json!([{"user": "dee", "code": 31, "gpus": 3}])
    );
}
