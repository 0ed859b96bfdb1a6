//! Lists that are nearly always tiny and now and then long, and so are kept sorted.

use smallvec::{Array, SmallVec};

pub(super) fn insert<A: Array<Item: Ord>>(list: &mut SmallVec<A>, item: A::Item) {
    list.insert(list.partition_point(|other| *other < item), item);
}

pub(super) fn remove<A: Array<Item: Ord>>(list: &mut SmallVec<A>, item: &A::Item) {
    list.remove(list.binary_search(item).expect("it is listed"));
}
