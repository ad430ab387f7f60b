//! Which request failed, what the failure means, and what the user can do about it.

use std::time::Duration;

use crate::{LEASE_NAME, fleet::Refusal, pacing::LONGEST_RETRY};

/// The reason that our client gives to the API server's 404 for a whole kind, which comes with none.
pub(super) const NOT_SERVED: &str = "NotServed";

/// A request that failed, named for what it was meant to do. Its message ends with the remedy, where one is known.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot list nodes: {}", .0.with_advice())]
    ListNodes(kube::Error),
    #[error("cannot read the node: {}", .0.with_advice())]
    GetNode(kube::Error),
    #[error("cannot patch the node: {}", .0.with_advice())]
    PatchNode(kube::Error),
    #[error("cannot update the node's status: {}", .0.with_advice())]
    UpdateNodeStatus(kube::Error),
    #[error("cannot read the pod: {}", .0.with_advice())]
    GetPod(kube::Error),
    #[error("cannot read rules: {}", advice_on_listing_rules(.0))]
    ListRules(kube::Error),
    #[error("cannot watch rules: {}", .0.with_advice())]
    WatchRules(kube::Error),
    #[error("cannot read the rule: {}", .0.with_advice())]
    GetRule(kube::Error),
    #[error("cannot edit the rule: {}", .0.with_advice())]
    EditRule(kube::Error),
    #[error("cannot update the finalizer: {}", .0.with_advice())]
    UpdateFinalizer(kube::Error),
    #[error("cannot update the status: {}", .0.with_advice())]
    UpdateRuleStatus(kube::Error),
    #[error("cannot read {what}: {}", .cause.with_advice())]
    ReadSource { what: String, cause: kube::Error },
    #[error("cannot publish events: {}", .0.describe())]
    PublishEvent(kube::Error),
    #[error("cannot claim Lease {LEASE_NAME}: {}", .0.with_advice())]
    ClaimLease(kube::Error),
    #[error("cannot hand the lease over: {}", .0.describe())]
    ReleaseLease(kube::Error),
    #[error("cannot check for a running controller: {}", .0.with_advice())]
    FindController(kube::Error),
    #[error("cannot check for the join gate: {}", .0.with_advice())]
    FindJoinGate(kube::Error),
    #[error("cannot check who asks for metrics: {}", .0.with_advice())]
    ReviewToken(kube::Error),
}

/// The error with which the fence refuses a write, before it is sent.
#[derive(Debug, thiserror::Error)]
#[error("this replica is not the leader")]
pub struct NotLeader;

impl Error {
    pub fn cause(&self) -> &kube::Error {
        match self {
            Self::ListNodes(cause)
            | Self::GetNode(cause)
            | Self::PatchNode(cause)
            | Self::UpdateNodeStatus(cause)
            | Self::GetPod(cause)
            | Self::ListRules(cause)
            | Self::WatchRules(cause)
            | Self::GetRule(cause)
            | Self::EditRule(cause)
            | Self::UpdateFinalizer(cause)
            | Self::UpdateRuleStatus(cause)
            | Self::ReadSource { cause, .. }
            | Self::PublishEvent(cause)
            | Self::ClaimLease(cause)
            | Self::ReleaseLease(cause)
            | Self::FindController(cause)
            | Self::FindJoinGate(cause)
            | Self::ReviewToken(cause) => cause,
        }
    }

    /// The HTTP status code, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        self.cause().code()
    }

    /// Whether the object has changed or gone since it was read, so that a fresh read is all that is needed.
    pub fn is_conflict_or_gone(&self) -> bool {
        self.code() == Some(409) || self.cause().is_not_found()
    }
}

fn advice_on_listing_rules(error: &kube::Error) -> String {
    match error.is_not_served() {
        true => "the NodeReadinessRule CRD is not installed. Run `kubectl apply -f crds`".to_owned(),
        false => error.with_advice(),
    }
}

/// What a `kube::Error` means to whoever made the request.
pub trait RequestError {
    /// The HTTP status code, if the API server answered.
    fn code(&self) -> Option<u16>;
    /// Whether the API server says that there is no such object. A gateway's 404 does not say that.
    fn is_not_found(&self) -> bool;
    /// For the error of a list, whether the API server says that it has no such kind.
    fn is_not_served(&self) -> bool;
    /// How long the API server asked us to wait.
    fn retry_after(&self) -> Option<Duration>;
    /// Whether a write that failed this way may have landed all the same, or may still land.
    fn leaves_doubt(&self) -> bool;
    /// Whether anyone's write would have failed this way, a reporter's too.
    fn stops_any_write(&self) -> bool;
    /// Whether RBAC refused the request. Admission answers 403 too, and is told apart by the wording.
    fn lacks_permission(&self) -> bool;
    /// Whether the request was refused for what it holds, so that a part of it might pass.
    fn objects_to_content(&self) -> bool;
    /// The cause in one line: the API server's own words, if it answered.
    fn describe(&self) -> String;
    /// The cause and its remedy in one line.
    fn with_advice(&self) -> String;
}

impl RequestError for kube::Error {
    fn code(&self) -> Option<u16> {
        match self {
            Self::Api(status) => Some(status.code),
            _ => None,
        }
    }

    fn is_not_found(&self) -> bool {
        matches!(self, Self::Api(status) if status.code == 404 && status.reason == "NotFound")
    }

    fn is_not_served(&self) -> bool {
        self.is_not_found() || matches!(self, Self::Api(status) if status.reason == NOT_SERVED)
    }

    fn retry_after(&self) -> Option<Duration> {
        let Self::Api(status) = self else { return None };
        let seconds = status.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()).min(LONGEST_RETRY))
    }

    fn leaves_doubt(&self) -> bool {
        !was_never_sent(self) && self.code().is_none_or(|code| code >= 500)
    }

    fn stops_any_write(&self) -> bool {
        self.leaves_doubt() || self.code() == Some(429)
    }

    fn lacks_permission(&self) -> bool {
        matches!(self, Self::Api(status) if status.code == 403 && status.message.contains("in API group"))
    }

    fn objects_to_content(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 413 | 422)) && !self.lacks_permission()
    }

    fn describe(&self) -> String {
        match self {
            Self::Api(status) => status.message.clone(),
            _ if was_never_sent(self) => root_cause(self),
            _ if is_unreadable(self) => format!("cannot read the API server's answer: {}", root_cause(self)),
            _ => format!("no answer from the API server: {}", root_cause(self)),
        }
    }

    fn with_advice(&self) -> String {
        let advice = match self.code() {
            Some(401) => "Check the credentials",
            _ if self.lacks_permission() => "Grant that permission; the roles are in config/rbac",
            None if !was_never_sent(self) && !is_unreadable(self) => {
                "Check its address in the kubeconfig, and the network"
            }
            _ => return self.describe(),
        };
        format!("{}. {advice}", self.describe())
    }
}

impl From<&kube::Error> for Refusal {
    fn from(cause: &kube::Error) -> Self {
        Self {
            code: cause.code(),
            message: cause.describe(),
            with_advice: cause.with_advice(),
            retry_after: cause.retry_after(),
            leaves_doubt: cause.leaves_doubt(),
            stops_any_write: cause.stops_any_write(),
            is_about_content: cause.objects_to_content(),
            needs_new_plan: false,
        }
    }
}

fn was_never_sent(error: &kube::Error) -> bool {
    match error {
        kube::Error::Service(error) => error.is::<NotLeader>(),
        error => matches!(error, kube::Error::BuildRequest(_)),
    }
}

fn is_unreadable(error: &kube::Error) -> bool {
    matches!(error, kube::Error::SerdeError(_) | kube::Error::FromUtf8(_))
}

/// The innermost error. The outer layers of an HTTP error say little more than "client error".
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Turns the API server's word that there is no such object into `None`.
pub(super) fn optional<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// The error for a list that names no version, as a gateway's stand-in for one might. It must not pass for an empty
/// list, because no rules would mean that every node is released.
pub(super) fn not_a_list() -> kube::Error {
    kube::Error::SerdeError(serde::de::Error::missing_field("metadata.resourceVersion"))
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    fn refusal(code: u16, message: &str) -> kube::Error {
        kube::Error::Api(Status::failure(message, "").with_code(code).boxed())
    }

    #[test]
    fn only_a_write_that_was_refused_or_never_sent_is_known_not_to_have_landed() {
        assert!(!refusal(409, "").leaves_doubt());
        assert!(!kube::Error::Service(NotLeader.into()).leaves_doubt());
        assert!(refusal(504, "").leaves_doubt());
        assert!(kube::Error::Service("connection reset".into()).leaves_doubt());
        assert!(not_a_list().leaves_doubt());
    }

    #[test]
    fn rbac_and_admission_are_told_apart() {
        let rbac = refusal(403, r#"cannot patch resource "nodes" in API group """#);
        assert!(rbac.with_advice().ends_with("the roles are in config/rbac") && !rbac.objects_to_content());
        let admission = refusal(403, "denied by policy");
        assert!(admission.with_advice() == "denied by policy" && admission.objects_to_content());
    }
}
