//! `gpuvet doctor`: gathers facts for `policy::doctor` to judge. Only the test job changes anything.

mod hooks;
mod node;
mod plugin;
mod slurm;
mod test_job;

use std::path::PathBuf;

use anyhow::bail;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Common, Exit, Node, Outcome};
use crate::hooks::watcher;
use crate::model::{Hardware, LiveConfig, Observation};
use crate::policy::Event;
use crate::policy::doctor::{self, Installation, Status, Test, Topic};
use crate::reports::doctor::Report;
use crate::slurm::{SlurmError, gres};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Also run a short job on this node, to prove that slurmd runs the hooks
    #[arg(long)]
    test_job: bool,
    /// More options for the test job's srun, such as --account=ops
    #[arg(last = true, value_name = "SRUN_OPTION", requires = "test_job")]
    srun_options: Vec<String>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let name = common.options.node();
    let installation = node::installation(&common.options);
    let loaded = common.options.load();
    let mut tests = vec![doctor::configuration::judge(
        &installation.config,
        node::config_file(&installation.config, &loaded),
    )];

    // Without a configuration there is no telling which files and commands to test.
    let mut has_gpus = true;
    if let Ok(config) = loaded {
        let node = Node::open(name.clone(), config);
        let (config, file) = (&node.config, &installation.config);
        tests.extend(doctor::overrides::judge(&config.unmatched, &name, file));
        let observation = match node::missing_under_host_root(&config.paths) {
            Some(missing) => {
                tests.push(doctor::host_root::judge(missing, &config.paths, file));
                None
            }
            None => node.inspect(Event::Survey)?.task.observation,
        };
        has_gpus = observation.is_some();
        if let Some(observation) = &observation {
            tests.extend(test_node(&node, observation, &installation)?);
        }
        let test_job = Some(&*arguments.srun_options).filter(|_| arguments.test_job);
        tests.extend(test_slurm(
            &node,
            observation.as_deref(),
            &installation,
            test_job,
        ));
    }

    let has_failed = tests.iter().any(|test| test.status == Status::Fail);
    common.output.show(&Report::new(&name, has_gpus, tests))?;
    Ok(if has_failed {
        Exit::Fault
    } else {
        Exit::Success
    })
}

/// What a hook needs of the machine itself.
fn test_node(
    node: &Node,
    observation: &Observation,
    installation: &Installation,
) -> anyhow::Result<Vec<Test>> {
    let state_dir = node::state_dir(node);
    let is_shut_out = state_dir.write_error.is_some() || observation.log.unreadable.is_some();
    if is_shut_out && !rustix::process::geteuid().is_root() {
        bail!("this user cannot reach the kernel log or the state, as the hooks do; run as root");
    }

    let (file, policy) = (&installation.config, node.config.policy());
    let (now, zone) = (Timestamp::now(), TimeZone::system());
    let mut tests = doctor::mode::judge(&policy, node.state.pause, now, &zone, file);
    tests.extend(doctor::site_commands::judge(
        &node.config,
        node::condition,
        file,
    ));
    tests.push(doctor::state_dir::judge(&state_dir, &node.name, file));
    tests.extend(doctor::kernel_log::judge(&node::kernel_log(
        &node.config.paths,
        observation,
    )));
    let is_watched = watcher::is_running(&node.config.paths);
    tests.push(doctor::watcher::judge(
        is_watched,
        &node.state,
        &node.config,
    ));
    tests.extend(doctor::driver::judge(observation.hardware.as_ref(), file));
    Ok(tests)
}

/// `observation` is `None` on a node without GPUs.
fn test_slurm(
    node: &Node,
    observation: Option<&Observation>,
    installation: &Installation,
    test_job: Option<&[String]>,
) -> Vec<Test> {
    let live = match LiveConfig::ask(&node.slurm) {
        Ok(live) => live,
        Err(error) => {
            let is_installed = !matches!(error, SlurmError::NotInstalled(_));
            return vec![doctor::controller::judge_silence(
                error,
                is_installed,
                &installation.config,
            )];
        }
    };
    let record = slurm::node_record(node);
    let expects_gpus = observation.is_some();
    let mut tests = vec![doctor::controller::judge(
        &live,
        &record,
        &node.name,
        expects_gpus,
    )];

    let plugin = plugin::observe(&node.slurm, &live);
    tests.push(doctor::plugin::judge(&plugin, live.release(), installation));
    let Ok(record) = record else {
        // A login node runs no hooks.
        return tests;
    };

    let mut programs = hooks::observe(&live, &node.config.paths);
    tests.extend(doctor::prolog_flags::judge(&live, &node.config.timeouts));
    let suspend_time = slurm::suspend_time(&node.slurm, &live, &record).filter(|_| expects_gpus);
    tests.extend(
        suspend_time.map(|time| doctor::power_saving::judge(time, &live, &record, &node.name)),
    );
    // A repair keeps us from looking at the GPUs, which is not the same as there being none.
    let no_gpus = Hardware::default();
    if let Some(hardware) = observation.map_or(Some(&no_gpus), |seen| seen.hardware.as_ref()) {
        let layout = gres::layout(&live.local_file(), &node.name, true);
        tests.extend(doctor::gres::judge(&record, &layout, hardware, &node.name));
    }
    let given = std::env::var_os("SLURM_CONF")
        .filter(|_| expects_gpus)
        .map(PathBuf::from);
    tests.extend(doctor::slurm_conf::judge(
        given.as_deref(),
        &node.config.paths,
        &node.state,
        &installation.config,
    ));
    tests.push(doctor::accounting::judge(
        &slurm::accounting(node, &live),
        &installation.config,
    ));

    match test_job {
        Some(options) if expects_gpus => {
            let trial = test_job::run(node, &record, plugin.is_loaded, options);
            programs.seen_running = trial.hooks_that_ran();
            tests.push(doctor::test_job::judge(&trial, &node.name));
        }
        Some(_) => tests.push(Test::skip(
            Topic::TestJob,
            "the hooks leave no trace on a node without GPUs",
        )),
        None => tests.push(Test::skip(
            Topic::TestJob,
            "add --test-job to prove that slurmd runs the hooks",
        )),
    }
    tests.extend(doctor::hooks::judge(&programs, &live, installation));
    tests
}
