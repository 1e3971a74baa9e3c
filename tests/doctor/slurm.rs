//! What the doctor finds wrong with Slurm's settings, as a stand-in for `scontrol` shows them.

use std::fs;

use rig::{built, write_file, write_script};

use crate::{assert_no_problem, only_problem, protected_node, shell, show_config};

fn own_line(key: &str, program: &str) -> String {
    format!("{key}={}", built(program).display())
}

#[test]
fn each_absent_setting_gets_its_line() {
    let node = protected_node();
    for (setting, test, status, line) in [
        (
            "Prolog = (null)",
            "prolog",
            "fail",
            own_line("Prolog", "gpuvet-prolog"),
        ),
        (
            "Epilog = /no/such/file",
            "epilog",
            "fail",
            own_line("Epilog", "gpuvet-epilog"),
        ),
        (
            "HealthCheckProgram = (null)",
            "health-check",
            "warn",
            own_line("HealthCheckProgram", "gpuvet-healthcheck"),
        ),
        (
            "HealthCheckInterval = 0 sec",
            "health-check",
            "warn",
            "HealthCheckInterval=300".into(),
        ),
        (
            "HealthCheckNodeState = CYCLE,ALLOC",
            "health-check",
            "warn",
            "HealthCheckNodeState=ANY".into(),
        ),
        (
            "PrologFlags = (null)",
            "prolog-flags",
            "fail",
            "PrologFlags=Alloc,DeferBatch".into(),
        ),
    ] {
        show_config(&node, &[setting]);
        assert_eq!(only_problem(&node, test, status), line);
        show_config(&node, &[&line.replace('=', " = ")]);
        assert_no_problem(&node);
    }
}

#[test]
fn a_sites_own_prolog_is_kept() {
    let node = protected_node();
    let script = node.script("site-prolog", "# some day: gpuvet-prolog");
    let setting = format!("Prolog = {}", script.display());
    show_config(&node, &[&setting]);
    let second_line = only_problem(&node, "prolog", "fail");
    assert_eq!(second_line, own_line("Prolog", "gpuvet-prolog"));

    // Here a second line would replace the first.
    show_config(&node, &[&setting, "SLURM_VERSION = 23.11.4"]);
    let call = only_problem(&node, "prolog", "fail");
    assert!(call.ends_with("gpuvet-prolog || exit 1"), "{call}");
    write_script(&script, &call);
    assert_no_problem(&node);
}

#[test]
fn a_glob_gets_a_link_and_every_match_must_be_executable() {
    let node = protected_node();
    let dir = node.dir().join("epilog.d");
    write_file(dir.join("10-clean.sh"), "#!/bin/sh\n");
    show_config(&node, &[&format!("Epilog = {}/*.sh", dir.display())]);
    for command in ["chmod +x ", "ln -s "] {
        let fix = only_problem(&node, "epilog", "fail");
        assert!(fix.starts_with(command), "{fix}");
        shell(&fix);
    }
    assert_no_problem(&node);
}

#[test]
fn nhc_may_run_the_health_check() {
    let node = protected_node();
    let nhc = node.script("nhc", "");
    show_config(&node, &[&format!("HealthCheckProgram = {}", nhc.display())]);
    node.write(
        "etc/nhc/nhc.conf",
        &only_problem(&node, "health-check", "warn"),
    );
    assert_no_problem(&node);
}

#[test]
fn a_plugin_line_is_followed_through_includes_to_its_helper() {
    let node = protected_node();
    let etc = node.config().with_file_name("");
    write_file(
        etc.join("plugstack.conf"),
        "include plugstack.conf.d/*.conf\r\n",
    );
    let line = "optional spank_gpuvet.so gpuvet=/no/such/gpuvet # ours\r\n";
    write_file(etc.join("plugstack.conf.d/gpuvet.conf"), line);
    only_problem(&node, "plugin", "fail");
    let table = node.run(&["doctor"]).stdout;
    assert!(table.contains("/no/such/gpuvet does not exist"), "{table}");

    fs::remove_dir_all(etc.join("plugstack.conf.d")).unwrap();
    node.stub("srun", "echo --help");
    only_problem(&node, "plugin", "warn");
}

#[test]
fn gres_must_match_the_gpus() {
    let node = protected_node();
    node.gres_conf("Name=gpu File=/dev/nvidia[1-8]\n");
    let fix = only_problem(&node, "gres", "fail");
    assert_eq!(fix, "NodeName=n1 Name=gpu File=/dev/nvidia[0-7]");
    node.gres_conf(&fix);
    assert_no_problem(&node);

    node.edit(|scenario| scenario.gpus[0].enable_mig(7));
    assert_eq!(only_problem(&node, "gres", "warn"), "Gres=gpu:14");
    node.heal();
    node.unplug(7);
    assert_eq!(only_problem(&node, "gres", "fail"), "Gres=gpu:7");
}

#[test]
fn a_gres_list_whose_order_cannot_be_known_warns() {
    let node = protected_node();
    node.gres_conf("Include gone.conf\n");
    node.gres_conf(&only_problem(&node, "gres", "warn"));
    assert_no_problem(&node);
}

#[test]
fn power_saving_must_spare_a_drained_node() {
    let node = protected_node();
    let saving_power = |settings: &[&str]| {
        let always = ["SuspendProgram = /bin/off", "SuspendTime = 600 sec"];
        show_config(&node, &[&always, settings].concat());
    };
    for (setting, line) in [
        ("SuspendExcStates = DOWN", "SuspendExcStates=DOWN,DRAIN"),
        ("SuspendExcNodes = n[1-4]:2", "SuspendExcStates=DRAIN"),
        ("SLURM_VERSION = 22.05.8", "SuspendExcNodes=n1"),
    ] {
        saving_power(&[setting]);
        assert_eq!(only_problem(&node, "power-saving", "warn"), line);
        saving_power(&[setting, &line.replace('=', " = ")]);
        assert_no_problem(&node);
    }
    for setting in [
        "SuspendExcParts = debug,main",
        "SuspendExcNodes = m[1-4]:2,n[1-2]",
    ] {
        saving_power(&[setting]);
        assert_no_problem(&node);
    }
    show_config(
        &node,
        &["SuspendProgram = /bin/off", "SuspendTime = INFINITE"],
    );
    assert_no_problem(&node);
}

#[test]
fn accounting_must_answer_unless_it_is_not_wanted() {
    let node = protected_node();
    node.stub("sacctmgr", "echo 'Connection refused' >&2; exit 1");
    let fix = only_problem(&node, "accounting", "fail");
    node.configure(&format!("[jobs]\n{fix}"));
    assert_no_problem(&node);
}

#[test]
fn a_silent_controller_fails_and_its_words_stay_text() {
    let node = protected_node();
    node.stub("scontrol", r"printf 'down\033[2J' >&2; exit 1");
    assert_eq!(only_problem(&node, "slurm", "fail"), "scontrol ping");
    let table = node.run(&["doctor"]).stdout;
    assert!(table.contains(r"down\u{1b}[2J"), "{table}");
}
