//! A report's tables, for both the terminal and the page.

use itertools::Itertools;

use super::comparison;
use super::numbers::{UNKNOWN, amount, count, percent, with_interval};
use super::table::{Section, Table};
use crate::model::counted;
use crate::reports::fleet::risk::HALF_LIFE;
use crate::reports::fleet::study::{Lemon, Study};
use crate::reports::style::local_time;

/// The JSON has them all.
pub const MOST_LEMONS: usize = 10;

/// Those with something in them.
pub fn all(study: &Study) -> Vec<Section> {
    let previous = study.previous.as_ref();
    let comparison = previous.map(|previous| comparison::section(study, previous));
    let sections = [
        vendor(study),
        at_risk(study),
        errors(study),
        jobs(study),
        verdicts(study),
        models(study),
        lemons("Worst nodes", "Node", &study.lemons.nodes),
        lemons("Worst GPUs", "GPU", &study.lemons.gpus),
        suspects(study),
        errors_by_model(study),
        would_drain(study),
    ];
    comparison
        .into_iter()
        .chain(sections)
        .filter(|section| !section.table.is_empty())
        .collect()
}

fn errors(study: &Study) -> Section {
    let titles = [
        "Error",
        "Meaning",
        "Class",
        ">Count",
        ">Devices",
        ">GPU-hours between errors",
    ];
    let rows = study.errors().map(|error| {
        [
            error.short_name(),
            error.summary.into(),
            error.class.to_string(),
            count(error.count),
            count(error.devices),
            with_interval(error.mtbe.per_gpu(), amount),
        ]
    });
    Section {
        title: "Errors",
        explanation: format!(
            "An Xid is an error code from NVIDIA's driver. Repeats on one GPU within {} s count once. \
             The classes reset, reboot and service need that repair; app is a program's own bug.",
            study.merge_window_seconds
        ),
        table: Table::new(titles, rows),
    }
}

fn jobs(study: &Study) -> Section {
    let titles = [
        "Error",
        ">Jobs hit",
        ">Failed",
        ">Hung",
        ">Chance of either",
        ">Blamed by gpuvet",
    ];
    let met = study
        .errors()
        .filter(|error| error.jobs_hit + error.jobs_blamed > 0);
    let rows = met.map(|error| {
        [
            error.short_name(),
            count(error.jobs_hit),
            count(error.jobs_failed),
            count(error.jobs_hung),
            with_interval(error.kill_chance, percent),
            if study.verdicts.exist() {
                count(error.jobs_blamed)
            } else {
                UNKNOWN.into()
            },
        ]
    });
    Section {
        title: "What errors do to jobs",
        explanation: format!(
            "A job is hit if it was running on the node, and failed by the error if it failed within {} s. \
             It hung if it outlived a hardware fault for longer, and never completed. \
             That is an estimate from times alone. gpuvet, where it ran, knew which GPUs each job held.",
            study.failure_window_seconds
        ),
        table: Table::new(titles, rows),
    }
}

fn verdicts(study: &Study) -> Section {
    let (own, jobs) = (&study.verdicts, study.jobs.as_ref());
    let rows = [
        (
            "hardware",
            own.hardware,
            jobs.map(|jobs| jobs.failed_by_hardware),
            jobs.map(|jobs| jobs.confirmed),
        ),
        ("application", own.application, None, None),
        ("unknown", own.unknown, None, None),
    ];
    let known = |jobs: Option<usize>| jobs.map_or(UNKNOWN.into(), count);
    let rows = rows.map(|(cause, own, estimated, both)| {
        [cause.into(), count(own), known(estimated), known(both)]
    });
    Section {
        title: "gpuvet's verdicts on jobs",
        explanation: "What gpuvet concluded as each job ended, beside the estimate from times."
            .into(),
        table: Table::new(
            ["Cause", ">By gpuvet", ">Estimated", ">Both"],
            rows.into_iter().filter(|_| own.exist()),
        ),
    }
}

fn models(study: &Study) -> Section {
    let titles = [
        "Model",
        ">GPUs",
        ">Faults",
        ">GPU-hours between faults",
        ">Memory errors",
        ">GB-hours between them",
    ];
    let rows = study.models.iter().map(|model| {
        [
            model.name.clone(),
            amount(model.gpus as f64),
            count(model.faults),
            with_interval(model.mtbf_gpu_hours, amount),
            count(model.memory.uncorrectable),
            with_interval(model.memory.mtbe.per_gb(), amount),
        ]
    });
    Section {
        title: "GPU models",
        explanation:
            "More hours are better. GB-hours allow for one model having more memory than another."
                .into(),
        table: Table::new(titles, rows),
    }
}

fn errors_by_model(study: &Study) -> Section {
    // With one model, this would repeat the table of errors.
    let models = study.models.iter().filter(|_| study.models.len() > 1);
    let each = models.flat_map(|model| model.xids.iter().map(move |xid| (model, xid)));
    let rows = each.sorted_by_key(|(_, xid)| xid.code).map(|(model, xid)| {
        [
            format!("Xid {}", xid.code),
            model.name.clone(),
            count(xid.count),
            with_interval(xid.mtbe.per_gpu(), amount),
        ]
    });
    Section {
        title: "Errors by model",
        explanation: "Where two ranges overlap widely, the difference may be chance.".into(),
        table: Table::new(
            ["Error", "Model", ">Count", ">GPU-hours between errors"],
            rows,
        ),
    }
}

fn lemons(title: &'static str, subject: &'static str, lemons: &[Lemon]) -> Section {
    let rows = lemons.iter().take(MOST_LEMONS).map(|lemon| {
        let hosts = lemon.hosts.join(", ");
        [
            if lemon.name.starts_with(&hosts) {
                lemon.name.clone()
            } else {
                format!("{} in {hosts}", lemon.name)
            },
            count(lemon.faults),
            count(lemon.failed_jobs),
            local_time(lemon.last_fault),
            lemon.causes.join(", "),
        ]
    });
    Section {
        title,
        explanation: format!(
            "Of {} with a fault, those with the most faults and failed jobs. \
             This is a record of the past, and not a forecast.",
            count(lemons.len())
        ),
        table: Table::new(
            [subject, ">Faults", ">Failed jobs", "Latest", "Causes"],
            rows,
        ),
    }
}

fn suspects(study: &Study) -> Section {
    let gpus = study
        .lemons
        .suspect_gpus
        .iter()
        .take(MOST_LEMONS)
        .map(|suspect| {
            let pattern = format!(
                "Xid {} under {}",
                suspect.code,
                counted(suspect.users, "user")
            );
            ["the GPU".into(), suspect.gpu.clone(), pattern]
        });
    let programs = study
        .lemons
        .suspect_programs
        .iter()
        .take(MOST_LEMONS)
        .map(|suspect| {
            let pattern = format!("Xid {} on {}", suspect.code, counted(suspect.gpus, "GPU"));
            ["the code".into(), format!("user {}", suspect.user), pattern]
        });
    Section {
        title: "The GPU or the code?",
        explanation:
            "Either can cause some errors. One that many users meet on one GPU points to the GPU; \
                      one that follows a user across GPUs points to the code."
                .into(),
        table: Table::new(["Points to", "Which", "Pattern"], gpus.chain(programs)),
    }
}

fn vendor(study: &Study) -> Section {
    let rows = study.vendor.iter().map(|case| {
        let gpu = case.gpu.clone().unwrap_or_default();
        let name = gpu
            .uuid
            .map(|uuid| uuid.0)
            .or(gpu.pci.map(|pci| pci.to_string()));
        [
            case.node.clone(),
            name.unwrap_or(UNKNOWN.into()),
            local_time(case.since),
            case.reason.clone(),
        ]
    });
    Section {
        title: "For the vendor",
        explanation:
            "NVIDIA's policy names these faults as grounds for replacement. Some of the GPUs may \
                      have been replaced since. On the node, gpuvet bundle packs the evidence."
                .into(),
        table: Table::new(["Node", "GPU", "Since", "Reason"], rows),
    }
}

fn at_risk(study: &Study) -> Section {
    let rows = study.at_risk.iter().take(MOST_LEMONS).map(|node| {
        [
            node.name.clone(),
            format!("{:.2}", node.score),
            count(node.faults),
            local_time(node.last_fault),
        ]
    });
    Section {
        title: "Nodes at risk",
        explanation: format!(
            "Faults cluster in time, so these are the likeliest to fail next. Each fault on record \
             adds 1 to the score, and half as much after every {} days.",
            HALF_LIFE.as_hours() / 24
        ),
        table: Table::new(["Node", ">Score", ">Faults on record", "Latest"], rows),
    }
}

fn would_drain(study: &Study) -> Section {
    let nodes = &study.would_drain.nodes;
    let rows = nodes.iter().map(|node| {
        [
            node.name.clone(),
            count(node.drains),
            local_time(node.last_fault),
            if node.dry_run {
                "dry run"
            } else {
                "kernel log"
            }
            .into(),
            node.reasons.join("; "),
        ]
    });
    Section {
        title: "What gpuvet would have drained",
        explanation: format!(
            "{} in all. A drained node finishes its jobs, and starts no more until it is repaired.",
            counted(nodes.len(), "node")
        ),
        table: Table::new(["Node", ">Drains", "Latest", "Source", "Reason"], rows),
    }
}
