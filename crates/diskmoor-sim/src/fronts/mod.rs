//! One wire protocol for each cloud.

pub mod aws;

pub mod azure;

pub mod gce;

pub mod openstack;

pub mod vsphere;

use crate::Cloud;
use crate::front::Front;

/// A new front for `cloud`: `Some(Box::<aws::AwsFront>::default())`.
pub(crate) fn front_for(cloud: Cloud) -> Option<Box<dyn Front>> {
    match cloud {
        Cloud::Aws => Some(Box::new(aws::AwsFront)),

        Cloud::Azure => Some(Box::<azure::AzureFront>::default()),

        Cloud::Gce => Some(Box::<gce::GceFront>::default()),

        Cloud::OpenStack => Some(Box::<openstack::OpenStackFront>::default()),

        Cloud::Vsphere => Some(Box::<vsphere::VsphereFront>::default()),
    }
}
