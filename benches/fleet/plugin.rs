//! Each command of the plugin, against one list of the nodes.

use crate::{
    Table,
    realistic::name,
    rig::{Rig, timed},
    speed::quantile,
    support::*,
};

const ROUNDS: usize = 7;

/// The rules must be holding the fleet, with no controller running.
pub fn commands(rig: &Rig, table: &mut Table) {
    rig.cluster.kubectl("run web --image=web").ok();
    let file = rig.cluster.scratch.write("rule.json", rule("new", json!({})).to_string());
    let commands = [
        ("status", ""),
        ("status", "r0 --held"),
        ("explain", &name(0)),
        ("explain", "pod/web"),
        ("startup", ""),
        ("plan", &format!("-f {file}")),
        ("cleanup", ""),
    ];
    for (command, arguments) in commands {
        let call = || drop(rig.cluster.kubectl(&format!("readiness {command} {arguments}")).ok());
        let rounds = Vec::from_iter((0..ROUNDS).map(|_| [timed(call), rig.bare_list()]));
        let [took, list] = [0, 1].map(|which| quantile(rounds.iter().map(|round| round[which].as_secs_f64()), 0.5));
        let shown = format!("{command} {}", arguments.replace(&file, "FILE"));
        table.ratio(&format!("`kubectl readiness {}`, against one list", shown.trim_end()), took, list, "s", 1.5);
    }
    rig.cluster.kubectl("delete pod web").ok();
}
