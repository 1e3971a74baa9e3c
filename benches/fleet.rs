//! Times `gpuvet scan` against grep, `gpuvet report` against itself at a tenth of the size, and `gpuvet nodes`.
//!
//! It writes up to 2 GB to the temporary directory. Times are CPU times, which other load disturbs least.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use jiff::Timestamp;
use serde_json::Value;
use tempfile::TempDir;

/// 1 January 2025.
const START: u64 = 1_735_689_600;
const PERIOD_SECONDS: u64 = 300 * 86_400;
const NODES: u64 = 1000;
const XIDS: [u32; 8] = [13, 31, 31, 43, 48, 63, 79, 119];

/// Each log's megabytes, lines for each error, and errors in one incident. The last is a storm.
const LOGS: [(u64, u64, u64); 4] = [
    (2000, 10_000, 10),
    (200, 1000, 10),
    (200, 100, 10),
    (200, 1, 100_000),
];

fn main() {
    let dir = TempDir::new().expect("a temporary directory");
    let is_only = |part| std::env::args().any(|argument| argument == part);
    if is_only("nodes") {
        return nodes(dir.path());
    }
    if !is_only("memory") {
        speed(dir.path());
        nodes(dir.path());
    }
    // Last, since a child's peak memory starts from its parent's, which reads all that was printed.
    many_incidents(dir.path());
}

fn speed(dir: &Path) {
    for (megabytes, lines_per_error, repeats) in LOGS {
        scan(megabytes, lines_per_error, repeats, dir);
    }

    let small = report(1_000_000, dir);
    let large = report(10_000_000, dir);
    println!(
        "report, ten times the input: {:.1} times as long (target: about 10)",
        large / small
    );

    let narrow = wide_jobs(2, dir);
    let wide = wide_jobs(500, dir);
    println!(
        "report, jobs of 500 nodes in place of 2: {:.1} times as long ({wide:.2} s against {narrow:.2} s; target: about 1)",
        wide / narrow
    );
}

fn scan(megabytes: u64, lines_per_error: u64, repeats: u64, dir: &Path) {
    let routine = "kernel: audit: type=1400 apparmor=\"STATUS\" operation=\"load\" pid=4242";
    let (lines, lines_per_incident) = (megabytes * 10_000, lines_per_error * repeats);
    let log = dir.join("kern.log");
    write(&log, 0..lines, |line| {
        // An error comes with its repeats, as in a real log.
        let incident = line / lines_per_incident;
        if line % lines_per_incident < repeats {
            error_line(incident, time(incident * lines_per_incident, lines))
        } else {
            format!("{}Z n{:03} {routine}", time(line, lines), line % NODES)
        }
    });

    let best = |command: &mut Command| {
        let runs = [(); 3].map(|()| measure(command, dir));
        runs.into_iter()
            .min_by(|a, b| a.seconds.total_cmp(&b.seconds))
            .expect("three runs")
    };
    let grep = best(
        Command::new("grep")
            .args(["-cE", "NVRM|SXid"])
            .arg(&log)
            .env("LC_ALL", "C"),
    );
    let scan = best(rig::gpuvet(&["scan"]).arg(&log));
    let incidents = lines.div_ceil(lines_per_incident);
    let title =
        format!("{megabytes} MB, 1 line in {lines_per_error} an error, {incidents} incidents");
    let target = if lines_per_error == 1 { 10 } else { 1 };
    assert!(scan.printed.contains(&format!("\n{incidents} incidents.")));
    println!(
        "scan, {title}: {:.2} of grep's time ({:.2} s against {:.2} s; target: {target}), {} MB (target: 64)",
        scan.seconds / grep.seconds,
        scan.seconds,
        grep.seconds,
        scan.megabytes
    );
}

fn many_incidents(dir: &Path) {
    const INCIDENTS: u64 = 200_000;
    let log = dir.join("kern.log");
    write(&log, 0..INCIDENTS, |number| {
        error_line(number, time(number, INCIDENTS))
    });
    for (arguments, mark) in [(&["scan"][..], "Xid "), (&["scan", "--json"], "root")] {
        let run = measure(rig::gpuvet(arguments).arg(&log), dir);
        // A few repeat a hang of the same GPU.
        assert!(run.printed.matches(mark).count() > 199_000);
        println!(
            "{}, {INCIDENTS} errors far apart: {:.1} s, {} MB (target: 150)",
            arguments.join(" "),
            run.seconds,
            run.megabytes
        );
    }
}

/// The worst case: every node has something to say, is in two partitions, and has been drained lately.
fn nodes(dir: &Path) {
    const CLUSTER: u64 = 10_000;
    write(&dir.join("sinfo.txt"), 0..2 * CLUSTER, |row| {
        let (node, partition) = (row / 2, row % 2);
        let (gpu, code) = (scatter(node) % 8, scatter(node) / 8 % 100);
        let fault = format!("Xid {code} GPU{gpu} has failed (0000:1{gpu}:00), needs reset");
        let [state, reason, comment] = match node % 2 {
            0 => ["idle+drain", &format!("gpuvet: {fault}"), "rack 7"].map(String::from),
            _ => {
                let notice = format!("gpuvet: would-drain: {fault} [since=2025-01-01T00:00:00Z]");
                ["idle", "none", &notice].map(String::from)
            }
        };
        format!("n{node:05}|p{partition}|{state}|{START}|{reason}|{comment}|(null)|\x1e")
            .replace('|', "\x1f")
    });
    let now = Timestamp::now().as_second() as u64;
    write(&dir.join("sacctmgr.txt"), 0..CLUSTER + 1, |row| {
        let start = now - 7200 - scatter(row) % 2_000_000;
        match row.checked_sub(1) {
            None => "NodeName|TimeStart|TimeEnd|Reason".into(),
            Some(node) => format!("n{node:05}|{start}|{}|gpuvet: Xid 79", start + 3600),
        }
    });
    for command in ["sinfo", "sacctmgr"] {
        let table = dir.join(command).with_extension("txt");
        rig::write_script(dir.join(command), &format!("exec cat {table:?}"));
    }
    let config = dir.join("gpuvet.toml");
    fs::write(&config, format!("paths.slurm-bin-dir = {dir:?}")).expect("a new file");

    for (arguments, mark) in [
        (&["nodes"][..], "5000 drained, 5000 would-drain"),
        (&["nodes", "--json"], "\"recent_drains\": 1"),
    ] {
        let run = measure(rig::gpuvet(arguments).arg("--config").arg(&config), dir);
        assert!(run.printed.contains(mark));
        println!(
            "{}, {CLUSTER} nodes: {:.2} s (target: 1)",
            arguments.join(" "),
            run.seconds
        );
    }
}

/// Returns the seconds taken.
fn report(jobs: u64, dir: &Path) -> f64 {
    let errors = jobs / 10;
    write(&dir.join("kern.log"), 0..errors, |error| {
        error_line(error, time(error, errors))
    });
    write(&dir.join("jobs.txt"), 0..jobs + 1, |job| {
        if job == 0 {
            return "JobID|User|State|Start|End|NodeList|AllocTRES".into();
        }
        let luck = scatter(job + errors);
        let (first, more) = (luck % (NODES - 8), luck / NODES % 8);
        let state = if job % 7 == 0 { "FAILED" } else { "COMPLETED" };
        let (start, end) = (time(job, jobs), time(job + 1 + luck % 400, jobs));
        let (user, last, gpus) = (luck % 499, first + more, 8 * (more + 1));
        // A busy cluster scatters some jobs, and so hardly ever repeats their lists of nodes.
        let stray = (job % 5 == 0).then(|| format!(",{:03}", (luck >> 20) % NODES));
        let nodes = format!("n[{first:03}-{last:03}{}]", stray.unwrap_or_default());
        format!("{job}|u{user}|{state}|{start}|{end}|{nodes}|cpu=64,gres/gpu={gpus},mem=500G")
    });

    let arguments = [
        "report", "--logs", "kern.log", "--jobs", "jobs.txt", "--gpus", "8000", "--json",
    ];
    let run = measure(
        rig::gpuvet(&arguments).env("TZ", "UTC").current_dir(dir),
        dir,
    );
    let report: Value = serde_json::from_str(&run.printed).expect("JSON");
    assert!(report["jobs"]["total"].as_u64() > Some(jobs * 99 / 100));
    assert!(report["jobs"]["hit"].as_u64() > Some(errors / 4));
    println!(
        "report, {jobs} jobs and {errors} errors: {:.1} s (target: 10 for a million), {} MB",
        run.seconds, run.megabytes
    );
    run.seconds
}

/// Returns the seconds taken. The input is as long for any `width`, and lists of nodes seldom repeat.
fn wide_jobs(width: u64, dir: &Path) -> f64 {
    const JOBS: u64 = 200_000;
    const ERRORS: u64 = JOBS / 10;
    write(&dir.join("kern.log"), 0..ERRORS, |error| {
        error_line(error, time(error, ERRORS))
    });
    write(&dir.join("jobs.txt"), 0..JOBS + 1, |job| {
        if job == 0 {
            return "JobID|State|Start|End|NodeList".into();
        }
        let (first, stray) = (scatter(job) % (NODES - width), scatter(job + JOBS) % NODES);
        let (start, end, last) = (time(job, JOBS), time(job + 2, JOBS), first + width - 2);
        format!("{job}|COMPLETED|{start}|{end}|n[{first:03}-{last:03},{stray:03}]")
    });
    let arguments = [
        "report", "--logs", "kern.log", "--jobs", "jobs.txt", "--json",
    ];
    let run = measure(
        rig::gpuvet(&arguments).env("TZ", "UTC").current_dir(dir),
        dir,
    );
    let report: Value = serde_json::from_str(&run.printed).expect("JSON");
    assert!(report["jobs"]["hit"].as_u64() > Some(ERRORS * width / NODES));
    run.seconds
}

/// The time of one of `all` items that are spread over the period.
fn time(item: u64, all: u64) -> jiff::civil::DateTime {
    let time = Timestamp::from_second((START + item * PERIOD_SECONDS / all) as i64);
    jiff::tz::Offset::UTC.to_datetime(time.expect("a time in 2025"))
}

/// Looks random, and is the same on every run.
fn scatter(number: u64) -> u64 {
    number
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(29)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        >> 24
}

fn error_line(number: u64, time: jiff::civil::DateTime) -> String {
    let luck = scatter(number);
    let (node, bus, code) = (
        luck % NODES,
        luck / NODES % 8,
        XIDS[(luck >> 20) as usize % XIDS.len()],
    );
    format!(
        "{time}Z n{node:03} kernel: NVRM: Xid (PCI:0000:1{bus}:00): {code}, pid=7, name=train, Ch 00000008"
    )
}

fn write(path: &Path, numbers: std::ops::Range<u64>, line: impl Fn(u64) -> String) {
    let mut file = BufWriter::new(File::create(path).expect("a new file"));
    let written = numbers
        .into_iter()
        .try_for_each(|number| writeln!(file, "{}", line(number)));
    written
        .and_then(|()| file.flush())
        .expect("room for the input");
}

struct Usage {
    seconds: f64,
    megabytes: f64,
    printed: String,
}

fn measure(command: &mut Command, dir: &Path) -> Usage {
    // Not /dev/null, for which grep stops at the first match.
    let output = dir.join("output");
    let child = command
        .stdout(File::create(&output).expect("a new file"))
        .spawn();
    let usage = wait(child.expect("the program starts"));
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Usage {
        seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        megabytes: (usage.ru_maxrss as f64 / 1024.0).round(),
        printed: fs::read_to_string(output).expect("text"),
    }
}

/// The standard library's `wait` does not tell what a child used.
#[allow(unsafe_code)]
fn wait(child: std::process::Child) -> libc::rusage {
    let (pid, mut usage) = (child.id() as libc::pid_t, std::mem::MaybeUninit::uninit());
    // SAFETY: the status may be null, and `usage` has room for what wait4 writes.
    let waited = unsafe { libc::wait4(pid, std::ptr::null_mut(), 0, usage.as_mut_ptr()) };
    assert_eq!(waited, pid);
    // SAFETY: wait4 succeeded, so it filled `usage`.
    unsafe { usage.assume_init() }
}
