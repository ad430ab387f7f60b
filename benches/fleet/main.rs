//! `make bench`: a controller against the floor that the API server sets. docs/reference/performance.md has the method.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[path = "../../tests/support/mod.rs"]
mod support;

mod bulk;
mod checks;
mod daemon_sets;
mod evaluations;
mod kinds;
mod many_rules;
mod memory;
mod plugin;
mod realistic;
mod rig;
mod scale;
mod speed;

use std::path::PathBuf;

use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};

use rig::Rig;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value = "5000", value_parser = RangedU64ValueParser::<usize>::new().range(10..))]
    nodes: usize,
    #[arg(long, default_value = "10", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    rules: usize,
    /// The size of the fleet in the part `scale`
    #[arg(long, default_value = "65000", value_parser = RangedU64ValueParser::<usize>::new().range(10..))]
    most_nodes: usize,
    /// Any controller with upstream's flags [default: the release build]
    #[arg(long)]
    controller: Option<PathBuf>,
    /// The parts to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Waves,
    ManyRules,
    Reports,
    Reactions,
    StartUp,
    Memory,
    Results,
    Refusals,
    Replacements,
    Kinds,
    LargeSources,
    Checks,
    Edits,
    RuleReads,
    Groups,
    DaemonSets,
    Bulk,
    Evaluations,
    Scale,
}

#[derive(Default)]
pub struct Table(Vec<String>);

fn verdict(measured: f64, most: f64) -> &'static str {
    if measured <= most { "met" } else { "MISSED" }
}

impl Table {
    fn row(&mut self, what: &str, measured: &str, target: &str, verdict: &str) {
        eprintln!("    {what}: {measured}");
        self.0.push(format!("| {what} | {measured} | {target} | {verdict} |"));
    }

    pub fn ratio(&mut self, what: &str, measured: f64, floor: f64, unit: &str, target: f64) {
        let measured_text = format!("{measured:.2} {unit} against {floor:.2} {unit}: {:.2} ×", measured / floor);
        self.row(what, &measured_text, &format!("{target} ×"), verdict(measured, floor * target));
    }

    pub fn limit(&mut self, what: &str, measured: f64, unit: &str, target: f64) {
        let rounded = (measured * 100.0).round() / 100.0;
        self.row(what, &format!("{rounded}{unit}"), &format!("{target}{unit}"), verdict(measured, target));
    }

    pub fn note(&mut self, what: &str, measured: String) {
        self.row(what, &measured, "", "");
    }
}

fn main() {
    let Arguments { nodes, rules, most_nodes, controller, only, .. } = Arguments::parse();
    let program =
        controller.map_or_else(support::controller_program, |path| path.canonicalize().expect("--controller"));
    let (mut table, mut rig) = (Table::default(), Rig::new(nodes, &program, realistic::numbered));
    let size = rig.bare.fetch(&support::node_path(&realistic::name(0))).text.len();
    let (mut large, mut cost_of_change) = (None, None);
    for part in Part::value_variants().iter().filter(|part| only.is_empty() || only.contains(part)) {
        match part {
            Part::Waves => large = Some(speed::waves(&rig, 1, &mut table)),
            Part::ManyRules => _ = speed::waves(&rig, rules, &mut table),
            Part::Reports => speed::reports(&rig, &mut table),
            Part::Reactions => speed::reactions(&rig, &mut table),
            Part::StartUp => speed::start_up(&rig, rules, &mut table),
            Part::Memory => memory::peak(&mut rig, rules, &mut table),
            Part::Results => memory::peak_with_results(&mut rig, rules, &mut table),
            Part::Refusals => memory::refusals(&rig, &mut table),
            Part::Replacements => memory::replacements(&rig, &mut table),
            Part::Kinds => kinds::several_kinds(&rig, &mut table),
            Part::LargeSources => kinds::every_daemon_set_and_devices(nodes, &program, &mut table),
            Part::Checks => checks::joining(nodes / 5, &program, &mut table),
            Part::Edits => many_rules::edits(&rig, &mut table),
            Part::RuleReads => many_rules::reads(&program, &mut table),
            Part::Groups => scale::budget_groups(nodes, &program, &mut table),
            Part::DaemonSets => {
                daemon_sets::in_an_order(&program, &mut table);
                daemon_sets::under_a_selector(&program, &mut table);
            }
            Part::Bulk => {
                bulk::annotations(&program, &mut table);
                bulk::webhook_requests(&rig, &mut table);
            }
            Part::Evaluations => {
                // The objects would be a load on the other parts, so this one has a control plane of its own.
                let mut rig = Rig::new(nodes, &program, realistic::numbered);
                evaluations::waves(&rig, rules, &mut table);
                evaluations::peak(&mut rig, rules, &mut table);
            }
            Part::Scale => cost_of_change = Some(scale::cost_of_change(&rig)),
        }
    }
    drop(rig);
    if let Some(large) = large {
        let small = speed::waves(&Rig::new(nodes / 10, &program, realistic::numbered), 1, &mut Table::default());
        table.ratio(&format!("Growth from {} nodes: time", nodes / 10), large.seconds, small.seconds, "s", 12.0);
        table.ratio(&format!("Growth from {} nodes: CPU", nodes / 10), large.cpu_seconds, small.cpu_seconds, "s", 12.0);
    }
    if let Some(cost_of_change) = cost_of_change {
        scale::largest_fleet(most_nodes, &program, (nodes, cost_of_change), &mut table);
    }
    println!("\n| {nodes} nodes of {:.1} KB | Measured | At most | |\n| --- | --- | --- | --- |", size as f64 / 1000.0);
    println!("{}", table.0.join("\n"));
}
