//! Models of the upstream CSI drivers: their schedules, played against the same operation times.
//!
//! A model sends nothing and pays no network time, which favours it. The schedules were read from
//! aws-ebs-csi-driver `429e202e` (batching on, as its chart ships), gcp-compute-persistent-disk-csi-driver
//! `b560165c`, azuredisk-csi-driver `d983d613`, cloud-provider-openstack `c453fb7c` and
//! vsphere-csi-driver `bf809025`.

use diskmoor::Cloud;

/// What a lone attach costs beyond the cloud's own time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) added_seconds: f64,
    pub(crate) requests: f64,
}

/// For an attach that takes the cloud `seconds`. A detach adds the same time.
pub(crate) fn attach(cloud: Cloud, seconds: f64) -> Cost {
    // Reads at `first`, and then after each pause, until one sees the end.
    let polling = |before_write: f64, first: f64, pause: fn(i32) -> f64, other_requests: f64| {
        let (mut at, mut reads) = (first, 1);
        while at < seconds {
            at += pause(reads - 1);
            reads += 1;
        }
        Cost {
            added_seconds: before_write + at - seconds,
            requests: other_requests + f64::from(reads),
        }
    };
    match cloud {
        // Every read, the instance look-up too, waits out a batch window of half a second.
        Cloud::Aws => polling(0.5, 0.5, |n| 1.8_f64.powi(n) + 0.5, 2.0),
        // The first request of a batch sleeps for a second.
        Cloud::Azure => polling(1.0, 0.0, |_| 5.0, 3.0),
        Cloud::OpenStack => polling(0.0, 0.0, |n| 1.2_f64.powi(n), 5.0),
        // These two use a long poll.
        Cloud::Gce => Cost { added_seconds: 0.0, requests: 5.0 },
        _ => Cost { added_seconds: 0.0, requests: 7.0 },
    }
}

/// The seconds and the requests of the EBS driver for changes that are all asked for at once, and
/// take the cloud these `times`. Its writes are granted as fast as EC2's quota allows and are never
/// throttled, and its reads share batch windows of half a second.
pub(crate) fn ebs_burst(times: &[f64]) -> (f64, f64) {
    const WINDOW: f64 = 0.5;
    struct Wait {
        next_read: f64,
        reads: i32,
        ends: f64,
    }
    let wait = |(place, time): (usize, &f64)| {
        let sent = WINDOW + place.saturating_sub(49) as f64 / 5.0;
        Wait { next_read: sent, reads: 0, ends: sent + time }
    };
    let mut waits: Vec<_> = times.iter().enumerate().map(wait).collect();
    // One look-up of the instances, and the writes.
    let (mut now, mut requests) = (0.0, 1.0 + times.len() as f64);
    while let Some(first) = waits.iter().map(|wait| wait.next_read).reduce(f64::min) {
        (now, requests) = (first + WINDOW, requests + 1.0);
        waits.retain(|wait| wait.next_read >= now || wait.ends > now);
        for wait in waits.iter_mut().filter(|wait| wait.next_read < now) {
            wait.next_read = now + 1.8_f64.powi(wait.reads);
            wait.reads += 1;
        }
    }
    (now, requests)
}
