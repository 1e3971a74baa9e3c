//! `gpuvet doctor`: whether this node is really protected.
//!
//! Each topic has a file. Its `observe` gathers facts, and its `judge` is a pure function of them.
//! Only the test job changes anything.

mod accounting;
mod configuration;
mod controller;
mod driver;
mod gres;
mod hooks;
mod host_root;
mod installation;
mod kernel_log;
mod mode;
mod overrides;
mod plugin;
mod power_saving;
mod prolog_flags;
mod report;
mod site_commands;
mod slurm_conf;
mod state_dir;
mod test;
mod test_job;
mod watcher;

use std::path::PathBuf;

use anyhow::bail;
use jiff::Timestamp;

use crate::cli::Node;
use crate::cli::{Common, Exit, Outcome};
use crate::model::{Hardware, Observation};
use crate::policy::Event;
use crate::slurm::LiveConfig;
use controller::NodeRecord;
use installation::Installation;
use report::Report;
use test::{Status, Test, Topic};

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
    let installation = Installation::find(&common.options);
    let loaded = common.options.load();
    let mut tests = vec![configuration::judge(
        &installation.config,
        configuration::observe(&installation.config, &loaded),
    )];

    // Without a configuration there is no telling which files and commands to test.
    let mut has_gpus = true;
    if let Ok(config) = loaded {
        let node = Node::open(name.clone(), config);
        let (config, file) = (&node.config, &installation.config);
        tests.extend(overrides::judge(&config.unmatched, &name, file));
        let observation = match host_root::observe(&config.paths) {
            Some(missing) => {
                tests.push(host_root::judge(missing, &config.paths, file));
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
    let state_dir = state_dir::observe(node);
    let is_shut_out = state_dir.write_error.is_some() || observation.log.unreadable.is_some();
    if is_shut_out && !rustix::process::geteuid().is_root() {
        bail!("this user cannot reach the kernel log or the state, as the hooks do; run as root");
    }

    let (file, policy) = (&installation.config, node.config.policy());
    let mut tests = mode::judge(&policy, node.state.pause, Timestamp::now(), file);
    let commands = site_commands::observe(&node.config);
    tests.extend(
        commands
            .iter()
            .map(|command| site_commands::judge(command, file)),
    );
    tests.push(state_dir::judge(&state_dir, &node.name, file));
    tests.extend(kernel_log::judge(&kernel_log::observe(
        &node.config.paths,
        observation,
    )));
    tests.push(watcher::judge(node));
    tests.extend(driver::judge(observation.hardware.as_ref(), file));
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
        Err(error) => return vec![controller::judge_silence(&error, &installation.config)],
    };
    let record = NodeRecord::ask(&node.slurm, &node.name);
    let expects_gpus = observation.is_some();
    let mut tests = vec![controller::judge(&live, &record, &node.name, expects_gpus)];

    let plugin = plugin::observe(&node.slurm, &live);
    tests.push(plugin::judge(&plugin, live.release(), installation));
    let Ok(record) = record else {
        // A login node runs no hooks.
        return tests;
    };

    let mut programs = hooks::observe(&live, &node.config.paths);
    tests.extend(prolog_flags::judge(&live, &node.config.timeouts));
    let suspend_time = power_saving::observe(&node.slurm, &live, &record).filter(|_| expects_gpus);
    tests.extend(suspend_time.map(|time| power_saving::judge(time, &live, &record, &node.name)));
    // A repair keeps us from looking at the GPUs, which is not the same as there being none.
    let no_gpus = Hardware::default();
    if let Some(hardware) = observation.map_or(Some(&no_gpus), |seen| seen.hardware.as_ref()) {
        let layout = gres::observe(&live, &node.name);
        tests.extend(gres::judge(&record, &layout, hardware, &node.name));
    }
    let given = std::env::var_os("SLURM_CONF")
        .filter(|_| expects_gpus)
        .map(PathBuf::from);
    tests.extend(slurm_conf::judge(
        given.as_deref(),
        node,
        &installation.config,
    ));
    tests.push(accounting::judge(
        &accounting::observe(node, &live),
        &installation.config,
    ));

    match test_job {
        Some(options) if expects_gpus => {
            let trial = test_job::run(node, &record, plugin.is_loaded, options);
            programs.seen_running = trial.hooks_that_ran();
            tests.push(test_job::judge(&trial, &node.name));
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
    tests.extend(hooks::judge(&programs, &live, installation));
    tests
}
