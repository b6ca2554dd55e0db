//! Faults, and the envelope around every answer.

use super::attr;
use super::inventory::Moref;
use crate::front::{Call, Class, Rejection};
use crate::host::message::{Response, escape_xml};
use crate::model::{Failure, World};

#[derive(Clone, Debug)]
pub(super) struct Fault {
    kind: String,
    text: String,
    /// The fault's own fields, as XML.
    fields: String,
}

impl Fault {
    pub(super) fn new(kind: &str, text: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), text: text.into(), fields: String::new() }
    }

    pub(super) fn field(mut self, name: &str, value: &str) -> Self {
        self.fields += &format!("<{name}>{}</{name}>", escape_xml(value));
        self
    }

    pub(super) fn invalid_request(text: impl Into<String>) -> Self {
        Self::new("InvalidRequest", text)
    }

    pub(super) fn invalid_argument(name: &str) -> Self {
        Self::new("InvalidArgument", format!("A specified parameter was not correct: {name}"))
            .field("invalidProperty", name)
    }

    pub(super) fn no_object(object: &Moref) -> Self {
        let Moref { kind, id } = object;
        let text = format!(
            "The object 'vim.{kind}:{id}' has already been deleted or has not been completely created"
        );
        Self { fields: object.xml("obj"), ..Self::new("ManagedObjectNotFound", text) }
    }

    pub(super) fn not_authenticated() -> Self {
        Self::new("NotAuthenticated", "The session is not authenticated.")
            .field("privilegeId", "System.View")
    }

    pub(super) fn invalid_login() -> Self {
        Self::new(
            "InvalidLogin",
            "Cannot complete login due to an incorrect user name or password.",
        )
    }

    pub(super) fn no_permission(privilege: &str) -> Self {
        Self::new("NoPermission", "Permission to perform this operation was denied.")
            .field("privilegeId", privilege)
    }

    pub(super) fn no_file(path: &str) -> Self {
        Self::new("FileNotFound", format!("File {path} was not found")).field("file", path)
    }

    pub(super) fn not_found() -> Self {
        Self::new("NotFound", "The object or item referred to could not be found.")
    }

    pub(super) fn of_task(failure: &Failure) -> Self {
        match failure {
            Failure::Cloud { code, message } => {
                let (text, cause) = message.split_once('\n').unwrap_or((message, ""));
                let mut fault = Self::new(code, text);
                if !cause.is_empty() {
                    let cause = escape_xml(cause);
                    fault.fields = format!(
                        "<faultMessage><key>msg.disk</key><message>{cause}</message></faultMessage>"
                    );
                }
                fault
            }
            Failure::InstanceDeleted => {
                Self::new("ManagedObjectNotFound", "The object was deleted.")
            }
            _ => {
                Self::new("GenericVmConfigFault", "The virtual machine could not be reconfigured.")
            }
        }
    }

    pub(super) fn into_failure(self) -> Failure {
        Failure::cloud(self.kind, self.text)
    }

    pub(super) fn kind_and_text(&self) -> (&str, &str) {
        (&self.kind, &self.text)
    }

    /// The content of a `LocalizedMethodFault`.
    pub(super) fn localized(&self) -> String {
        let Self { kind, text, fields } = self;
        let text = escape_xml(text);
        format!(
            "<fault xsi:type=\"{kind}\">{fields}</fault><localizedMessage>{text}</localizedMessage>"
        )
    }

    pub(super) fn response(&self) -> Response {
        let Self { kind, text, fields } = self;
        let body = format!(
            "<soapenv:Fault><faultcode>ServerFaultCode</faultcode><faultstring>{}</faultstring>\
             <detail><{kind}Fault xmlns=\"urn:vim25\" xsi:type=\"{kind}\">{fields}</{kind}Fault>\
             </detail></soapenv:Fault>",
            escape_xml(text)
        );
        envelope(500, &body)
    }
}

pub(super) fn require(world: &World, privilege: &str) -> Result<(), Fault> {
    match attr::lists(world, attr::MISSING_PRIVILEGES, privilege) {
        true => Err(Fault::no_permission(privilege)),
        false => Ok(()),
    }
}

pub(super) fn answer(method: &str, content: &str) -> Response {
    envelope(200, &format!("<{method}Response xmlns=\"urn:vim25\">{content}</{method}Response>"))
}

fn envelope(status: u16, body: &str) -> Response {
    let text = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <soapenv:Envelope xmlns:soapenc=\"http://schemas.xmlsoap.org/soap/encoding/\"\n \
         xmlns:soapenv=\"http://schemas.xmlsoap.org/soap/envelope/\"\n \
         xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\"\n \
         xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\">\n\
         <soapenv:Body>\n{body}\n</soapenv:Body>\n</soapenv:Envelope>"
    );
    Response::xml(status, text)
}

pub(super) fn rejection(call: Call, rejection: Rejection) -> Response {
    let fault = match rejection {
        // SOAP has no fault for this: it is the proxy in front of the service that sheds load.
        Rejection::Throttled => return Response::text(429, "local_rate_limited"),
        Rejection::Denied if call.class == Class::Write => {
            Fault::no_permission("VirtualMachine.Config.AddExistingDisk")
        }
        Rejection::Denied => Fault::no_permission("System.Read"),
        Rejection::Unauthenticated if call.class == Class::Login => Fault::invalid_login(),
        Rejection::Unauthenticated => Fault::not_authenticated(),
        Rejection::ServerError => {
            Fault::new("SystemError", "A general system error occurred: Internal error")
                .field("reason", "Internal error")
        }
    };
    fault.response()
}
