//! What should be true of one node or one rule, as pure functions. Nothing here does I/O or reads a clock.
//!
//! Each module uses only those before it in this list:
//!
//! 1. [`text`], [`time`] and [`digest`] are small types that everything else is made of.
//! 2. [`node`] is a Node, cut down to what decisions read.
//! 3. [`requirements`] says whether a node has what a rule asks for. Each kind of requirement is one file.
//! 4. [`rule`] is a rule, checked and compiled.
//! 5. [`takeover`] turns the taints that upstream left behind into records.
//! 6. [`plan`] decides what to write to one node.
//! 7. [`launches`] decides which pods of checks to make and to delete.
//! 8. [`condemn`] decides which machines to give up.
//! 9. [`status`] counts the nodes and reports on one rule.
//! 10. [`preview`] runs plans on a copy of the fleet, for the plugin's predictions.
//! 11. [`waits`] says how long a node waited for each requirement, and which came last.
//! 12. [`tolerations`] says which DaemonSets a rule's taint keeps off its nodes.
//! 13. [`next_step`] says in words what happens next between a rule and a node.
//! 14. [`evaluation`] says what a node's NodeReadinessEvaluation should hold.

pub mod condemn;
pub mod digest;
pub mod evaluation;
#[cfg(test)]
pub mod fixtures;
pub mod launches;
pub mod next_step;
pub mod node;
pub mod plan;
pub mod preview;
pub mod requirements;
pub mod rule;
pub mod status;
pub mod takeover;
#[cfg(test)]
pub mod tests;
pub mod text;
pub mod time;
pub mod tolerations;
pub mod waits;
