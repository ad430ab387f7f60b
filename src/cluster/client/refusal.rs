//! The layer that turns an answer outside 2xx into an error.
//!
//! `Api` would do that too, but it drops the `Retry-After` header, and it takes a refused watch for an open one.

use http::{header, response::Parts};
use http_body_util::BodyExt;
use kube::core::Status;
use serde_json::json;
use tower::BoxError;

use super::Answer;
use crate::cluster::error::NOT_SERVED;

pub async fn unless_refused(response: Answer) -> Result<Answer, BoxError> {
    if response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    Err(kube::Error::Api(status(&head, &body.collect().await?.to_bytes()).boxed()).into())
}

fn status(head: &Parts, body: &[u8]) -> Status {
    // A gateway in front of the API server refuses in text or HTML.
    let text = || Status::failure(String::from_utf8_lossy(body).trim(), "");
    let mut status = serde_json::from_slice(body).unwrap_or_else(|_| text()).with_code(head.status.as_u16());
    if status.message.is_empty() {
        status.message = head.status.to_string();
    }
    // For a kind that it does not serve, the API server too answers in text. Only it puts an audit ID on its answers.
    if status.code == 404 && status.reason.is_empty() && head.headers.contains_key("audit-id") {
        NOT_SERVED.clone_into(&mut status.reason);
    }
    let asked_for = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    if let Some(seconds) = asked_for {
        status.details = serde_json::from_value(json!({"retryAfterSeconds": seconds})).ok();
    }
    status
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use http::Response;

    use super::*;
    use crate::cluster::RequestError;

    fn error(code: u16, retry_after: &str, body: &str) -> kube::Error {
        let response = Response::builder().status(code).header(header::RETRY_AFTER, retry_after).body(()).unwrap();
        kube::Error::Api(status(&response.into_parts().0, body.as_bytes()).boxed())
    }

    #[test]
    fn a_refusal_keeps_its_code_its_words_and_the_wait_that_it_asks_for() {
        let throttled = error(429, "2", r#"{"kind": "Status", "message": "slow down"}"#);
        assert_eq!((throttled.code(), throttled.describe()), (Some(429), "slow down".to_owned()));
        assert_eq!(throttled.retry_after(), Some(Duration::from_secs(2)));
        assert_eq!(error(429, "86400", "").retry_after(), Some(Duration::from_secs(30)));
        assert_eq!(error(502, "soon", "<h1>Bad</h1>\n").describe(), "<h1>Bad</h1>");
        assert_eq!(error(502, "soon", "").describe(), "502 Bad Gateway");
    }
}
