//! Listing a collection once, page by page.

use std::fmt::Debug;

use kube::{Api, api::ListParams, core::ListMeta};
use serde::de::DeserializeOwned;

use super::error::not_a_list;

/// Lists everything that `params` selects, and keeps what `keep` makes of each object. Only one page of whole objects
/// is in memory at a time. The list is consistent: it reflects every write that finished before it began.
pub async fn list<K, T>(api: &Api<K>, params: ListParams, mut keep: impl FnMut(K) -> T) -> kube::Result<Vec<T>>
where
    K: Clone + Debug + DeserializeOwned,
{
    let (mut kept, mut next) = (Vec::new(), Some(params));
    while let Some(params) = next {
        let objects;
        (objects, next) = page(api, params).await?;
        kept.extend(objects.into_iter().map(&mut keep));
    }
    Ok(kept)
}

/// One page, and the parameters that ask for the next one if there is any.
pub async fn page<K>(api: &Api<K>, params: ListParams) -> kube::Result<(Vec<K>, Option<ListParams>)>
where
    K: Clone + Debug + DeserializeOwned,
{
    let page = api.list(&params).await?;
    Ok((page.items, params_after(page.metadata, params)?))
}

pub(super) fn params_after(page: ListMeta, params: ListParams) -> kube::Result<Option<ListParams>> {
    page.resource_version.ok_or_else(not_a_list)?;
    Ok(page.continue_.filter(|token| !token.is_empty()).map(|token| params.continue_token(&token)))
}
