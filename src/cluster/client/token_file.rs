//! The layer that sends the token which is in a `tokenFile` now. kube would send the newline at its end too.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::{HeaderValue, Request, header};

use crate::process::lock;

const READ_GAP: Duration = Duration::from_secs(1);

/// While the file is missing or empty, as in the middle of a rotation, the last token stands.
pub fn keep_current<B>(path: Option<String>) -> impl FnMut(Request<B>) -> Request<B> + Clone {
    let last_read = Arc::new(Mutex::new((None, None::<Instant>)));
    move |mut request| {
        let (token, read_at) = &mut *lock(&last_read);
        if let Some(path) = &path
            && read_at.is_none_or(|at| at.elapsed() > READ_GAP)
        {
            (*token, *read_at) = (read(path).or(token.take()), Some(Instant::now()));
        }
        if let Some(token) = token {
            request.headers_mut().insert(header::AUTHORIZATION, token.clone());
        }
        request
    }
}

fn read(path: &str) -> Option<HeaderValue> {
    let text = std::fs::read_to_string(path).ok().filter(|text| !text.trim().is_empty())?;
    let mut token = HeaderValue::try_from(format!("Bearer {}", text.trim())).ok()?;
    token.set_sensitive(true);
    Some(token)
}
