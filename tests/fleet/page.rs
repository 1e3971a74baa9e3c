//! The HTML page, and users' text on it and in the terminal.

use std::fs;

use crate::desk::{Desk, JOB_HEADER, MARCH, assert_mentions, job, logged, xid};

fn page(desk: &Desk, options: &str) -> String {
    desk.run(&format!("report {options} --html page.html"))
        .success();
    fs::read_to_string(desk.path("page.html")).unwrap()
}

#[test]
fn the_page_has_figures_charts_and_tables_and_fetches_nothing() {
    let desk = Desk::new();
    desk.write_lines("kern.log", &[logged("14T10:00:00", "n1", &xid(1, 79))]);
    desk.write_lines(
        "jobs",
        &[
            JOB_HEADER,
            &job(1, "ann", "FAILED", "14T05:00:00", "14T10:00:00", "n1"),
        ],
    );
    let page = page(
        &desk,
        &format!("--logs kern.log --jobs jobs --gpus 8 {MARCH}"),
    );
    assert_mentions(
        &page,
        &[
            "about once in 31 days. The jobs that faults killed had used 0.34% of all GPU time.",
            "Hardware faults per day",
            "one in 5,952 GPU-hours",
            "<td>fell off the bus</td>",
        ],
    );
    assert_eq!(page.matches("<svg").count(), 5);
    for fetch in ["<script", "<link", "src=", "href=", "url("] {
        assert!(!page.contains(fetch), "{fetch}");
    }
}

#[test]
fn a_fleet_with_no_errors_gets_a_page_too() {
    let desk = Desk::new();
    desk.write_lines("kern.log", &[logged("14T10:00:00", "n1", "eth0: link up")]);
    assert_mentions(
        &page(&desk, "--logs kern.log --gpus 8"),
        &["Hardware faults</dt><dd class=\"value\">0<"],
    );
}

#[test]
fn names_stay_text() {
    let desk = Desk::new();
    let (mut lines, mut jobs) = (Vec::new(), vec![JOB_HEADER.to_owned()]);
    for (id, node) in (1..).zip(["n1", "n2", "n3"]) {
        lines.push(logged(
            "14T10:00:00",
            node,
            &xid(1, 31).replace("train", "<marquee>\x1b[2J"),
        ));
        jobs.push(job(
            id,
            "<u>\x1b[2J",
            "FAILED",
            "14T05:00:00",
            "14T10:00:00",
            node,
        ));
    }
    lines.push(logged("14T10:00:00", "<blink>", &xid(1, 79)));
    desk.write_lines("<s>.log", &lines);
    desk.write("<em>.txt", "no log");
    desk.write_lines("jobs", &jobs);

    let options = "--logs <s>.log <em>.txt --jobs jobs";
    let page = page(&desk, options);
    assert_mentions(&page, &["&lt;u&gt;", "&lt;blink&gt;", "&lt;em&gt;"]);
    for markup in ["<marquee", "<u>", "<blink", "<s>", "<em>", "\x1b"] {
        assert!(!page.contains(markup), "{markup}");
    }
    for command in [&format!("report {options}"), "scan <s>.log"] {
        let coloured = rig::run(desk.command(command).env("CLICOLOR_FORCE", "1")).stdout;
        assert!(
            coloured.contains('\x1b') && !coloured.contains("\x1b[2J"),
            "{coloured}"
        );
    }
}
