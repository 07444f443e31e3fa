//! Finds two equal parts among millions, with eight bytes for each.

use std::hash::{BuildHasher, RandomState};

/// Parts of one text, each known by a hash of its meaning and by where it starts.
#[derive(Default)]
pub(super) struct Distinct {
    parts: Vec<(u32, u32)>,
    /// Keyed, so that a peer cannot choose parts whose hashes are equal.
    hasher: Option<RandomState>,
}

impl Distinct {
    pub(super) fn add(&mut self, meaning: &str, start: usize) {
        let hash = self.hasher.get_or_insert_default().hash_one(meaning);
        self.parts.push((hash as u32, start as u32));
    }

    /// Whether the list is about to grow, so that it is worth looking for a repeat first.
    pub(super) fn is_full(&self) -> bool {
        self.parts.len() == self.parts.capacity()
    }

    /// `meaning` gives that of the part which starts at an offset.
    pub(super) fn has_repeat(&mut self, meaning: &dyn Fn(usize) -> String) -> bool {
        self.parts.sort_unstable();
        for alike in self.parts.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1) {
            let mut seen = Vec::new();
            for (_, start) in alike {
                let next = meaning(*start as usize);
                if seen.contains(&next) {
                    return true;
                }
                seen.push(next);
            }
        }
        false
    }
}
