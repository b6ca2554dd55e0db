//! One wire protocol for each cloud.

pub mod aws;
pub mod azure;
pub mod gce;
pub mod openstack;
pub mod vsphere;

use crate::Cloud;
use crate::front::Front;

/// A new front for `cloud`.
pub(crate) fn front_for(cloud: Cloud) -> Box<dyn Front> {
    match cloud {
        Cloud::Aws => Box::new(aws::AwsFront),
        Cloud::Azure => Box::<azure::AzureFront>::default(),
        Cloud::Gce => Box::<gce::GceFront>::default(),
        Cloud::OpenStack => Box::<openstack::OpenStackFront>::default(),
        Cloud::Vsphere => Box::<vsphere::VsphereFront>::default(),
    }
}
