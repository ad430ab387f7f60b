//! How a request fails, and what to do about it.

use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused { code: u16, message: String, retry_after: Option<Duration> },
    #[error("no answer from the API server: {0}")]
    Unreachable(String),
    #[error("cannot read the API server's answer: {0}")]
    Garbled(String),
    #[error("this replica is not the leader")]
    NotLeader,
    #[error("the API server took the write but the node does not show it; a mutating webhook or policy undoes it")]
    Undone,
}

impl ApiError {
    pub fn unreachable(error: &dyn std::error::Error) -> Self {
        Self::Unreachable(root_cause(error))
    }

    pub fn timed_out(deadline: Duration) -> Self {
        Self::Unreachable(format!("timed out after {deadline:?}"))
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// The write may have happened, or may still happen.
    pub fn leaves_doubt(&self) -> bool {
        !matches!(self, Self::NotLeader | Self::Undone | Self::Refused { code: ..500, .. })
    }

    /// Refused by RBAC and not by admission, which answers 403 too.
    pub fn lacks_permission(&self) -> bool {
        matches!(self, Self::Refused { code: 403, message, .. } if message.contains("in API group"))
    }

    /// Refused for what the request holds, so a smaller one might pass.
    pub fn objects_to_content(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 413 | 422)) && !self.lacks_permission()
    }

    /// The error and its remedy in one line.
    pub fn with_advice(&self) -> String {
        let advice = match self {
            Self::Unreachable(_) => "Check its address in the kubeconfig, and the network",
            Self::Refused { code: 401, .. } => "Check the credentials",
            _ if self.lacks_permission() => "Grant that permission; the roles are in config/rbac",
            _ => return self.to_string(),
        };
        format!("{self}. {advice}")
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Garbled(error.to_string())
    }
}

/// The outer layers of an HTTP error say little more than "client error".
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// `None` for an object that does not exist.
pub fn optional<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
