//! A hung instance or zone, beside others that work.

use super::message::Request;

/// The names of the instances, disks and zones that hang, in lower case.
///
/// A request hangs if it names one of them. A read also hangs if its answer would name one, as a
/// list does that has to wait for each of its items.
#[derive(Debug, Default)]
pub(crate) struct Stalled(Vec<String>);

impl Stalled {
    pub(crate) fn add(&mut self, name: &str) {
        self.0.push(name.to_lowercase());
    }

    pub(super) fn is_named_by(&self, request: &Request) -> bool {
        let parts = [request.path.as_bytes(), request.query.as_bytes(), &request.body];
        parts.into_iter().any(|part| self.is_named_in(part))
    }

    pub(super) fn is_named_in(&self, bytes: &[u8]) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let text = percent_encoding::percent_decode(bytes).decode_utf8_lossy().to_lowercase();
        let continues_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        self.0.iter().any(|name| {
            text.match_indices(name.as_str()).any(|(at, _)| {
                let starts_here = name.starts_with('/') || !text[..at].ends_with(continues_name);
                starts_here && !text[at + name.len()..].starts_with(continues_name)
            })
        })
    }
}
