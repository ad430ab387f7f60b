//! One page of a list, decoded while it arrives.
//!
//! A page of nodes is some 7 MB. Decoding it afterwards would cost that memory, and leave the API server idle meanwhile.

use http_body_util::BodyExt;
use kube::client::Body;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::time::timeout;

use super::{
    client::{DEADLINE, read_more},
    error::ApiError,
};

/// An item that is cut off is decoded again, so the buffer holds many.
const BATCH_BYTES: usize = 128 << 10;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PageMetadata {
    pub resource_version: String,
    pub r#continue: String,
}

struct Reader {
    body: Body,
    buffer: Vec<u8>,
    consumed: usize,
}

pub async fn read_page<T: DeserializeOwned>(body: Body, each: &mut impl FnMut(T)) -> Result<PageMetadata, ApiError> {
    let (mut reader, mut metadata) = (Reader { body, buffer: Vec::new(), consumed: 0 }, None);
    let is_object = reader.skips(b'{').await?;
    while is_object && !reader.skips(b'}').await? {
        let field: String = reader.value().await?;
        if reader.skips(b'[').await? {
            while !reader.skips(b']').await? {
                each(reader.value().await?);
            }
        } else if field == "metadata" {
            metadata = Some(reader.value().await?);
        } else {
            reader.value::<IgnoredAny>().await?;
        }
    }
    // The connection can be used again only once the body has ended.
    let _ = timeout(DEADLINE, reader.body.collect()).await;
    metadata.ok_or_else(|| ApiError::Garbled("it is not a list".to_owned()))
}

impl Reader {
    fn rest(&self) -> &[u8] {
        self.buffer.get(self.consumed..).unwrap_or_default()
    }

    /// Moves to the next value or bracket, and past it if it is `bracket`.
    async fn skips(&mut self, bracket: u8) -> Result<bool, ApiError> {
        loop {
            match self.rest().first().copied() {
                None => self.fill().await?,
                Some(byte) if byte.is_ascii_whitespace() || byte == b',' || byte == b':' => self.consumed += 1,
                Some(byte) => {
                    self.consumed += usize::from(byte == bracket);
                    return Ok(byte == bracket);
                }
            }
        }
    }

    async fn value<T: DeserializeOwned>(&mut self) -> Result<T, ApiError> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(self.rest()).into_iter();
            match values.next() {
                Some(Ok(value)) => {
                    self.consumed += values.byte_offset();
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => return Err(error.into()),
                _ => {}
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> Result<(), ApiError> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let before = self.buffer.len();
        let read = async {
            while self.buffer.len() < BATCH_BYTES.max(2 * before) && read_more(&mut self.body, &mut self.buffer).await?
            {
            }
            Ok::<_, ApiError>(())
        };
        timeout(DEADLINE, read).await.map_err(|_| ApiError::timed_out(DEADLINE))??;
        if self.buffer.len() > before { Ok(()) } else { Err(ApiError::Garbled("the list ends early".to_owned())) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn read(text: &str) -> Result<(Vec<Value>, PageMetadata), ApiError> {
        let mut items = Vec::new();
        let metadata = read_page(Body::from(text.as_bytes().to_vec()), &mut |item| items.push(item)).await?;
        Ok((items, metadata))
    }

    #[tokio::test]
    async fn fields_come_in_any_order_and_items_may_be_null() {
        let page = r#"{"items": [{"a": "]},\""}, {"b": [1]}], "kind": "List", "metadata": {"continue": "next"}}"#;
        let (items, metadata) = read(page).await.unwrap();
        assert_eq!((items, &*metadata.r#continue), (vec![json!({"a": "]},\""}), json!({"b": [1]})], "next"));
        assert_eq!(read(r#"{"metadata":{},"items":null}"#).await.unwrap(), (vec![], PageMetadata::default()));
    }

    #[tokio::test]
    async fn a_page_that_is_cut_anywhere_or_is_no_list_never_passes_for_a_short_one() {
        let page = r#"{"metadata":{"resourceVersion":"1"},"items":[{"a":"\u00e9"},{"b":1.5}]}"#;
        for text in (0..page.len()).filter_map(|end| page.get(..end)).chain(["{}", "[]", "<html>"]) {
            assert!(read(text).await.is_err(), "{text}");
        }
    }
}
