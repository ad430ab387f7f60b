//! A node's labels. They are the largest part of it that is kept, so nodes that have the same keys share those.

use std::{collections::BTreeMap, sync::Arc};

use crate::policy::text::Text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    keys: Arc<[Text]>,
    /// The value of each key, in the same order.
    values: Box<[Text]>,
}

impl Labels {
    pub fn get(&self, key: &Text) -> Option<&Text> {
        self.values.get(self.keys.iter().position(|found| found == key)?)
    }

    /// Sets the label, or removes it.
    pub fn set(&mut self, key: &Text, value: Option<Text>) {
        let others = self.keys.iter().cloned().zip(self.values.iter().cloned()).filter(|(other, _)| other != key);
        let sorted: BTreeMap<_, _> = others.chain(value.map(|value| (key.clone(), value))).collect();
        *self = sorted.into_iter().collect();
    }

    /// Lets go of its own keys if one of the others has the same.
    pub fn share_keys<'a>(&mut self, mut others: impl Iterator<Item = &'a Self>) {
        if let Some(other) = others.find(|other| other.keys == self.keys) {
            self.keys = other.keys.clone();
        }
    }
}

impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        let (keys, values): (Vec<_>, Vec<_>) =
            labels.into_iter().map(|(key, value)| (key.into(), value.into())).unzip();
        Self { keys: keys.into(), values: values.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_equal_keys_are_shared_and_values_stay() {
        let others = [[("a", "1"), ("c", "2")], [("a", "3"), ("b", "4")]].map(Labels::from_iter);
        let mut labels = Labels::from_iter([("a", "5"), ("b", "6")]);
        labels.share_keys(others.iter());
        assert!(Arc::ptr_eq(&labels.keys, &others[1].keys));
        assert_eq!(["b", "c"].map(|key| labels.get(&key.into()).cloned()), [Some("6".into()), None]);
    }
}
