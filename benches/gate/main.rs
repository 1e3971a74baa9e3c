//! What the hooks and the plugin cost on a healthy node with eight simulated H100s: `make bench`.
//!
//! It prints a Markdown table. docs/performance.md gives the method.

mod hooks;
mod measure;
mod programs;
mod rescue;
mod slurm;
mod table;

use programs::Programs;

fn main() {
    let programs = Programs::prepare();
    table::print_header();
    hooks::against_the_floor(&programs);
    hooks::against_the_peer(&programs);
    hooks::on_a_slow_driver(&programs);
    hooks::with_a_full_ring();
    hooks::after_a_flood();
    hooks::after_a_long_history();
    hooks::in_a_burst();
    hooks::peak_memory(&programs);
    slurm::plugin_under_srun();
    rescue::on_a_spare_node();
    rescue::idle_watcher();
}
