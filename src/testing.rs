//! What the unit tests share.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use proptest::test_runner::{Config, RngSeed};

use crate::checks::xid::parse_message;
use crate::model::{
    Allocation, GpuId, GpuRequest, GpuUuid, Job, JobId, KernelEvent, Moment, PciAddress, Run,
    Sequence,
};

/// The same cases on every run.
pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(79),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Fails unless a page of the manual ends with `generated`. `UPDATE_DOCS` makes it so.
pub fn assert_is_current(page: &str, generated: &str) {
    const MARK: &str = "<!-- The rest of this page is generated. -->\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
    let text = fs::read_to_string(&path).unwrap();
    let (prose, _) = text.split_once(MARK).expect("the page has its mark");
    let current = format!("{prose}{MARK}{generated}");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == current,
        "{page} is stale: run `UPDATE_DOCS=1 cargo test --lib documented`"
    );
}

/// An Xid from the GPU on PCI bus `bus`.
pub fn xid_line(bus: u8, code: u32, text: &str) -> String {
    format!("NVRM: Xid (PCI:0000:{bus:02x}:00): {code}, pid=7, name=train, {text}")
}

/// `line`, logged `second` seconds after boot as record number `second`.
pub fn event(second: u64, line: &str) -> KernelEvent {
    KernelEvent {
        sequence: Sequence(second),
        at: Duration::from_secs(second).into(),
        message: parse_message(line).expect("a line from the driver"),
    }
}

/// The GPU with this index, which is also its PCI bus.
pub fn gpu_id(index: u8) -> GpuId {
    GpuId {
        index: Some(index.into()),
        uuid: Some(GpuUuid(format!("GPU-{index}"))),
        pci: Some(PciAddress {
            domain: 0,
            bus: index,
            device: 0,
        }),
    }
}

/// The first run of a job, to which nothing has happened.
pub fn run(job: u32) -> Run {
    Run::new(JobId(job), 0, Allocation::WholeNode, Moment::default())
}

/// A job on the first or the second GPU.
pub fn job(id: u32) -> Job {
    Job {
        id: JobId(id),
        restarts: 0,
        uid: None,
        gpus: GpuRequest {
            positions: vec![id % 2],
            ..GpuRequest::default()
        },
        wants_requeue: false,
        exit: String::new(),
        slurm_conf: None,
    }
}
