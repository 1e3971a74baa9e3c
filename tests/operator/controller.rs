//! Scripts for Slurm's commands, which remember one node's record and one job in files.

use std::fs;
use std::path::PathBuf;

use rig::{Node, write_file};

pub struct Controller {
    dir: PathBuf,
}

impl Controller {
    pub fn start(node: &Node) -> Self {
        let dir = node.dir().join("controller");
        write_file(dir.join("boot"), "1");
        write_file(dir.join("others"), "");
        write_file(dir.join("on-reboot"), "");
        write_file(dir.join("Comment"), "");
        write_file(dir.join("Extra"), "");
        let scontrol = r#"
            case "$*" in
                "show config") echo "BOOT_TIME = $(cat boot)" ;;
                update*" Comment="* | update*" Extra="*) printf %s "${3#*=}" >"${3%%=*}" ;;
                update*state=drain*) printf %s "${4#reason=}" >reason ;;
                update*state=resume) rm reason ;;
                update*AdminComment=*) printf %s "${3#AdminComment=}" >comment ;;
                notify*) echo "$3" >>told ;;
                requeue*) [ ! -e no-requeue ] && echo "requeue $2" >>stopped ;;
                reboot*) echo >>reboots; printf ' : reboot issued' >>reason; . ./on-reboot ;;
                *) exit 1 ;;
            esac"#;
        node.stub("scontrol", &format!("cd {dir:?}{scontrol}"));
        let sinfo = r#"
            case "$*" in
                *=Comment:*) printf '%s\037\036\n' "$(cat Comment)" ;;
                *=Extra:*) printf '%s\037\036\n' "$(cat Extra)" ;;
                *--nodes*)
                    if [ -e reason ]
                    then printf 'idle+drain|%s|%s\n' "$(date -r reason +%s)" "$(cat reason)"
                    else echo 'idle|Unknown|none'
                    fi
                    if [ -e next ]; then mv next now; sh now >&2; fi ;;
                *) cat others ;;
            esac"#;
        node.stub("sinfo", &format!("cd {dir:?}{sinfo}"));
        node.stub("squeue", "true");
        Self { dir }
    }

    /// Job 1 is running with these steps, after this many requeues.
    pub fn run_job(&self, node: &Node, nodes: &str, restarts: u32, steps: &str) {
        let dir = &self.dir;
        let squeue = format!(
            r#"
            case "$*" in
                *--steps*) for step in batch {steps}; do echo "1.$step"; done ;;
                *RestartCnt*) echo "1|1|RUNNING|{nodes}|None|{restarts}|10||" ;;
                *comment*) [ ! -e comment ] || cat comment ;;
            esac"#
        );
        node.stub("squeue", &format!("cd {dir:?}{squeue}"));
        node.stub("scancel", &format!(r#"cd {dir:?}; echo "$1" >>stopped"#));
    }

    pub fn refuse_requeues(&self) {
        write_file(self.dir.join("no-requeue"), "");
    }

    /// What has been cancelled or requeued, separated by spaces.
    pub fn stopped(&self) -> String {
        self.read("stopped").trim().replace('\n', " ")
    }

    /// What the job has been told.
    pub fn told(&self) -> String {
        self.read("told")
    }

    pub fn comment(&self) -> String {
        self.read("comment")
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap_or_default()
    }

    /// `None` while the node is in service.
    pub fn reason(&self) -> Option<String> {
        fs::read_to_string(self.dir.join("reason")).ok()
    }

    pub fn drain(&self, reason: &str) {
        write_file(self.dir.join("reason"), reason);
    }

    /// The node's `Comment` or `Extra`.
    pub fn text(&self, field: &str) -> String {
        fs::read_to_string(self.dir.join(field)).expect("it is one of the two")
    }

    pub fn set_text(&self, field: &str, text: &str) {
        write_file(self.dir.join(field), text);
    }

    pub fn resume(&self) {
        fs::remove_file(self.dir.join("reason")).expect("the node is drained");
    }

    pub fn reboots(&self) -> usize {
        fs::read_to_string(self.dir.join("reboots")).map_or(0, |text| text.len())
    }

    /// `scontrol reboot` ends with this shell text.
    pub fn on_reboot(&self, script: &str) {
        write_file(self.dir.join("on-reboot"), script);
    }

    /// Runs this shell text once, between an answer about the node and gpuvet's reading of it.
    pub fn after_the_next_answer(&self, script: &str) {
        write_file(self.dir.join("next"), script);
    }

    /// It shows the drain once more, and then restarts without it.
    pub fn crash_after_the_next_answer(&self) {
        self.after_the_next_answer("rm reason; echo 2 >boot");
    }

    pub fn stop_listing_the_cluster(&self) {
        fs::remove_file(self.dir.join("others")).expect("it is listed");
    }

    /// The rest of the cluster: this many nodes that were drained for a hang `minutes` ago.
    pub fn others_hung(&self, count: usize, minutes: i64) {
        let since = jiff::Timestamp::now().as_second() - 60 * minutes;
        let reason = "gpuvet: driver hangs, needs reboot, inferred";
        let row = |number| format!("other{number}|drained|gpu:8|{since}|{reason}\n");
        write_file(
            self.dir.join("others"),
            String::from_iter((0..count).map(row)),
        );
    }
}
