//! `gpuvet --help`, with the commands grouped by who needs them. clap has headings only for options.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    (
        "For people who run jobs",
        &["job", "explain", "test", "retry"],
    ),
    (
        "For administrators, to see what is wrong",
        &["nodes", "status", "check", "history", "doctor"],
    ),
    (
        "For administrators, to deal with a node",
        &["repair", "clear", "pause", "bundle"],
    ),
    (
        "For a closer look at the hardware",
        &["links", "topo", "fabric", "snapshot"],
    ),
    (
        "For planning, from saved logs and accounting",
        &["scan", "report", "spares"],
    ),
];

pub fn grouped(gpuvet: Command) -> Command {
    let styles = gpuvet.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (heading, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{heading}:{header:#}");
        for command in names.iter().filter_map(|name| gpuvet.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
            let _ = writeln!(template, "  {literal}{name:8}{literal:#}  {about}");
        }
    }
    let _ = write!(
        template,
        "\n{header}Options:{header:#}\n{{options}}\n\nFor a command's own options: gpuvet help COMMAND"
    );
    gpuvet.help_template(template)
}
