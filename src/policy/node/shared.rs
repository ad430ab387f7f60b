//! A list that many nodes can have in common. The nodes of one wave have the same taints, records and markers.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

/// It is used as a `Vec`. Changing it first makes a copy, if another node has it too.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedList<T>(Arc<Vec<T>>);

impl<T: PartialEq> SharedList<T> {
    /// Takes the first of the other lists that is equal, in place of this copy.
    pub(super) fn share_with<'a>(&mut self, mut others: impl Iterator<Item = &'a Self>)
    where
        T: 'a,
    {
        if let Some(equal) = others.find(|other| *other == self) {
            self.0 = equal.0.clone();
        }
    }
}

impl<T> Default for SharedList<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for SharedList<T> {
    fn from(mut items: Vec<T>) -> Self {
        items.shrink_to_fit();
        Self(items.into())
    }
}

impl<T> FromIterator<T> for SharedList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T> Deref for SharedList<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T: Clone> DerefMut for SharedList<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        Arc::make_mut(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_equal_list_is_shared_and_a_change_leaves_the_other_alone() {
        let (others, mut own) = ([vec![1], vec![1, 2]].map(SharedList::from), SharedList::from(vec![1, 2]));
        own.share_with(others.iter());
        assert!(Arc::ptr_eq(&own.0, &others[1].0));
        own.push(3);
        assert_eq!((own.len(), others[1].len()), (3, 2));
    }
}
