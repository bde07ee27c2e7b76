//! Caches that are bounded by the bytes that they hold.

use std::hash::Hash;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

/// It has one shard, since a shard holds no item larger than its own share of the capacity.
pub(crate) fn bounded<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    capacity_bytes: u64,
    weighter: W,
) -> Cache<K, V, W> {
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(4096)
        .weight_capacity(capacity_bytes)
        .build()
        .expect("both capacities are set");
    Cache::with_options(
        options,
        weighter,
        Default::default(),
        DefaultLifecycle::default(),
    )
}
