//! Reading answers. Names recur at several depths, so every step goes down exactly one level.

use std::str::FromStr;

use diskmoor_core::Result;
use roxmltree::{Document, Node};

use super::Ref;
use crate::error::unreadable;

const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// Parses `body`, and gives its root to `read`.
pub(crate) fn with_document<T>(
    body: &[u8],
    read: impl FnOnce(Element<'_>) -> Result<T>,
) -> Result<T> {
    let text = str::from_utf8(body).map_err(|_| unreadable("it is not UTF-8"))?;
    let document = Document::parse(text)
        .map_err(|error| unreadable(format_args!("it is not XML, at {}", error.pos())))?;
    read(Element(document.root_element()))
}

/// An element of an answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Element<'a>(Node<'a, 'a>);

impl<'a> Element<'a> {
    pub(crate) fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    pub(crate) fn elements(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Self)
    }

    pub(crate) fn children(self, name: &'static str) -> impl Iterator<Item = Self> {
        self.elements().filter(move |child| child.name() == name)
    }

    pub(crate) fn child(self, name: &'static str) -> Option<Self> {
        self.children(name).next()
    }

    pub(crate) fn required(self, name: &'static str) -> Result<Self> {
        self.child(name).ok_or_else(|| unreadable(format_args!("<{name}> is missing")))
    }

    pub(crate) fn text(self) -> &'a str {
        self.0.text().unwrap_or_default()
    }

    /// A child's text, unless that is empty.
    pub(crate) fn text_of(self, name: &'static str) -> Option<&'a str> {
        self.child(name).map(Self::text).filter(|text| !text.is_empty())
    }

    pub(crate) fn number<T: FromStr>(self) -> Result<T> {
        self.text().trim().parse().map_err(|_| unreadable("a number is not one"))
    }

    pub(crate) fn number_of<T: FromStr>(self, name: &'static str) -> Result<Option<T>> {
        self.child(name).map(Self::number).transpose()
    }

    pub(crate) fn flag(self) -> Result<bool> {
        match self.text().trim() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(unreadable("a flag is neither true nor false")),
        }
    }

    /// `xsi:type`, found by namespace: servers differ in the prefix.
    pub(crate) fn subtype(self) -> Option<&'a str> {
        self.0.attribute((XSI, "type"))?.rsplit(':').next()
    }

    pub(crate) fn reference(self) -> Result<Ref> {
        let mut attributes = self.0.attributes();
        match attributes.find(|each| each.name() == "type" && each.namespace().is_none()) {
            Some(kind) if !self.text().is_empty() => Ok(Ref::new(kind.value(), self.text())),
            _ => Err(unreadable("an object reference is incomplete")),
        }
    }

    /// The references in an array.
    pub(crate) fn references(self) -> Result<Vec<Ref>> {
        self.elements().map(Self::reference).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parses(text: &str) -> bool {
        with_document(text.as_bytes(), |_| Ok(())).is_ok()
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let opened = "<a>".repeat(100_000);
        assert!(!parses(&opened));
        assert!(parses(&(opened + &"</a>".repeat(100_000))));
    }

    #[test]
    fn entities_are_never_expanded() {
        assert!(!parses(r#"<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>"#));
    }

    #[test]
    fn the_subtype_is_found_by_namespace_and_is_not_the_class() {
        let text =
            format!(r#"<a xmlns:x="{XSI}" x:type="ManagedObjectReference" type="Task">t</a>"#);
        let read = |a: Element<'_>| Ok((a.subtype().map(str::to_owned), a.reference()?));
        let (subtype, reference) = with_document(text.as_bytes(), read).unwrap();
        assert_eq!(subtype.as_deref(), Some("ManagedObjectReference"));
        assert_eq!(reference, Ref::new("Task", "t"));
    }
}
