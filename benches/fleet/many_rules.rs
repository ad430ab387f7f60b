//! What must not grow with the number of rules: the reads of them, and the cost of editing one.

use std::{path::Path, time::Duration};

use crate::{
    Table,
    realistic::name,
    rig::{Rig, Running, key},
    speed::{quantile, wait_for_quiet},
    support::*,
};

const AT_REST: Duration = Duration::from_secs(10);

pub fn reads(program: &Path, table: &mut Table) {
    const RULE_COUNT: usize = 100;
    let rig = Rig::new(20, program, |index| node(&name(index), "True"));
    let proxy = Proxy::to(&rig.cluster);
    for n in 0..RULE_COUNT {
        rig.cluster.add_rule(&format!("r{n}"), json!({"taint": {"key": key(n)}, "maxConditionAge": "1h"}));
    }
    let _controller = rig.start_controller_at(&proxy.url, &[]);
    rig.wait_for_statuses();
    let lists_during = |work: &dyn Fn()| {
        wait_for_quiet(&rig);
        proxy.forget_calls();
        work();
        // A list by name reads one key, however many rules there are.
        proxy
            .calls(|call| {
                call.reads_rules()
                    && call.path == RULES
                    && call.parameter("fieldSelector").is_empty()
                    && call.parameter("continue").is_empty()
            })
            .len() as f64
    };
    let at_rest = lists_during(&|| std::thread::sleep(AT_REST));
    table.limit(
        &format!("{RULE_COUNT} rules with `maxConditionAge`: lists of the rules in {AT_REST:?} at rest"),
        at_rest,
        "",
        0.0,
    );
    let for_change = lists_during(&|| {
        rig.report(0, "False");
        rig.wait_for_node(&name(0), RULE_COUNT);
        rig.cluster.wait_status(&format!("r{}", RULE_COUNT - 1), json!({"summary": {"held": 1}}));
        wait_for_quiet(&rig);
    });
    table.limit(&format!("{RULE_COUNT} rules: lists of the rules when one node changes"), for_change, "", 5.0);
}

/// The edit changes what the rule requires, so every node has to be counted again. It changes no taint.
fn cost_of_edit(rig: &Rig, controller: &Running) -> f64 {
    rig.wait_for_statuses();
    wait_for_quiet(rig);
    let edit = |number: usize| {
        controller.cpu_for(|| {
            rig.cluster.edit_rule(
                "r0",
                json!({"conditions": wanting(&["Ready"]), "maxConditionAge": format!("{}h", 100 + number)}),
            );
            rig.wait_for_statuses();
            wait_for_quiet(rig);
        })
    };
    quantile((0..5).map(edit), 0.5) * 1000.0
}

pub fn edits(rig: &Rig, table: &mut Table) {
    eprintln!("Editing one rule");
    let controller = rig.start_controller();
    let add = |n| {
        rig.cluster.add_rule(
            &format!("r{n}"),
            json!({"conditions": wanting(&["Ready"]), "taint": {"key": key(n)}, "joinWindow": "0s"}),
        )
    };
    add(0);
    let alone = cost_of_edit(rig, &controller);
    (1..50).for_each(|n| drop(add(n)));
    table.ratio(
        "CPU for editing one rule of 50, against a lone rule",
        cost_of_edit(rig, &controller),
        alone,
        "ms",
        2.0,
    );
    rig.clear();
}
