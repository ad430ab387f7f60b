//! Why a write to a node did not land.

use std::time::Duration;

use crate::{
    cluster::{self, RequestError},
    policy::change::UNDONE,
};

#[derive(Clone, Debug, Default, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: Option<u16>,
    pub message: String,
    pub with_advice: String,
    pub retry_after: Option<Duration>,
    pub leaves_doubt: bool,
    pub objects_to_content: bool,
}

impl Refusal {
    pub fn undone() -> Self {
        Self { message: UNDONE.to_owned(), with_advice: UNDONE.to_owned(), ..Self::default() }
    }
}

impl From<cluster::Error> for Refusal {
    fn from(error: cluster::Error) -> Self {
        let cause = error.cause();
        Self {
            code: cause.code(),
            message: cause.describe(),
            with_advice: cause.with_advice(),
            retry_after: cause.retry_after(),
            leaves_doubt: cause.leaves_doubt(),
            objects_to_content: cause.objects_to_content(),
        }
    }
}
