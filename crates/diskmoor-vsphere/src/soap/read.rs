//! Reading answers. Names recur at several depths, so every step goes down exactly one level.

use std::str::FromStr;

use diskmoor_core::Result;
use roxmltree::{Document, Node};

use super::Ref;
use crate::error::unreadable;

const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
/// A snapshot chain nests one level for each of up to 255 files.
const MAX_DEPTH: usize = 300;

/// Parses `body`, and gives its root to `read`.
pub(crate) fn with_document<T>(
    body: &[u8],
    read: impl FnOnce(Element<'_>) -> Result<T>,
) -> Result<T> {
    let text = str::from_utf8(body).map_err(|_| unreadable("it is not UTF-8"))?;
    if is_too_deep(text) {
        return Err(unreadable(format_args!("it is nested more than {MAX_DEPTH} deep")));
    }
    let document = Document::parse(text)
        .map_err(|error| unreadable(format_args!("it is not XML, at {}", error.pos())))?;
    read(Element(document.root_element()))
}

/// The parser recurses, so depth is measured before it runs.
fn is_too_deep(text: &str) -> bool {
    const OPAQUE: [(&[u8], &[u8]); 3] = [(b"!--", b"-->"), (b"![CDATA[", b"]]>"), (b"?", b"?>")];
    let (mut rest, mut depth) = (text.as_bytes(), 0_usize);
    while let Some(start) = rest.iter().position(|byte| *byte == b'<') {
        rest = &rest[start + 1..];
        if rest.first() == Some(&b'/') {
            depth = depth.saturating_sub(1);
        } else if let Some((open, close)) = OPAQUE.iter().find(|(open, _)| rest.starts_with(open)) {
            rest = &rest[open.len()..];
            let end = rest.windows(close.len()).position(|window| window == *close);
            rest = &rest[end.unwrap_or(rest.len())..];
        } else if !closes_itself(rest) {
            depth += 1;
            if depth > MAX_DEPTH {
                return true;
            }
        }
    }
    false
}

fn closes_itself(tag: &[u8]) -> bool {
    let (mut quote, mut previous) = (None, 0);
    for &byte in tag {
        match (quote, byte) {
            (_, b'<') => return false,
            (None, b'>') => return previous == b'/',
            (None, b'"' | b'\'') => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        previous = byte;
    }
    false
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
    fn nesting_is_limited_however_it_is_disguised() {
        let nested = |open: &str, depth| open.repeat(depth) + &"</a>".repeat(depth);
        for open in ["<a>", "<a b='/>'>", "<a><!--></a>-->", "<a><![CDATA[</a>]]>", "<a>/><b/>"] {
            assert!(parses(&nested(open, MAX_DEPTH)), "{open}");
            assert!(!parses(&nested(open, MAX_DEPTH + 1)), "{open}");
            assert!(!parses(&nested(open, 100_000)), "{open}");
        }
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
