//! A property's value, and its XML.

use super::inventory::Moref;
use crate::host::message::escape_xml;

pub(super) enum Value {
    Unset,
    /// A type, and the content as XML.
    Typed(&'static str, String),
    Object(Moref),
    Objects(Vec<Moref>),
}

impl Value {
    pub(super) fn text(text: &str) -> Self {
        Self::Typed("xsd:string", escape_xml(text))
    }

    pub(super) fn flag(flag: bool) -> Self {
        Self::Typed("xsd:boolean", flag.to_string())
    }

    /// The `val` element. An unset property is left out.
    pub(super) fn xml(self) -> Option<String> {
        const REFERENCE: &str = "xsi:type=\"ManagedObjectReference\"";
        let typed = |name: &str, object: &Moref| {
            object.xml(name).replacen('>', &format!(" {REFERENCE}>"), 1)
        };
        match self {
            Self::Unset => None,
            Self::Typed(kind, content) => Some(format!("<val xsi:type=\"{kind}\">{content}</val>")),
            Self::Object(object) => Some(typed("val", &object)),
            Self::Objects(objects) => {
                let items = objects.iter().map(|object| typed("ManagedObjectReference", object));
                Self::Typed("ArrayOfManagedObjectReference", items.collect()).xml()
            }
        }
    }
}
