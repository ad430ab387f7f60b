//! Why a write to a node did not succeed.

use std::{borrow::Cow, time::Duration};

use crate::policy::{plan::change::UNDONE, requirements::sources::SourceId};

#[derive(Clone, Debug)]
pub enum Refusal {
    /// The node has changed since the write was planned.
    Conflict(Cause),
    /// The node may be gone, but a gateway gives this answer too.
    NotFound(Cause),
    Throttled(Cause),
    /// There was no answer, or the API server itself failed. The write may have landed, or may still land.
    InDoubt(Cause),
    /// The write was refused for what it holds, so that a part of it might pass.
    Content(Cause),
    /// The write was refused whatever it holds, as for lack of a permission.
    Denied(Cause),
    /// The API server accepted the write, and the node that it returned does not show it.
    NotShown,
    /// The write has landed, but a webhook took something else from the node in it.
    OtherLoss,
    /// The write was not sent, because a fresh read of a source did not bear out what its watch had shown.
    WatchLags(SourceId),
    /// The write was not sent, because a source could not be read afresh. The text says why.
    Unconfirmed(SourceId, String),
    /// The write could never be sent, because the node kept changing while the rules were read.
    Starved,
}

/// What the client has to say of a request that failed.
#[derive(Clone, Debug, Default)]
pub struct Cause {
    /// This is in the API server's words, if it answered.
    pub message: String,
    /// The message with its remedy, for the log.
    pub with_advice: String,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    pub fn cause(&self) -> Cow<'_, Cause> {
        let message = match self {
            Self::Conflict(cause)
            | Self::NotFound(cause)
            | Self::Throttled(cause)
            | Self::InDoubt(cause)
            | Self::Content(cause)
            | Self::Denied(cause) => return Cow::Borrowed(cause),
            Self::NotShown => UNDONE.to_owned(),
            Self::OtherLoss => {
                "in this write the node lost another taint or annotation; check the mutating webhooks".to_owned()
            }
            Self::WatchLags(source) => format!("the watch of {source} lags behind"),
            Self::Unconfirmed(source, why) => format!("{source} cannot be read for this node: {why}"),
            Self::Starved => "another writer changes the node faster than it can be judged".to_owned(),
        };
        Cow::Owned(Cause { with_advice: message.clone(), message, retry_after: None })
    }

    /// Whether the node is planned again at once, and fails only if this goes on.
    pub(super) fn is_setback(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::Throttled(_) | Self::OtherLoss | Self::WatchLags(_))
    }
}
