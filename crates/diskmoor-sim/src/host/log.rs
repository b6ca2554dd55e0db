//! The requests that a simulator has received.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::message::{Request, Response};
use crate::front::{Call, Class};

/// One request.
#[derive(Clone, Debug)]
pub struct Logged {
    /// What the front took it for.
    pub call: Call,
    /// The request.
    pub request: Request,
    /// When it arrived.
    pub at: Instant,
    /// The status of its answer, once there is one.
    pub status: Option<u16>,
    /// Its answer, once there is one.
    pub response: Option<Response>,
}

/// How many requests have arrived, those that met a fault included.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Logins, logouts and discovery.
    pub logins: u64,
    /// Reads of instances and disks.
    pub reads: u64,
    /// Questions about an operation or a task.
    pub polls: u64,
    /// Requests that can change an instance or a disk.
    pub writes: u64,
    /// Those of all the above that were throttled.
    pub throttled: u64,
    /// The same requests by the cloud's name for the call.
    #[doc(hidden)]
    pub by_call: BTreeMap<&'static str, u64>,
}

impl Counts {
    /// All requests.
    pub fn total(&self) -> u64 {
        self.logins + self.reads + self.polls + self.writes
    }
}

/// The requests that a simulator has received.
#[derive(Debug, Default)]
pub struct Log {
    /// Each request in order of arrival, unless only counts are kept.
    pub requests: Vec<Logged>,
    /// How many there were.
    pub counts: Counts,
    /// Requests that reached the other origin, where redirects and foreign links lead.
    pub strays: Vec<Request>,
    /// Whether requests are only counted, and not kept.
    pub counts_only: bool,
    serial: u64,
}

impl Log {
    /// Forgets the requests and counts so far.
    pub fn clear(&mut self) {
        *self = Self { counts_only: self.counts_only, serial: self.serial, ..Self::default() };
    }

    /// The requests of one class.
    pub fn of(&self, class: Class) -> impl Iterator<Item = &Logged> {
        self.requests.iter().filter(move |logged| logged.call.class == class)
    }

    pub(super) fn arrived(&mut self, call: Call, request: &mut Request) {
        self.serial += 1;
        request.serial = self.serial;
        *match call.class {
            Class::Login => &mut self.counts.logins,
            Class::Read => &mut self.counts.reads,
            Class::Poll => &mut self.counts.polls,
            Class::Write => &mut self.counts.writes,
        } += 1;
        *self.counts.by_call.entry(call.name).or_default() += 1;
        if !self.counts_only {
            let request = request.clone();
            let at = Instant::now();
            self.requests.push(Logged { call, request, at, status: None, response: None });
        }
    }

    pub(super) fn answered(&mut self, serial: u64, response: &Response) {
        self.counts.throttled += u64::from(response.is_throttle);
        if let Ok(index) = self.requests.binary_search_by_key(&serial, |l| l.request.serial) {
            self.requests[index].status = Some(response.status);
            self.requests[index].response = Some(response.clone());
        }
    }
}
