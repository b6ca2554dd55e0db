//! Listings, a page at a time.

use diskmoor_core::Result;
use diskmoor_io::http::Pages;
use serde::de::DeserializeOwned;
use url::Url;

use super::{Client, DISK_API_VERSION, VM_API_VERSION};
use crate::{
    id::Group,
    quota::{self, Charges},
    wire,
};

/// A listing of `T`s that has sent nothing until it is asked for a page.
pub(crate) struct Listing<'a, T> {
    client: &'a Client,
    call: &'static str,
    charges: Charges,
    next: Option<Url>,
    pages: Pages,
    key: fn(&T) -> &str,
}

/// An item of a listing.
trait Listed {
    /// What tells it from the other items.
    fn key(&self) -> &str;
}

impl Listed for wire::Vm {
    fn key(&self) -> &str {
        &self.id
    }
}

impl Listed for wire::ScaleSet {
    fn key(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }
}

impl Listed for wire::Disk {
    fn key(&self) -> &str {
        &self.id
    }
}

impl Client {
    /// A group's standalone and Flexible VMs, with their disks and without their power.
    pub(crate) fn vms(&self, group: &Group) -> Result<Listing<'_, wire::Vm>> {
        let url = self.url(&format!("{group}/virtualMachines"), VM_API_VERSION)?;
        Ok(self.listing("list_vms", url, quota::list_vms(&group.subscription)))
    }

    /// A subscription's standalone and Flexible VMs, with their power and without their disks.
    pub(crate) fn vm_statuses(&self, subscription: &str) -> Result<Listing<'_, wire::Vm>> {
        let mut url = self.subscription_url(subscription, "virtualMachines")?;
        url.query_pairs_mut().append_pair("statusOnly", "true");
        Ok(self.listing("list_vm_statuses", url, quota::list_vms(subscription)))
    }

    /// A subscription's standalone and Flexible VMs, with their computer names.
    pub(crate) fn all_vms(&self, subscription: &str) -> Result<Listing<'_, wire::Vm>> {
        let url = self.subscription_url(subscription, "virtualMachines")?;
        Ok(self.listing("list_all_vms", url, quota::list_vms(subscription)))
    }

    pub(crate) fn all_scale_sets(&self, subscription: &str) -> Result<Listing<'_, wire::ScaleSet>> {
        let url = self.subscription_url(subscription, "virtualMachineScaleSets")?;
        Ok(self.listing("list_all_scale_sets", url, quota::list_sets(subscription)))
    }

    pub(crate) fn scale_sets(&self, group: &Group) -> Result<Listing<'_, wire::ScaleSet>> {
        let url = self.url(&format!("{group}/virtualMachineScaleSets"), VM_API_VERSION)?;
        Ok(self.listing("list_scale_sets", url, quota::list_sets(&group.subscription)))
    }

    /// A Uniform scale set's members, with their disks and their power.
    pub(crate) fn members(&self, group: &Group, set: &str) -> Result<Listing<'_, wire::Vm>> {
        let path = format!("{group}/virtualMachineScaleSets/{set}/virtualMachines");
        let mut url = self.url(&path, VM_API_VERSION)?;
        url.query_pairs_mut().append_pair("$expand", "instanceView");
        Ok(self.listing("list_members", url, quota::list_sets(&group.subscription)))
    }

    pub(crate) fn disks(&self, group: &Group) -> Result<Listing<'_, wire::Disk>> {
        let url = self.url(&format!("{group}/disks"), DISK_API_VERSION)?;
        Ok(self.listing("list_disks", url, quota::read_disks(&group.subscription)))
    }

    pub(crate) fn all_disks(&self, subscription: &str) -> Result<Listing<'_, wire::Disk>> {
        let path = format!("/subscriptions/{subscription}/providers/Microsoft.Compute/disks");
        let url = self.url(&path, DISK_API_VERSION)?;
        Ok(self.listing("list_all_disks", url, quota::read_disks(subscription)))
    }

    fn subscription_url(&self, subscription: &str, collection: &str) -> Result<Url> {
        let path =
            format!("/subscriptions/{subscription}/providers/Microsoft.Compute/{collection}");
        self.url(&path, VM_API_VERSION)
    }

    fn listing<T: Listed>(&self, call: &'static str, url: Url, charges: Charges) -> Listing<'_, T> {
        let (next, pages) = (Some(url), Pages::default());
        Listing { client: self, call, charges, next, pages, key: T::key }
    }
}

impl<T: DeserializeOwned> Listing<'_, T> {
    /// The next page, which may be empty, or `None` after the last.
    pub(crate) async fn page(&mut self) -> Result<Option<Vec<T>>> {
        let Some(url) = self.next.take() else { return Ok(None) };
        let (client, charges) = (self.client, &self.charges);
        let request = || async { client.get(&url, charges).await?.json() };
        let page: wire::Page<T> = client.calls.read(self.call, charges, request).await?;
        self.pages.count(page.value.iter().map(self.key));
        if let Some(link) = page.next_link.filter(|link| !link.is_empty()) {
            self.pages.turn(&link)?;
            self.next = Some(client.origin().follow(&link)?);
        }
        Ok(Some(page.value))
    }

    /// Every item.
    pub(crate) async fn all(mut self) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while let Some(page) = self.page().await? {
            items.extend(page);
        }
        Ok(items)
    }
}
