//! The dates of an entry. The stored ones are kept for as long as they are true, whichever controller wrote them.

use super::entry::{Entry, PRESENT};
use crate::{
    api::{EntryDates, RuleEntry},
    policy::{node::Began, time::Moment},
};

pub(super) fn carried_over(entry: &Entry, stored: Option<&RuleEntry>, now: Moment) -> EntryDates {
    let (old, now) = (stored.map(|stored| stored.dates.clone()).unwrap_or_default(), now.api_time());
    let is_unchanged =
        stored.is_some_and(|stored| *stored == RuleEntry { dates: old.clone(), ..entry.content.clone() });
    let had_taint = stored.is_some_and(|stored| stored.taint_status == PRESENT);
    let mut dates = EntryDates {
        first_evaluated_at: old.first_evaluated_at.or(Some(now.clone())),
        last_evaluated_at: old.last_evaluated_at.clone().filter(|_| is_unchanged).or(Some(now.clone())),
        ..EntryDates::default()
    };
    if entry.has_taint() {
        let held_since = entry.hold.map(|(since, _)| since.api_time());
        let added_at = entry.hold.filter(|(_, began)| *began != Began::Adopted).and(held_since.clone());
        // The taint can go and come back between two writes of the object.
        if had_taint && added_at <= old.last_evaluated_at {
            (dates.taint_observed_at, dates.taint_added_at) = (old.taint_observed_at, old.taint_added_at);
        }
        dates.taint_observed_at = dates.taint_observed_at.or(held_since).or(Some(now));
        dates.taint_added_at = dates.taint_added_at.or(added_at);
    } else {
        dates.taint_removed_at = if had_taint { Some(now) } else { old.taint_removed_at };
    }
    dates
}

/// Keeps only whether each date is there that an entry must have, so that it is noticed if someone removes one.
pub(super) fn blanked(dates: &EntryDates) -> EntryDates {
    let blank = |date: &Option<_>| date.as_ref().map(|_| Moment::default().api_time());
    EntryDates {
        first_evaluated_at: blank(&dates.first_evaluated_at),
        last_evaluated_at: blank(&dates.last_evaluated_at),
        taint_observed_at: blank(&dates.taint_observed_at),
        taint_added_at: None,
        taint_removed_at: None,
    }
}
