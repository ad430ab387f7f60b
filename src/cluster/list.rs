//! Listing a collection once, page by page.

use std::fmt::Debug;

use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;

use super::error::not_a_list;

/// Lists everything that `params` selects, and keeps what `keep` makes of each object. Only one page of whole objects
/// is in memory at a time. The list is consistent: it reflects every write that finished before it began.
pub async fn list<K, T>(api: &Api<K>, mut params: ListParams, mut keep: impl FnMut(K) -> T) -> kube::Result<Vec<T>>
where
    K: Clone + Debug + DeserializeOwned,
{
    let mut kept = Vec::new();
    loop {
        let page = api.list(&params).await?;
        page.metadata.resource_version.ok_or_else(not_a_list)?;
        kept.extend(page.items.into_iter().map(&mut keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
}
