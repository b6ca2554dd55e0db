//! Questions to the property collector, and the objects in its answers.

use diskmoor_core::Result;

use super::{Element, Ref, Xml};
use crate::error::Fault;

/// Everything of one kind in the inventory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Container {
    Vms,
    Datacenters,
}

impl Container {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Vms => "VirtualMachine",
            Self::Datacenters => "Datacenter",
        }
    }
}

/// Which properties to read, of which objects.
#[derive(Debug, Default)]
pub(crate) struct Query {
    roots: Vec<Ref>,
    pub(crate) container: Option<Container>,
    /// Steps from the roots, each a kind of object and its property, one after the other.
    steps: Vec<(&'static str, &'static str)>,
    properties: Vec<(&'static str, Vec<&'static str>)>,
}

impl Query {
    /// Starts from `roots`. One that no longer exists is left out of the answer.
    pub(crate) fn of(roots: impl IntoIterator<Item = Ref>) -> Self {
        Self { roots: roots.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn all(container: Container) -> Self {
        Self { container: Some(container), ..Self::default() }.then("ContainerView", "view")
    }

    /// Also takes in the objects that `property` of the last ones refers to.
    pub(crate) fn then(mut self, kind: &'static str, property: &'static str) -> Self {
        self.steps.push((kind, property));
        self
    }

    pub(crate) fn read(mut self, kind: &'static str, properties: &[&'static str]) -> Self {
        self.properties.push((kind, properties.to_vec()));
        self
    }

    pub(crate) fn reads(&self, property: &'static str) -> bool {
        self.properties.iter().any(|(_, properties)| properties.contains(&property))
    }

    /// Writes a `PropertyFilterSpec`. `view` lists the container, if there is one.
    pub(crate) fn write(&self, xml: &mut Xml, view: Option<&Ref>) {
        for (kind, properties) in &self.properties {
            xml.group("propSet", |xml| {
                xml.text("type", kind);
                for property in properties {
                    xml.text("pathSet", property);
                }
            });
        }
        for root in self.roots.iter().chain(view) {
            let wanted = self.properties.iter().any(|(kind, _)| *kind == root.kind);
            xml.group("objectSet", |xml| {
                write_steps(xml.reference("obj", root).text("skip", !wanted), &self.steps);
            });
        }
        // A view that has died must fail the listing, not empty it.
        xml.text("reportMissingObjectsInResults", view.is_none());
    }
}

fn write_steps(xml: &mut Xml, steps: &[(&'static str, &'static str)]) {
    if let [(kind, property), rest @ ..] = steps {
        xml.typed("selectSet", "TraversalSpec", |xml| {
            write_steps(xml.text("type", kind).text("path", property).text("skip", false), rest);
        });
    }
}

/// One object's properties.
#[derive(Debug)]
pub(crate) struct Object<'a> {
    pub(crate) reference: Ref,
    /// Why some property could not be read, although the answer's status was 200.
    pub(crate) fault: Option<Fault>,
    values: Vec<(&'a str, Element<'a>)>,
}

impl<'a> Object<'a> {
    pub(crate) fn read(content: Element<'a>) -> Result<Self> {
        let reference = content.required("obj")?.reference()?;
        let values = content
            .children("propSet")
            .filter_map(|property| Some((property.text_of("name")?, property.child("val")?)))
            .collect();
        let missing = content.child("missingSet");
        let fault = missing.map(|missing| missing.required("fault").map(Fault::localized));
        Ok(Self { reference, fault: fault.transpose()?, values })
    }

    /// A property, if it is set.
    pub(crate) fn get(&self, property: &str) -> Option<Element<'a>> {
        self.values.iter().find(|(name, _)| *name == property).map(|(_, value)| *value)
    }

    pub(crate) fn text(&self, property: &str) -> Option<&'a str> {
        self.get(property).map(Element::text).filter(|text| !text.is_empty())
    }

    pub(crate) fn flag(&self, property: &str) -> Result<Option<bool>> {
        self.get(property).map(Element::flag).transpose()
    }

    pub(crate) fn references(&self, property: &str) -> Result<Vec<Ref>> {
        self.get(property).map_or(Ok(Vec::new()), Element::references)
    }
}
