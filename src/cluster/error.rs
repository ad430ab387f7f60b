//! Which request failed, what the failure means, and what the user can do about it.

use std::time::Duration;

use crate::{
    fleet::{Cause, Refusal},
    pacing::LONGEST_RETRY,
};

/// The reason that our client gives to the API server's 404 for a whole kind, which comes with none.
pub(super) const NOT_SERVED: &str = "NotServed";

/// A request that failed, named for what it was meant to do. Its message ends with the remedy, where one is known.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {explanation}")]
pub struct Error {
    action: &'static str,
    pub explanation: String,
    pub cause: kube::Error,
}

/// Names the action that a request is for, as in `.map_err(cannot("list nodes"))`.
pub fn cannot(action: &'static str) -> impl Fn(kube::Error) -> Error {
    move |cause| Error { action, explanation: cause.with_advice(), cause }
}

/// The error with which the fence refuses a write, before it is sent.
#[derive(Debug, thiserror::Error)]
#[error("this replica is not the leader")]
pub struct NotLeader;

/// What a `kube::Error` means to whoever made the request.
pub trait RequestError {
    /// The HTTP status code, if the API server answered.
    fn code(&self) -> Option<u16>;
    /// Whether the API server says that there is no such object. A gateway's 404 does not say that.
    fn is_not_found(&self) -> bool;
    /// Whether the object has changed or gone since it was read, so that a fresh read is all that is needed.
    fn is_conflict_or_gone(&self) -> bool {
        self.code() == Some(409) || self.is_not_found()
    }
    /// For the error of a list, whether the API server says that it has no such kind.
    fn is_not_served(&self) -> bool;
    /// How long the API server asked us to wait.
    fn retry_after(&self) -> Option<Duration>;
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

    fn stops_any_write(&self) -> bool {
        leaves_doubt(self) || self.code() == Some(429)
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
    fn from(error: &kube::Error) -> Self {
        let cause =
            Cause { message: error.describe(), with_advice: error.with_advice(), retry_after: error.retry_after() };
        match error.code() {
            Some(404) => Self::NotFound(cause),
            Some(409) => Self::Conflict(cause),
            Some(429) => Self::Throttled(cause),
            _ if error.objects_to_content() => Self::Content(cause),
            _ if leaves_doubt(error) => Self::InDoubt(cause),
            _ => Self::Denied(cause),
        }
    }
}

/// Whether a write that failed this way may have landed all the same, or may still land.
fn leaves_doubt(error: &kube::Error) -> bool {
    !was_never_sent(error) && error.code().is_none_or(|code| code >= 500)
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
pub fn optional<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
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
        assert!(!leaves_doubt(&refusal(409, "")));
        assert!(!leaves_doubt(&kube::Error::Service(NotLeader.into())));
        assert!(leaves_doubt(&refusal(504, "")));
        assert!(leaves_doubt(&kube::Error::Service("connection reset".into())));
        assert!(leaves_doubt(&not_a_list()));
    }

    #[test]
    fn rbac_and_admission_are_told_apart() {
        let rbac = refusal(403, r#"cannot patch resource "nodes" in API group """#);
        assert!(
            rbac.with_advice().ends_with("the roles are in config/rbac")
                && matches!((&rbac).into(), Refusal::Denied(_))
        );
        let admission = refusal(403, "denied by policy");
        assert!(admission.with_advice() == "denied by policy" && matches!((&admission).into(), Refusal::Content(_)));
    }
}
