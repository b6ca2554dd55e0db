//! The XML that we read ourselves: the check on EC2's answers, and vSphere's SOAP.

use crate::{
    aws_xml,
    error::Fault,
    soap::{Element, Object, with_document},
    wire::{ApiVersion, Content, Devices, Task, Vm},
};

/// No document cut inside its root passes for whole, and every element is tried as every type.
pub fn xml(bytes: &[u8]) {
    aws_xml::request_id(bytes);
    let is_whole = aws_xml::is_whole(bytes);
    _ = with_document(bytes, |root| {
        read_as_everything(root);
        Ok(())
    });
    if let Some(Ok(document)) = str::from_utf8(bytes).ok().filter(|_| is_whole).map(parse) {
        let root = document.root_element().range();
        for end in [root.start.midpoint(root.end), root.end - 1] {
            assert!(!aws_xml::is_whole(&bytes[..end]));
        }
    }
}

fn parse(text: &str) -> Result<roxmltree::Document<'_>, roxmltree::Error> {
    roxmltree::Document::parse(text)
}

fn read_as_everything(element: Element<'_>) {
    _ = (ApiVersion::choose(element), Content::read(element));
    for fault in [Fault::soap(element), Fault::localized(element)] {
        assert!(!fault.error().to_string().contains(char::is_control));
    }
    if let Ok(Some(devices)) = Devices::read(element) {
        for disk in &devices.disks {
            assert!(disk.is_named(disk.path().unwrap()));
        }
    }
    if let Ok(object) = Object::read(element) {
        _ = (Vm::read(&object), Task::read_info(&object).map(|task| task.error()));
        Task::read_activity(&object);
    }
    element.elements().for_each(read_as_everything);
}
