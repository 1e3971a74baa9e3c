//! The programs that the configuration names. Nothing else runs them until a GPU has failed.

use std::path::Path;

use rustix::fs::Access;

use super::configuration::others_can_write;
use super::test::{Fix, Test, Topic, quoted};
use crate::config::{Allow, Config};

pub struct SiteCommand<'a> {
    setting: &'static str,
    program: &'a Path,
    condition: Condition,
}

enum Condition {
    Sound,
    Missing,
    NotExecutable,
    Exposed,
}

/// Those that gpuvet may run without being asked.
pub fn observe(config: &Config) -> Vec<SiteCommand<'_>> {
    let repair = &config.repair;
    let reset = Some(&repair.reset_command).filter(|_| repair.allow != Allow::None);
    let settings = [
        ("drain.command", config.drain.command.as_ref()),
        ("repair.reset-command", reset),
        ("repair.verify-command", repair.verify_command.as_ref()),
    ];
    let commands = settings.into_iter().filter_map(|(setting, line)| {
        let program = &line?.program;
        Some(SiteCommand {
            setting,
            program,
            condition: condition(program),
        })
    });
    commands.collect()
}

fn condition(program: &Path) -> Condition {
    if !program.is_file() {
        Condition::Missing
    } else if rustix::fs::access(program, Access::EXEC_OK).is_err() {
        Condition::NotExecutable
    } else if others_can_write(program) {
        Condition::Exposed
    } else {
        Condition::Sound
    }
}

pub fn judge(command: &SiteCommand, config: &Path) -> Test {
    let SiteCommand {
        setting,
        program,
        condition,
    } = command;
    let named = format!("{setting} names {}", program.display());
    let program = quoted(program);
    match condition {
        Condition::Sound => Test::ok(Topic::Commands, named),
        Condition::Missing => {
            let (section, key) = setting.split_once('.').unwrap_or_default();
            let line = format!(r#"{key} = ["/DIR/PROGRAM"]"#);
            let fix = Fix::in_section(config, section, line);
            Test::warn(Topic::Commands, format!("{named}, which is not there"), fix)
        }
        Condition::NotExecutable => Test::warn(
            Topic::Commands,
            format!("{named}, which is not executable"),
            Fix::run(format!("chmod u+x {program}")),
        ),
        Condition::Exposed => Test::fail(
            Topic::Commands,
            format!("{named}, which root runs and another user can write"),
            Fix::lock_down(command.program),
        ),
    }
}
