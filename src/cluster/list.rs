//! Listing a collection once, page by page.

use std::fmt::Debug;

use futures::future::try_join_all;
use kube::{
    Api, Client, Resource,
    api::{ListParams, ObjectList},
    core::{ListMeta, Request},
};
use serde::{Deserialize, de::DeserializeOwned};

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
    Ok((page.items, after(page.metadata, params)?))
}

/// Lists a whole kind for someone who is waiting. Each page is decoded on another thread while the next one arrives,
/// which `Api::list` cannot do. That takes more memory than [`list`].
pub async fn list_quickly<K>(client: &Client, params: ListParams) -> kube::Result<impl Iterator<Item = K> + use<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + 'static,
{
    #[derive(Deserialize)]
    struct Head {
        metadata: ListMeta,
    }
    let (mut decoding, mut next) = (Vec::new(), Some(params));
    while let Some(params) = next {
        let request = Request::new(K::url_path(&(), None)).list(&params).map_err(kube::Error::BuildRequest)?;
        let page = client.request_text(request).await?;
        next = after(serde_json::from_str::<Head>(&page).map_err(kube::Error::SerdeError)?.metadata, params)?;
        decoding.push(tokio::task::spawn_blocking(move || serde_json::from_str::<ObjectList<K>>(&page)));
    }
    let pages = try_join_all(decoding).await.map_err(|error| kube::Error::Service(error.into()))?;
    let pages: Vec<_> = pages.into_iter().collect::<Result<_, _>>().map_err(kube::Error::SerdeError)?;
    Ok(pages.into_iter().flatten())
}

/// The parameters that ask for the page after this one, if there is any.
fn after(page: ListMeta, params: ListParams) -> kube::Result<Option<ListParams>> {
    page.resource_version.ok_or_else(not_a_list)?;
    Ok(page.continue_.filter(|token| !token.is_empty()).map(|token| params.continue_token(&token)))
}
