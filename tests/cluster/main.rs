//! The real programs against a real kube-apiserver and etcd, one file for each behaviour.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[path = "../support/mod.rs"]
mod support;

mod chaos;
mod checks;
mod cleanup;
mod crd;
mod daemon_sets;
mod deletion;
mod election;
mod evaluations;
mod failures;
mod faults;
mod fresh_rules;
mod guard_rails;
mod holding;
mod injected_tolerations;
mod install;
mod join_gate;
mod kinds;
mod kubeconfigs;
mod machines;
mod manual;
mod metrics;
mod other_writers;
mod packaging;
mod plan;
mod plugin;
mod process;
mod remove_only;
mod reporter;
mod reporter_client;
mod safety;
mod sharing;
mod status;
mod takeover;
mod timeout_actions;
mod upgrade;
mod upstream_faults;
mod webhook;
mod week;
