//! The scrape. Gauges are read from the fleet at that moment, so none can outlive its rule.

use std::{collections::BTreeMap, sync::Arc};

use prometheus::{Gauge, GaugeVec, Opts, Registry, proto::MetricFamily};

use super::{Operator, rule_metrics::opts};
use crate::{
    api::EnforcementMode,
    fleet::{Fleet, Overview},
    policy::{
        rule::{Rule, RuleSet},
        status::{Counts, Tally, oldest_hold, unowned_taints},
    },
    telemetry::metrics::{METRICS, declare},
};

impl Operator {
    pub async fn gather_metrics(self: Arc<Self>) -> Vec<MetricFamily> {
        self.clone().ask(move |fleet| self.gather_from(fleet)).await
    }

    fn gather_from(&self, fleet: &Fleet) -> Vec<MetricFamily> {
        METRICS.nodes.depth.set(fleet.overview().map_or(0, Overview::queue_depth).try_into().unwrap_or(i64::MAX));
        let (mut families, gauges) = (METRICS.registry.gather(), Registry::new());
        let can_read = Opts::new("node_readiness_can_read", "1 while this replica can list and watch them, else 0.");
        let can_read = declare(&gauges, GaugeVec::new(can_read, &["resource"]));
        can_read.with_label_values(&["nodes"]).set(fleet.is_watching_nodes().into());
        can_read.with_label_values(&["rules"]).set(self.rules.is_current().into());
        if let Some(fleet) = fleet.overview() {
            count_rules(&gauges, fleet.context.rules);
            count_unowned(&gauges, fleet);
            for (rule, tally) in fleet.tallies() {
                count_nodes(&gauges, rule, tally, fleet);
                families.extend(self.recorder.metrics.of(rule).gather());
            }
        }
        merge(families.into_iter().chain(gauges.gather()))
    }
}

/// The text format wants all series of one name together.
fn merge(families: impl Iterator<Item = MetricFamily>) -> Vec<MetricFamily> {
    let mut by_name = BTreeMap::<String, MetricFamily>::new();
    for mut family in families {
        match by_name.get_mut(family.name()) {
            Some(first) => first.mut_metric().append(family.mut_metric()),
            None => drop(by_name.insert(family.name().to_owned(), family)),
        }
    }
    by_name.into_values().collect()
}

fn count_rules(gauges: &Registry, rules: &RuleSet) {
    declare(gauges, Gauge::new("node_readiness_rules_total", "Rules in the cluster.")).set(rules.iter().len() as f64);
    let kinds = Opts::new("node_readiness_rules", "Valid rules, by mode and dry run.");
    let kinds = declare(gauges, GaugeVec::new(kinds, &["enforcement_mode", "dry_run"]));
    for mode in [EnforcementMode::Continuous, EnforcementMode::BootstrapOnly] {
        for dry_run in [false, true] {
            let count = rules
                .iter()
                .filter_map(Rule::valid)
                .filter(|spec| spec.mode == mode && spec.dry_run == dry_run)
                .count();
            kinds.with_label_values(&[mode.as_str(), &dry_run.to_string()]).set(count as f64);
        }
    }
}

fn count_unowned(gauges: &Registry, fleet: Overview) {
    let unowned = fleet.nodes().flat_map(|node| unowned_taints(node, &fleet.context)).count();
    let gauge = Gauge::new("node_readiness_unowned_taints", "Taints of ours that no rule holds or acts on.");
    declare(gauges, gauge).set(unowned as f64);
}

fn count_nodes(gauges: &Registry, rule: &Rule, tally: &Tally, fleet: Overview) {
    let (counts, oldest_hold) = (Counts::of(rule, tally), oldest_hold(rule, fleet.nodes(), fleet.context.now.wall));
    let gauge = |name, help, value: f64| declare(gauges, Gauge::with_opts(opts(rule, name, help))).set(value);
    let split = |name, help, label, counts: &[(&str, usize)]| {
        let series = declare(gauges, GaugeVec::new(opts(rule, name, help), &[label]));
        counts.iter().for_each(|(value, count)| series.with_label_values(&[value]).add(*count as f64));
    };
    let summary = &counts.summary;
    gauge("rule_matched_nodes", "Nodes that the selector matches.", summary.matched as f64);
    gauge("passing_nodes", "Matched nodes that meet the requirements.", summary.passing as f64);
    gauge("failed_nodes", "Nodes whose last write failed.", summary.failed as f64);
    gauge("deferred_nodes", "Failing nodes that are left in service.", summary.deferred as f64);
    gauge(
        "timed_out_nodes",
        "Nodes held for longer than holdTimeout, or after a failed check.",
        summary.timed_out as f64,
    );
    gauge("exempt_nodes", "Matched nodes that are exempt.", summary.exempt as f64);
    gauge("untested_nodes", "Matched nodes that were in service before a check applied.", summary.untested as f64);
    gauge("oldest_hold_seconds", "The age of the oldest hold, or 0.", oldest_hold.as_secs_f64());

    let Some(spec) = rule.valid() else { return };
    let is_bypassed = spec.bypassed_for(fleet.context.now.wall).is_some();
    gauge("bypassed", "1 until the rule's bypassUntil, else 0.", is_bypassed.into());
    if !spec.dry_run {
        split(
            "rule_nodes",
            "Nodes held and released.",
            "state",
            &[("held", summary.held), ("released", summary.released)],
        );
    }
    let (bootstrapping, not_ready) = if spec.is_bootstrap_only() { (counts.tainted, 0) } else { (0, counts.tainted) };
    let states =
        [("ready", summary.matched - counts.tainted), ("not_ready", not_ready), ("bootstrapping", bootstrapping)];
    split("nodes_by_state", "Matched nodes, by whether they carry the taint.", "state", &states);
    let zeros = spec.names().map(|name| (&**name, 0));
    let blocked: Vec<_> = zeros.chain(counts.blockers.iter().map(|((name, _), count)| (&**name, *count))).collect();
    split("blocked_nodes", "Held nodes, by unmet requirement.", "condition", &blocked);
}
