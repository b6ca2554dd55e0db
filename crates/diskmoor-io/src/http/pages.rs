//! The end of every listing.

use std::{collections::HashSet, hash::BuildHasher};

use diskmoor_core::{Error, ErrorKind, Result};

/// The most pages that one listing may have.
pub const MAX_PAGES: usize = 10_000;

/// Counts the pages of one listing.
#[derive(Debug, Default)]
pub struct Pages {
    /// Hashes, since a token can be as large as a reply.
    seen: HashSet<u64>,
}

impl Pages {
    /// Allows fetching the page that `token` (or a link, or a marker) names.
    pub fn turn(&mut self, token: &str) -> Result<()> {
        let hash = self.seen.hasher().hash_one(token);
        let cause = if !self.seen.insert(hash) {
            "the listing leads back to a page that was already read".to_owned()
        } else if self.seen.len() >= MAX_PAGES {
            format!("the listing has more than {MAX_PAGES} pages")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Other, cause))
    }
}
