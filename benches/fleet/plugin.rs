//! Each command of the plugin, against one list of the nodes.

use std::time::Duration;

use crate::{
    Table,
    realistic::name,
    rig::{Rig, timed},
    support::*,
};

const ROUNDS: u32 = 16;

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
        ("tolerations", ""),
        ("cleanup", ""),
    ];
    for (command, arguments) in commands {
        let call = || drop(rig.cluster.kubectl(&format!("readiness {command} {arguments}")).ok());
        // The API server collects garbage in most lists but not in all, and those are slower. A fixed order could
        // keep that on one side, and a median would jump between the slow lists and the quick ones.
        let (mut took, mut list) = (Duration::ZERO, Duration::ZERO);
        let mut turns = [true, false].repeat(ROUNDS as usize);
        fastrand::shuffle(&mut turns);
        for is_plugin in turns {
            if is_plugin { took += timed(call) } else { list += rig.bare_list() }
        }
        let [took, list] = [took, list].map(|total| (total / ROUNDS).as_secs_f64());
        let shown = format!("{command} {}", arguments.replace(&file, "FILE"));
        table.ratio(&format!("`kubectl readiness {}`, against one list", shown.trim_end()), took, list, "s", 2.0);
    }
    rig.cluster.kubectl("delete pod web").ok();
}
