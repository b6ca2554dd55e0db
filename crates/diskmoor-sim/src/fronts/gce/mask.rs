//! The `fields` parameter: `a,b/c,d(e,f)`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::route::Action;
use super::{Outcome, refuse};
use crate::host::message::{Request, Response};

const DEEPEST: usize = 16;

/// The fields to keep. With none named, it keeps everything.
#[derive(Debug, Default)]
pub(super) struct Mask(BTreeMap<String, Mask>);

/// The fields that a mask or filter may name: the commonly used ones, filled in here or not.
#[derive(Debug)]
pub(super) struct Schema {
    fields: &'static str,
    /// The one field whose own fields are checked as well.
    nested: Option<(&'static str, &'static Schema)>,
}

pub(super) const INSTANCE: Schema = Schema {
    fields: "advancedMachineFeatures canIpForward confidentialInstanceConfig cpuPlatform \
        creationTimestamp deletionProtection description disks displayDevice fingerprint \
        guestAccelerators hostname id kind labelFingerprint labels lastStartTimestamp \
        lastStopTimestamp lastSuspendedTimestamp machineType metadata minCpuPlatform name \
        networkInterfaces reservationAffinity resourcePolicies resourceStatus scheduling selfLink \
        serviceAccounts shieldedInstanceConfig startRestricted status statusMessage tags zone",
    nested: Some(("disks", &ATTACHED_DISK)),
};
const ATTACHED_DISK: Schema = Schema {
    fields: "architecture autoDelete boot deviceName diskEncryptionKey diskSizeGb forceAttach \
        guestOsFeatures index initializeParams interface kind licenses mode savedState source type",
    nested: None,
};
pub(super) const DISK: Schema = Schema {
    fields: "accessMode architecture creationTimestamp description diskEncryptionKey \
        guestOsFeatures id kind labelFingerprint labels lastAttachTimestamp lastDetachTimestamp \
        licenses name physicalBlockSizeBytes provisionedIops provisionedThroughput region \
        replicaZones resourcePolicies selfLink sizeGb sourceDisk sourceImage sourceSnapshot status \
        storagePool type users zone",
    nested: None,
};
pub(super) const OPERATION: Schema = Schema {
    fields: "clientOperationId description endTime error httpErrorMessage httpErrorStatusCode id \
        insertTime kind name operationGroupId operationType progress region selfLink startTime \
        status statusMessage targetId targetLink user warnings zone",
    nested: None,
};
pub(super) const ZONE: Schema = Schema {
    fields: "creationTimestamp description id kind name region selfLink status",
    nested: None,
};
const PROJECT: Schema = Schema {
    fields: "commonInstanceMetadata creationTimestamp defaultServiceAccount description id kind \
        name quotas selfLink",
    nested: None,
};

/// An aggregated list has a part under the name of each zone or region.
const INSTANCE_PARTS: Schema = Schema {
    fields: "",
    nested: Some((
        "*",
        &Schema { fields: "instances warning", nested: Some(("instances", &INSTANCE)) },
    )),
};
const DISK_PARTS: Schema = Schema {
    fields: "",
    nested: Some(("*", &Schema { fields: "disks warning", nested: Some(("disks", &DISK)) })),
};

impl Schema {
    const fn page_of(item: &'static Self) -> Self {
        Self {
            fields: "id items kind nextPageToken selfLink warning",
            nested: Some(("items", item)),
        }
    }

    const fn aggregated(parts: &'static Self) -> Self {
        Self {
            fields: "id items kind nextPageToken selfLink unreachables warning",
            nested: Some(("items", parts)),
        }
    }

    pub(super) fn has(&self, field: &str) -> bool {
        self.fields.split_whitespace().any(|known| known == field)
    }

    fn first_unknown<'a>(&self, mask: &'a Mask) -> Option<&'a str> {
        mask.0.iter().find_map(|(name, inner)| match self.nested {
            Some((field, schema)) if field == name => schema.first_unknown(inner),
            _ => (name != "*" && !self.has(name)).then_some(name.as_str()),
        })
    }
}

impl Mask {
    pub(super) fn of(request: &Request, action: Action) -> Outcome<Self> {
        let mut mask = Self::default();
        let Some(text) = request.param("fields") else { return Ok(mask) };
        let schema = match action {
            Action::GetProject => PROJECT,
            Action::GetInstance => INSTANCE,
            Action::GetDisk => DISK,
            Action::Attach
            | Action::Detach
            | Action::Stop
            | Action::Start
            | Action::GetOperation
            | Action::Wait => OPERATION,
            Action::ListZones => Schema::page_of(&ZONE),
            Action::ListInstances => Schema::page_of(&INSTANCE),
            Action::ListDisks => Schema::page_of(&DISK),
            Action::AllInstances => Schema::aggregated(&INSTANCE_PARTS),
            Action::AllDisks => Schema::aggregated(&DISK_PARTS),
            Action::ListOperations => Schema::page_of(&OPERATION),
        };
        let wrong = match mask.read_list(&text, 0) {
            Some("") => schema.first_unknown(&mask),
            _ => Some(text.as_str()),
        };
        match wrong.map(|wrong| format!("Invalid field selection {wrong}")) {
            Some(message) => Err(refuse::with_reason(400, "invalidParameter", &message)),
            None => Ok(mask),
        }
    }

    /// Each of these adds what it reads to `self`, and returns the text that is left.
    fn read_list<'a>(&mut self, text: &'a str, depth: usize) -> Option<&'a str> {
        let mut rest = self.read_field(text, depth)?;
        while let Some(next) = rest.strip_prefix(',') {
            rest = self.read_field(next, depth)?;
        }
        Some(rest)
    }

    fn read_field<'a>(&mut self, text: &'a str, depth: usize) -> Option<&'a str> {
        let (name, rest) = text.split_at(text.find([',', '/', '(', ')']).unwrap_or(text.len()));
        if name.trim().is_empty() || depth > DEEPEST {
            return None;
        }
        let inner = self.0.entry(name.trim().to_owned()).or_default();
        match rest.split_at_checked(1) {
            Some(("/", rest)) => inner.read_field(rest, depth + 1),
            Some(("(", rest)) => inner.read_list(rest, depth + 1)?.strip_prefix(')'),
            _ => Some(rest),
        }
    }

    fn apply(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(fields) => fields.retain(|name, value| {
                let inner = self.0.get(name).or_else(|| self.0.get("*"));
                inner.map(|inner| inner.apply(value)).is_some()
            }),
            _ => {}
        }
    }

    pub(super) fn respond(&self, mut answer: Value) -> Response {
        self.apply(&mut answer);
        refuse::json(200, &answer)
    }
}
