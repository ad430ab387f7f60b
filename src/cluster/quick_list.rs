//! Listing a large collection for someone who is waiting.
//!
//! `Api::list` reads and decodes a whole page before the next can be asked for, and meanwhile the API server is idle. A
//! page begins with the token of the next one, so here two pages are on their way at once, and another thread decodes.

use std::fmt;

use futures::{AsyncBufRead, AsyncRead, AsyncReadExt};
use kube::{
    Client, Resource,
    api::{ListParams, ObjectList},
    core::{ListMeta, Request},
};
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use tokio::task::{spawn, spawn_blocking};

use super::{error::not_a_list, list::params_after};

/// The API server's metadata fits in this many bytes.
const FIRST_READ: usize = 4096;

pub async fn list<K>(client: &Client, params: ListParams) -> kube::Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + 'static,
{
    let (mut items, mut next, mut arriving) = (Vec::new(), Some(params), None);
    while next.is_some() || arriving.is_some() {
        let earlier = arriving.take();
        if let Some(params) = next.take() {
            let request = Request::new(K::url_path(&(), None)).list(&params).map_err(kube::Error::BuildRequest)?;
            let (mut body, mut page) = (Box::pin(client.request_stream(request).await?), Vec::new());
            next = params_after(read_metadata(&mut body, &mut page).await?, params)?;
            arriving = Some(spawn(read_items::<K>(body, page)));
        }
        if let Some(page) = earlier {
            items.extend(page.await.map_err(failure)??);
        }
    }
    Ok(items)
}

/// Reads into `page` until that has the list's metadata.
async fn read_metadata(body: &mut (impl AsyncRead + Unpin), page: &mut Vec<u8>) -> kube::Result<ListMeta> {
    let mut metadata = None;
    while metadata.is_none()
        && body.take(page.len().max(FIRST_READ) as u64).read_to_end(page).await.map_err(failure)? > 0
    {
        // The text is cut short, so this ends in an error whether or not it has found anything.
        drop(serde_json::Deserializer::from_slice(page).deserialize_map(FindMetadata(&mut metadata)));
    }
    metadata.ok_or_else(not_a_list)
}

async fn read_items<K>(mut body: impl AsyncBufRead + Unpin, mut page: Vec<u8>) -> kube::Result<Vec<K>>
where
    K: Clone + DeserializeOwned + Send + 'static,
{
    futures::io::copy_buf(&mut body, &mut page).await.map_err(failure)?;
    let decoded = spawn_blocking(move || serde_json::from_slice::<ObjectList<K>>(&page)).await.map_err(failure)?;
    Ok(decoded.map_err(kube::Error::SerdeError)?.items)
}

fn failure(cause: impl Into<tower::BoxError>) -> kube::Error {
    kube::Error::Service(cause.into())
}

struct FindMetadata<'a>(&'a mut Option<ListMeta>);

impl<'de> Visitor<'de> for FindMetadata<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_key::<String>()?.is_some_and(|name| name != "metadata") {
            fields.next_value::<IgnoredAny>()?;
        }
        fields.next_value().map(|metadata| *self.0 = metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn token_in(text: &str) -> Option<(String, usize)> {
        let mut page = Vec::new();
        Some((read_metadata(&mut text.as_bytes(), &mut page).await.ok()?.continue_?, page.len()))
    }

    #[tokio::test]
    async fn the_metadata_is_found_wherever_it_is_and_no_more_is_read_than_that_takes() {
        let items = format!(r#""items": [{}{{}}]"#, r#"{"metadata": {"continue": "inner"}},"#.repeat(1000));
        let first = format!(r#"{{"kind": "NodeList", "metadata": {{"continue": "a"}}, {items}}}"#);
        assert_eq!(token_in(&first).await, Some(("a".to_owned(), FIRST_READ)));
        let last = format!(r#"{{{items}, "metadata": {{"continue": "b"}}}}"#);
        assert_eq!(token_in(&last).await, Some(("b".to_owned(), last.len())));
        for no_list in ["", "{}", "<h1>Sign in</h1>", &format!("{{{items}}}")] {
            assert_eq!(token_in(no_list).await, None);
        }
    }
}
