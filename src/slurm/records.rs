//! The whole cluster's past, as tables for `gpuvet report`.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Slurm, SlurmError};

impl Slurm {
    /// Every run of every user's jobs in `period`, with a header.
    pub fn job_table(
        &self,
        period: &Range<Timestamp>,
        comment: Option<&str>,
    ) -> Result<String, SlurmError> {
        let columns = ["JobIDRaw,User,State,Start,End,NodeList,AllocTRES"]
            .into_iter()
            .chain(comment);
        let arguments = [
            "--allusers",
            "--allocations",
            "--duplicates",
            "--parsable2",
            &format!("--starttime={}", local(period.start)),
            &format!("--endtime={}", local(period.end)),
            &format!("--format={}", columns.collect::<Vec<_>>().join(",")),
        ];
        self.run("sacct", &arguments)
    }

    /// Each time that a node was drained or down in `period`, with a header.
    pub fn drain_table(&self, period: &Range<Timestamp>) -> Result<String, SlurmError> {
        let arguments = [
            "--parsable2",
            "show",
            "event",
            "Event=Node",
            &format!("Start={}", local(period.start)),
            &format!("End={}", local(period.end)),
            "Format=NodeName,TimeStart,TimeEnd,Reason",
        ];
        self.run("sacctmgr", &arguments)
    }

    /// Lines such as `n1 gpu:h100:4(S:0-1)`.
    pub fn gres_of_nodes(&self) -> Result<String, SlurmError> {
        self.run(
            "sinfo",
            &["--all", "--Node", "--noheader", "--format=%N %G"],
        )
    }
}

/// Slurm's commands take no zone.
fn local(time: Timestamp) -> String {
    TimeZone::system()
        .to_datetime(time)
        .strftime("%FT%T")
        .to_string()
}
