//! Generates the tables of `docs/reference/commands.md` from the definitions that `--help` prints.

use clap::{Arg, Command, CommandFactory};
use itertools::Itertools;

use super::Cli;
use crate::testing::assert_is_current;

fn sections() -> String {
    let mut gpuvet = Cli::command().disable_help_subcommand(true);
    gpuvet.build();
    let common = gpuvet.get_arguments().filter(|each| each.is_global_set());
    let commands = gpuvet.get_subcommands().filter(|each| !each.is_hide_set());
    let commands = commands.sorted_by_key(|each| each.get_name());
    format!(
        "\n## Options of every command\n{}{}",
        table(common),
        commands.map(section).join("")
    )
}

fn section(command: &Command) -> String {
    let name = command.get_name();
    let about = command.get_about().expect("every command has a summary");
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage:").lines().map(str::trim);
    let own = command
        .get_arguments()
        .filter(|each| !each.is_global_set() && !each.is_hide_set() && each.get_id() != "help");
    format!(
        "\n## gpuvet {name}\n\n{about}.\n\n```text\n{}\n```\n{}",
        usage.format("\n"),
        table(own)
    )
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = arguments.map(row).collect();
    if rows.is_empty() {
        return rows;
    }
    format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("`-{letter}`, "));
    let mut meaning = argument.get_help().expect("it has help").to_string();
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values = values.iter().map(|value| value.get_name()).join(", ");
        let defaults = argument.get_default_values().iter();
        let defaults = defaults.map(|value| value.display()).join(", ");
        let variable = argument.get_env().unwrap_or_default().display().to_string();
        for (label, text) in [("values", values), ("default", defaults), ("env", variable)] {
            if !text.is_empty() {
                meaning += &format!(" [{label}: {text}]");
            }
        }
    }
    let (short, meaning) = (short.unwrap_or_default(), meaning.replace('|', r"\|"));
    format!("| {short}`{argument}` | {meaning} |\n")
}

#[test]
fn the_manual_lists_every_command_and_option() {
    assert_is_current("docs/reference/commands.md", &sections());
}
