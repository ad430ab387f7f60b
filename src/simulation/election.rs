//! A model of the Lease and of `cluster::lease`, with its periods.

use super::{
    faults::Fault,
    model::{SECOND, Time},
    replica::Id,
    world::World,
};
use crate::fleet::Input;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Lease {
    holder: Option<Id>,
    renewed: Time,
}

#[derive(Default)]
pub struct Candidate {
    /// The Lease as last seen, and since when it has been so.
    observed: Option<(Lease, Time)>,
    /// Until when the replica may write, or `None` if it knows that it does not lead.
    fence: Option<Time>,
}

impl World {
    pub fn may_write(&self, id: Id) -> bool {
        self.replicas[id].candidate.fence > Some(self.now)
    }

    pub fn stand_for_election(&mut self, id: Id) {
        if self.lease.is_some() {
            return self.on_replica(id, 0, move |world| world.claim_lease(id));
        }
        self.replicas[id].candidate.fence = Some(Time::MAX);
        self.feed(id, Input::Elected { alone_since: self.instant() });
    }

    pub fn release_lease(&mut self, id: Id) {
        if self.takes_writes() && self.lease.is_some_and(|lease| lease.holder == Some(id)) {
            self.lease = Some(Lease { holder: None, renewed: self.now });
        }
    }

    fn claim_lease(&mut self, id: Id) {
        let (Some(lease), now) = (self.lease, self.now) else { return };
        if self.replicas[id].candidate.fence.take_if(|fence| *fence <= now).is_some() {
            self.feed(id, Input::Deposed);
        }
        if self.has(Fault::Outage) {
            self.feed(id, Input::WriteFailed);
        } else if self.observe_lease(id, lease) {
            self.write_lease(id);
        }
        let period = if self.may_write(id) { 2 * SECOND } else { SECOND };
        self.on_replica(id, period, move |world| world.claim_lease(id));
    }

    /// Returns whether the Lease is this replica's to take or to renew.
    fn observe_lease(&mut self, id: Id, lease: Lease) -> bool {
        let before = self.replicas[id].candidate.observed;
        let since = before.filter(|(seen, _)| *seen == lease).map_or(self.now, |(_, since)| since);
        self.replicas[id].candidate.observed = Some((lease, since));
        if before.is_some_and(|(seen, _)| seen != lease) && lease.holder != Some(id) {
            self.feed(id, Input::WriteLanded);
        }
        lease.holder.is_none_or(|holder| holder == id) || self.now >= since + 15 * SECOND
    }

    fn write_lease(&mut self, id: Id) {
        if !self.takes_writes() {
            return self.feed(id, Input::WriteFailed);
        }
        self.lease = Some(Lease { holder: Some(id), renewed: self.now });
        let was_leading = self.replicas[id].candidate.fence.replace(self.now + 10 * SECOND).is_some();
        self.feed(id, Input::WriteLanded);
        if !was_leading {
            self.trace.count("election");
            self.feed(id, Input::Elected { alone_since: self.instant() });
        }
    }
}
