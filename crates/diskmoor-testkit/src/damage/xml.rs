//! Damage that leaves XML well formed.

use std::{collections::BTreeMap, ops::Range};

use fastrand::Rng;
use roxmltree::{Document, Node};

use super::{Damage, How, SMUDGE};

/// What EC2 and vSphere call the items of their lists.
const ITEMS: [&str; 5] =
    ["item", "returnval", "objects", "VirtualDevice", "ManagedObjectReference"];

pub(super) fn is_valid(text: &str) -> bool {
    Document::parse(text).is_ok()
}

pub(super) fn damage(text: &str, rng: &mut Rng) -> Option<(String, Damage)> {
    let document = Document::parse(text).ok()?;
    let root = document.root_element();
    if rng.u8(..10) == 0 {
        return Some((shuffled(root, rng), Damage::whole(How::Shuffled)));
    }
    // By place first, so that a long list draws no more than a short one.
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for element in root.descendants().filter(Node::is_element) {
        by_place.entry(place(element)).or_default().push(element);
    }
    let (place, alike) = rng.choice(by_place)?;
    let element = rng.choice(alike)?;

    let is_item = |node: Node<'_, '_>| ITEMS.contains(&node.tag_name().name());
    let inside = content(element);
    let is_leaf = !element.children().any(|child| child.is_element());
    let (range, with, how) = match (rng.u8(..3), inside) {
        (0, Some(inside)) if is_leaf => {
            let at = if rng.bool() { inside.start } else { inside.end };
            (at..at, SMUDGE.to_string(), How::Smudged)
        }
        (0 | 1, Some(inside)) if !element.children().any(is_item) => {
            (inside, String::new(), How::Emptied)
        }
        _ if !is_item(element) => (element.range(), String::new(), How::Dropped),
        _ => return None,
    };
    let mut text = text.to_owned();
    text.replace_range(range, &with);
    Some((text, Damage { how, place }))
}

/// A vSphere property goes by its own name, since all are called `propSet`.
fn place(element: Node<'_, '_>) -> String {
    let mut names = Vec::new();
    for node in element.ancestors().filter(Node::is_element) {
        let tag = node.tag_name().name();
        let property = node.first_element_child().filter(|_| tag == "propSet");
        names.push(property.and_then(|name| name.text()).unwrap_or(tag));
    }
    names.iter().rev().flat_map(|name| ["/", name]).collect()
}

fn content(element: Node<'_, '_>) -> Option<Range<usize>> {
    Some(element.first_child()?.range().start..element.last_child()?.range().end)
}

fn shuffled(node: Node<'_, '_>, rng: &mut Rng) -> String {
    let (text, whole) = (node.document().input_text(), node.range());
    let Some(inside) = content(node) else { return text[whole].to_owned() };
    let mut parts: Vec<_> = node.children().map(|child| shuffled(child, rng)).collect();
    rng.shuffle(&mut parts);
    [&text[whole.start..inside.start], &parts.concat(), &text[inside.end..whole.end]].concat()
}
