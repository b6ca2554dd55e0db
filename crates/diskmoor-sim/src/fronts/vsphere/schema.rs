//! The schema of every request that is served. Unlike vcsim, vCenter insists on it.

use roxmltree::{Document, Node};

use super::fault::Fault;
use super::inventory::Moref;
use crate::front::{Call, Class};

const SOAP: &str = "http://schemas.xmlsoap.org/soap/envelope/";
const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
const VIM: &str = "urn:vim25";
const MAX_DEPTH: usize = 64;

/// Each method with its class, the type of its `_this`, and its further children in order.
/// `?` marks an optional child and `*` a list; after `:` comes its type, if it is not text.
const METHODS: [(&str, Class, &str, &str); 26] = [
    ("RetrieveServiceContent", Class::Login, "ServiceInstance", ""),
    ("Login", Class::Login, "SessionManager", "userName password locale?"),
    ("Logout", Class::Login, "SessionManager", ""),
    ("FindByUuid", Class::Read, "SearchIndex", SEARCH),
    ("FindAllByUuid", Class::Read, "SearchIndex", SEARCH),
    ("CreateContainerView", Class::Read, "ViewManager", "container:ref type* recursive:bool"),
    ("DestroyView", Class::Read, "ContainerView", ""),
    ("CreateListView", Class::Poll, "ViewManager", "obj*:ref"),
    ("ModifyListView", Class::Poll, "ListView", "add*:ref remove*:ref"),
    ("RetrievePropertiesEx", Class::Read, COLLECTOR, "specSet*:FilterSpec options:RetrieveOptions"),
    ("ContinueRetrievePropertiesEx", Class::Read, COLLECTOR, "token"),
    ("CreateFilter", Class::Poll, COLLECTOR, "spec:FilterSpec partialUpdates:bool"),
    ("DestroyPropertyFilter", Class::Poll, "PropertyFilter", ""),
    ("WaitForUpdatesEx", Class::Poll, COLLECTOR, "version? options?:WaitOptions"),
    ("QueryVirtualDiskUuid", Class::Read, "VirtualDiskManager", "name datacenter?:ref"),
    (
        "ConvertNamespacePathToUuidPath",
        Class::Read,
        "DatastoreNamespaceManager",
        "datacenter?:ref namespaceUrl",
    ),
    ("RetrieveVStorageObject", Class::Read, CATALOG, "id:ID datastore:ref"),
    ("RetrieveVStorageObjectAssociations", Class::Read, CATALOG, "ids*:RetrieveVStorageObjSpec"),
    ("ListVStorageObject", Class::Read, CATALOG, "datastore:ref"),
    ("RegisterDisk", Class::Write, CATALOG, "path name?"),
    ("SetVStorageObjectControlFlags", Class::Write, CATALOG, "id:ID datastore:ref controlFlags*"),
    ("ReconfigVM_Task", Class::Write, "VirtualMachine", "spec:ConfigSpec"),
    (
        "AttachDisk_Task",
        Class::Write,
        "VirtualMachine",
        "diskId:ID datastore:ref controllerKey?:int unitNumber?:int",
    ),
    ("DetachDisk_Task", Class::Write, "VirtualMachine", "diskId:ID"),
    ("PowerOffVM_Task", Class::Write, "VirtualMachine", ""),
    ("PowerOnVM_Task", Class::Write, "VirtualMachine", "host?:ref"),
];
const SEARCH: &str = "datacenter?:ref uuid vmSearch:bool instanceUuid?:bool";
const COLLECTOR: &str = "PropertyCollector";
const CATALOG: &str = "VcenterVStorageObjectManager";

/// A type's base, and the children that it adds to its base's.
fn layout(kind: &str) -> Option<(&'static str, &'static str)> {
    Some(match kind {
        "ID" => ("", "id"),
        "RetrieveVStorageObjSpec" => ("", "id:ID datastore:ref"),
        "RetrieveOptions" => ("", "maxObjects?:int"),
        "WaitOptions" => ("", "maxWaitSeconds?:int maxObjectUpdates?:int"),
        "FilterSpec" => {
            ("", "propSet*:PropertySpec objectSet*:ObjectSpec reportMissingObjectsInResults?:bool")
        }
        "PropertySpec" => ("", "type all?:bool pathSet*"),
        "ObjectSpec" => ("", "obj:ref skip?:bool selectSet*:SelectionSpec"),
        "SelectionSpec" => ("", "name?"),
        "TraversalSpec" => ("SelectionSpec", "type path skip?:bool selectSet*:SelectionSpec"),
        "ConfigSpec" => ("", "changeVersion? deviceChange*:VirtualDeviceConfigSpec"),
        "VirtualDeviceConfigSpec" => ("", "operation? fileOperation? device:VirtualDevice"),
        "VirtualDevice" => {
            ("", "key:int backing?:VirtualDeviceBackingInfo controllerKey?:int unitNumber?:int")
        }
        "VirtualDisk" => ("VirtualDevice", "capacityInKB:int capacityInBytes?:int vDiskId?:ID"),
        "ParaVirtualSCSIController" => (
            "VirtualDevice",
            "busNumber:int device*:int hotAddRemove?:bool sharedBus scsiCtlrUnitNumber?:int",
        ),
        "VirtualDeviceBackingInfo" => ("", ""),
        "VirtualDiskFlatVer2BackingInfo" => (
            "VirtualDeviceBackingInfo",
            "fileName datastore?:ref diskMode thinProvisioned?:bool eagerlyScrub?:bool uuid? sharing?",
        ),
        _ => return None,
    })
}

/// An element of a request that has been checked.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arg<'a>(Node<'a, 'a>);

impl<'a> Arg<'a> {
    pub(super) fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    pub(super) fn all(self, name: &'a str) -> impl Iterator<Item = Self> {
        self.0.children().map(Self).filter(move |child| child.name() == name)
    }

    pub(super) fn get(self, name: &'a str) -> Option<Self> {
        self.all(name).next()
    }

    pub(super) fn value(self) -> &'a str {
        self.0.text().unwrap_or_default()
    }

    /// A child's text, which is empty if there is no such child.
    pub(super) fn text(self, name: &'a str) -> &'a str {
        self.get(name).map_or("", Self::value)
    }

    pub(super) fn number(self, name: &'a str) -> Option<i64> {
        self.text(name).parse().ok()
    }

    pub(super) fn flag(self, name: &'a str) -> bool {
        matches!(self.text(name), "true" | "1")
    }

    pub(super) fn id(self, name: &'a str) -> &'a str {
        self.get(name).map_or("", |id| id.text("id"))
    }

    pub(super) fn moref(self, name: &'a str) -> Moref {
        Moref::new(self.get(name).and_then(Self::class).unwrap_or_default(), self.text(name))
    }

    pub(super) fn morefs(self, name: &'a str) -> impl Iterator<Item = Moref> {
        self.all(name).map(|each| Moref::new(each.class().unwrap_or_default(), each.value()))
    }

    pub(super) fn subtype(self) -> Option<&'a str> {
        self.0.attribute((XSI, "type"))
    }

    fn class(self) -> Option<&'a str> {
        let mut plain = self.0.attributes().filter(|each| each.namespace().is_none());
        plain.find(|each| each.name() == "type").map(|each| each.value())
    }
}

pub(super) fn classify(body: &str) -> Call {
    let start = body.split_once("Body>").map_or("", |(_, rest)| rest.trim_start());
    let tag = start.split(['>', ' ', '/']).next().unwrap_or_default();
    let name = tag.rsplit(['<', ':']).next().unwrap_or_default();
    match METHODS.iter().find(|method| method.0 == name) {
        Some((name, Class::Read, ..)) if body.contains("<obj type=\"Task\">") => {
            Call::new(Class::Poll, name)
        }
        Some((name, class, ..)) => Call::new(*class, name).later_page(name.starts_with("Continue")),
        None if name.ends_with("_Task") => Call::new(Class::Write, "UnknownTask"),
        None => Call::new(Class::Read, "Unknown"),
    }
}

pub(super) fn parse(body: &str) -> Result<Document<'_>, Fault> {
    // The parser recurses. No client has a use for comments, which could hide end tags.
    let mut depth = 0_usize;
    for tag in body.split('<').skip(1) {
        match tag.split_once('>').map_or(tag, |(tag, _)| tag) {
            tag if tag.starts_with('/') => depth = depth.saturating_sub(1),
            tag if tag.starts_with('!') => depth = usize::MAX,
            tag if tag.starts_with('?') => depth += 1,
            tag if tag.ends_with('/') && !tag.contains(['"', '\'']) => {}
            _ => depth += 1,
        }
        if depth > MAX_DEPTH {
            return Err(Fault::invalid_request(
                "The request is nested too deeply, or has a comment",
            ));
        }
    }
    Document::parse(body)
        .map_err(|error| Fault::invalid_request(format!("Error parsing XML: {error}")))
}

/// The method's element, if the whole request follows the schema.
pub(super) fn check<'a>(document: &'a Document<'a>) -> Result<Arg<'a>, Fault> {
    let envelope =
        Some(document.root_element()).filter(|root| root.has_tag_name((SOAP, "Envelope")));
    let body = envelope.and_then(|root| root.children().find(|n| n.has_tag_name((SOAP, "Body"))));
    let call = body.and_then(|body| body.first_element_child()).map(Arg);
    let call = call.filter(|call| call.0.tag_name().namespace() == Some(VIM));
    let call =
        call.ok_or_else(|| Fault::invalid_request("Unable to find the method in the request"))?;
    let known = METHODS.iter().find(|method| method.0 == call.name());
    let this = call.moref("_this");
    match known.filter(|(_, _, receiver, _)| *receiver == this.kind) {
        Some((_, _, _, children)) => check_children(call, &["_this:ref", children]).map(|()| call),
        None => Err(no_method(call.name())),
    }
}

pub(super) fn no_method(name: &str) -> Fault {
    Fault::new("MethodNotFound", format!("Method {name} is not known")).field("method", name)
}

fn check_children(parent: Arg<'_>, layouts: &[&str]) -> Result<(), Fault> {
    let mut children = parent.0.children().filter(Node::is_element).map(Arg).peekable();
    for field in layouts.iter().flat_map(|layout| layout.split_whitespace()) {
        let (marked, kind) = field.split_once(':').unwrap_or((field, "text"));
        let name = marked.trim_end_matches(['?', '*']);
        let mut count = 0;
        while let Some(child) = children.next_if(|child| {
            child.0.has_tag_name((VIM, name)) && (count == 0 || marked.ends_with('*'))
        }) {
            check_value(child, kind)?;
            count += 1;
        }
        if count == 0 && marked == name {
            let text = format!("Required property {name} is missing from {}", parent.name());
            return Err(Fault::invalid_request(text));
        }
    }
    match children.next() {
        Some(child) => {
            Err(Fault::invalid_request(format!("Unexpected element tag \"{}\" seen", child.name())))
        }
        None => Ok(()),
    }
}

fn check_value(value: Arg<'_>, declared: &str) -> Result<(), Fault> {
    let valid = match declared {
        "text" => true,
        "ref" => value.class().is_some(),
        "int" => value.value().parse::<i64>().is_ok(),
        "bool" => matches!(value.value(), "true" | "false" | "1" | "0"),
        _ => {
            let actual = value.subtype().unwrap_or(declared);
            let inherited = |(base, _): &(&str, &str)| actual == declared || *base == declared;
            let (base, own) = layout(actual).filter(inherited).ok_or_else(|| {
                Fault::invalid_request(format!("{actual} is not a type of {}", value.name()))
            })?;
            return check_children(value, &[layout(base).map_or("", |(_, fields)| fields), own]);
        }
    };
    match valid && value.0.first_element_child().is_none() {
        true => Ok(()),
        false => Err(Fault::invalid_request(format!(
            "Error while parsing the value of {}",
            value.name()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(device: &str) -> Option<String> {
        let body = format!(
            "<s:Envelope xmlns:s='{SOAP}' xmlns:i='{XSI}'><s:Body><ReconfigVM_Task xmlns='{VIM}'>\
             <_this type='VirtualMachine'>vm-1</_this><spec><deviceChange>{device}</deviceChange>\
             </spec></ReconfigVM_Task></s:Body></s:Envelope>"
        );
        assert_eq!(classify(&body), Call::new(Class::Write, "ReconfigVM_Task"));
        check(&parse(&body).unwrap()).err().map(|fault| fault.kind_and_text().1.to_owned())
    }

    #[test]
    fn order_types_and_required_fields_are_enforced() {
        let (key, size) = ("<key>1</key>", "<capacityInKB>0</capacityInKB>");
        let disk = |children: String| format!("<device i:type='VirtualDisk'>{children}</device>");
        assert_eq!(complaint(&disk(format!("{key}{size}"))), None);
        for (device, words) in [
            (disk(format!("{size}{key}")), "key is missing"),
            (disk(key.to_owned()), "capacityInKB is missing"),
            (disk(format!("{key}{size}{size}")), "Unexpected element"),
            (disk(format!("<key>x</key>{size}")), "value of key"),
            (format!("<device type='VirtualDisk'>{key}{size}</device>"), "Unexpected element"),
            (format!("<device i:type='ID'>{key}</device>"), "not a type"),
        ] {
            assert!(complaint(&device).is_some_and(|text| text.contains(words)), "{device}");
        }
    }
}
