//! Each test is a list of inputs and the effects that they must have. No test waits, because the time is an input too.

mod budgets;
mod leading;
mod machines;
mod observing;
mod outages;
mod rig;
mod tallies;
mod timers;
mod writes;
