//! Nodes with one hold each and no Slurm, so that nothing but that hold can turn a job away.

use rig::{Board, Job, Node};

use crate::package::remove_new_settings;

pub struct HeldNode {
    node: Node,
    /// Words from its reason.
    fault: &'static str,
}

impl HeldNode {
    fn by(fault: &'static str, board: Board, cause: impl FnOnce(&Node)) -> Self {
        let node = Node::new(board);
        remove_new_settings(&node);
        node.healthcheck().success();
        cause(&node);
        node.healthcheck().success();
        // The fault is not to be found in the log again.
        node.wrap_log(0);
        let held = Self { node, fault };
        held.assert_turns_jobs_away(1);
        held
    }

    pub fn of_an_old_kind() -> Self {
        Self::by("Xid 95 GPU1", Board::H100, |node| node.xid(1, 95))
    }

    pub fn of_each_new_kind() -> Vec<Self> {
        let pcie_error = |node: &Node| {
            let text = "AER: can't recover (no error_detected callback)";
            node.log(&format!("nvidia {}.0: {text}", node.pci(1)));
        };
        vec![
            // The first release looks for the Fabric Manager only on the first of these boards.
            Self::by("Fabric Manager", Board::A100, Node::stop_fabric_manager),
            Self::by("Fabric Manager", Board::H100, Node::stop_fabric_manager),
            Self::by("GPU1", Board::L40s, pcie_error),
            Self::by("port 1 is down", Board::H100, |node| {
                let check = node.script("check-ib", "echo port 1 is down; exit 2");
                node.configure(&format!("checks.site.ib.command = [{check:?}]"));
            }),
        ]
    }

    pub fn remove_new_settings(&self) {
        remove_new_settings(&self.node);
    }

    /// The health check goes first, since that is where a good reading would end the hold.
    #[track_caller]
    pub fn assert_turns_jobs_away(&self, job: u32) {
        self.node.later(10);
        self.node.healthcheck().success();
        let prolog = self.node.prolog(&Job::new(job));
        assert!(
            prolog.code == 1 && prolog.stderr.contains(self.fault),
            "no hold for {:?}: {prolog}",
            self.fault
        );
        assert!(!prolog.stderr.contains("damaged"), "{prolog}");
        println!("{}", prolog.stderr.lines().last().unwrap());
    }

    #[track_caller]
    pub fn assert_can_be_cleared(&self, job: u32) {
        self.node.run(&["clear"]).success();
        self.node.prolog(&Job::new(job)).success();
    }
}
