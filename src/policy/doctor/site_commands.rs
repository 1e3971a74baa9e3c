//! The programs that the configuration names. Nothing else runs them until a GPU has failed.

use std::path::{Path, PathBuf};

use super::test::{Fix, Test, Topic, quoted};
use crate::model::config::{Allow, Config};

const RESET: &str = "repair.reset-command";

struct SiteCommand<'a> {
    setting: &'static str,
    program: &'a Path,
    condition: Condition,
}

pub enum Condition {
    Sound,
    Missing,
    NotExecutable,
    /// The program, or a directory in which it could be replaced.
    Exposed(PathBuf),
}

pub fn judge(config: &Config, condition: fn(&Path) -> Condition, file: &Path) -> Vec<Test> {
    let repair = &config.repair;
    let settings = [
        ("drain.command", config.drain.command.as_ref()),
        (RESET, Some(&repair.reset_command)),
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
    // `gpuvet repair` can be run by hand, but a site that never resets needs no such program.
    let is_unneeded = |command: &SiteCommand| {
        command.setting == RESET
            && repair.allow == Allow::None
            && !matches!(command.condition, Condition::Exposed(_))
    };
    let needed = commands.filter(|command| !is_unneeded(command));
    needed.map(|command| judge_one(&command, file)).collect()
}

fn judge_one(command: &SiteCommand, config: &Path) -> Test {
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
        Condition::Exposed(path) => Test::fail(
            Topic::Commands,
            format!("{named}, which root runs and another user can change"),
            Fix::lock_down(path),
        ),
    }
}
