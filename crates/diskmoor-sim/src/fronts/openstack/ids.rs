//! UUIDs made from serial numbers. They sort in order of creation, and differ in the 20
//! characters that a guest sees of a volume's ID.

use crate::host::message::Request;

pub(super) fn server(serial: u64) -> String {
    format!("{serial:08x}-5e7f-4a1b-9c3d-0e5f6a7b8c9d")
}

pub(super) fn volume(serial: u64) -> String {
    format!("{serial:08x}-d15c-4e2f-8a4b-1c6d7e8f9a0b")
}

pub(super) fn request(request: &Request) -> String {
    format!("req-{:08x}-0ca1-4b3c-a5d6-2e7f8a9b0c1d", request.serial)
}

/// An attachment record's ID, which sorts by volume and gives back both of its ends.
pub(super) fn record(volume: &str, server: &str, bare_reservation: bool) -> String {
    let [volume, server] = [volume, server].map(|id| id.get(..8).unwrap_or_default());
    format!("{volume}-a77a-400{}-b000-0000{server}", u8::from(bare_reservation))
}

/// The volume that a record with this ID would belong to.
pub(super) fn volume_of_record(record: &str) -> Option<String> {
    u64::from_str_radix(record.get(..8)?, 16).ok().map(volume)
}

pub(super) fn is_uuid(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok()
}
