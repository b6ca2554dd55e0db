//! Makes each Rust block of the manual a doctest. `tests/manual` checks that no page is left out.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    aws: "docs/aws.md",
    azure: "docs/azure.md",
    check: "docs/check.md",
    cli: "docs/cli.md",
    cluster_lab: "docs/cluster-lab.md",
    conformance: "docs/conformance.md",
    connections: "docs/connections.md",
    contract: "docs/contract.md",
    csi: "docs/csi.md",
    fencing: "docs/fencing.md",
    fleet: "docs/fleet.md",
    gce: "docs/gce.md",
    guide_cluster: "docs/guide-cluster.md",
    guide_controller: "docs/guide-controller.md",
    guide_vms: "docs/guide-vms.md",
    input: "docs/input.md",
    install: "docs/install.md",
    kubernetes: "docs/kubernetes.md",
    library: "docs/library.md",
    monitoring: "docs/monitoring.md",
    node: "docs/node.md",
    openstack: "docs/openstack.md",
    performance: "docs/performance.md",
    reconciler: "docs/reconciler.md",
    releasing: "docs/releasing.md",
    soak: "docs/soak.md",
    testing: "docs/testing.md",
    vsphere: "docs/vsphere.md",
}
