//! As much SOAP as the vSphere API needs.

mod fault;
mod query;
mod read;
mod write;

pub(crate) use query::{Container, Object, Query};
pub(crate) use read::{Element, with_document};
pub(crate) use write::{Request, Xml};

/// A reference to one of the server's objects. The ID is opaque.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Ref {
    pub(crate) kind: String,
    pub(crate) id: String,
}

impl Ref {
    pub(crate) fn new(kind: &str, id: &str) -> Self {
        Self { kind: kind.to_owned(), id: id.to_owned() }
    }
}
