//! Writing requests. vCenter wants children in schema order, so callers add them in that order.

use std::fmt::Display;

use secrecy::SecretString;

use super::Ref;

const ENVELOPE: &str = concat!(
    r#"<?xml version="1.0" encoding="UTF-8"?>"#,
    r#"<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/""#,
    r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><soapenv:Body>"#,
);

/// One call of a method.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) method: &'static str,
    /// A login's holds the password.
    pub(crate) body: SecretString,
}

impl Request {
    pub(crate) fn new(method: &'static str, this: &Ref, arguments: impl FnOnce(&mut Xml)) -> Self {
        let mut xml = Xml(ENVELOPE.to_owned());
        xml.element(method, Some(("xmlns", "urn:vim25")), |xml| {
            arguments(xml.reference("_this", this));
        });
        xml.0.push_str("</soapenv:Body></soapenv:Envelope>");
        Self { method, body: xml.0.into() }
    }
}

/// XML under construction. Names are ours; every value is escaped.
pub(crate) struct Xml(String);

impl Xml {
    pub(crate) fn text(&mut self, name: &'static str, value: impl Display) -> &mut Self {
        self.element(name, None, |xml| xml.escaped(&value.to_string()))
    }

    pub(crate) fn optional(
        &mut self,
        name: &'static str,
        value: Option<impl Display>,
    ) -> &mut Self {
        match value {
            Some(value) => self.text(name, value),
            None => self,
        }
    }

    pub(crate) fn reference(&mut self, name: &'static str, object: &Ref) -> &mut Self {
        self.element(name, Some(("type", &object.kind)), |xml| xml.escaped(&object.id))
    }

    /// An element of the API's type `ID`.
    pub(crate) fn id(&mut self, name: &'static str, id: impl Display) -> &mut Self {
        self.group(name, |xml| _ = xml.text("id", id))
    }

    pub(crate) fn group(&mut self, name: &'static str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.element(name, None, fill)
    }

    /// An element of a subtype, which has to be named.
    pub(crate) fn typed(
        &mut self,
        name: &'static str,
        subtype: &'static str,
        fill: impl FnOnce(&mut Self),
    ) -> &mut Self {
        self.element(name, Some(("xsi:type", subtype)), fill)
    }

    fn element(
        &mut self,
        name: &str,
        attribute: Option<(&str, &str)>,
        fill: impl FnOnce(&mut Self),
    ) -> &mut Self {
        self.0.extend(["<", name]);
        if let Some((key, value)) = attribute {
            self.0.extend([" ", key, "=\""]);
            self.escaped(value);
            self.0.push('"');
        }
        self.0.push('>');
        fill(self);
        self.0.extend(["</", name, ">"]);
        self
    }

    fn escaped(&mut self, text: &str) {
        for c in text.chars() {
            match c {
                '&' => self.0.push_str("&amp;"),
                '<' => self.0.push_str("&lt;"),
                '>' => self.0.push_str("&gt;"),
                '"' => self.0.push_str("&quot;"),
                '\r' => self.0.push_str("&#13;"),
                c => self.0.push(c),
            }
        }
    }
}
