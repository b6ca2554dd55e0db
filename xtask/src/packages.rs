//! `cargo xtask packages`

use std::process::Command;

use anyhow::{Result, ensure};

use crate::support::{self, bare_cargo, published_packages, target_dir};

/// Each feature of `diskmoor` and of the program, and how the names begin of the crates that only it may bring.
const CLOUDS: [(&str, &[&str]); 5] = [
    ("aws", &["diskmoor-aws", "aws-sdk-", "aws-config", "aws-smithy-", "aws-credential-"]),
    ("gce", &["diskmoor-gce", "google-cloud-"]),
    ("azure", &["diskmoor-azure", "azure_"]),
    ("openstack", &["diskmoor-openstack", "osauth"]),
    ("vsphere", &["diskmoor-vsphere"]),
];
/// The same for the other features of `diskmoor`.
const PARTS: [(&str, &[&str]); 4] = [
    ("reconciler", &["diskmoor-reconciler"]),
    ("csi", &["diskmoor-csi"]),
    ("node", &["diskmoor-node"]),
    ("memory", &["diskmoor-contract"]),
];
/// The same for the feature `server` of `diskmoor-csi`.
const CSI: [(&str, &[&str]); 1] = [("server", &["tonic", "prost", "hyper"])];

/// Checks what a user of the packages would get. It compiles nothing.
pub fn run() -> Result<()> {
    features_keep_apart("diskmoor", &CLOUDS)?;
    features_keep_apart("diskmoor", &PARTS)?;
    for (package, feature) in [("diskmoor-node", ""), ("diskmoor", "csi")] {
        let is_heavy = |name: &String| {
            name.starts_with("tonic")
                || CLOUDS.iter().flat_map(|it| it.1).any(|it| name.starts_with(it))
        };
        let heavy = compiled_with(package, feature)?.into_iter().find(is_heavy);
        ensure!(heavy.is_none(), "{package} with the features [{feature}] compiles {heavy:?}");
    }
    features_keep_apart("diskmoor-cli", &CLOUDS)?;
    features_keep_apart("diskmoor-csi", &CSI)?;
    packages_are_whole()
}

fn features_keep_apart(package: &str, features: &[(&str, &[&str])]) -> Result<()> {
    for on in features.iter().map(|(feature, _)| *feature).chain([""]) {
        let crates = compiled_with(package, on)?;
        let choice = format!("{package} with the features [{on}]");
        for (feature, prefixes) in features {
            for prefix in *prefixes {
                let found = crates.iter().any(|name| name.starts_with(prefix));
                ensure!(!found || *feature == on, "{choice} compiles {prefix}*");
                // Otherwise a renamed SDK would pass unseen.
                ensure!(found || *feature != on, "{choice} no longer compiles {prefix}*");
            }
        }
        println!("{choice}: {} crates, and none of another feature", crates.len());
    }
    Ok(())
}

fn compiled_with(package: &str, feature: &str) -> Result<Vec<String>> {
    let mut tree = bare_cargo("tree");
    tree.args(["--locked", "--package", package, "--no-default-features", "--features", feature]);
    let tree = support::output(tree.args(["--edges", "no-dev", "--prefix", "none"]))?;
    let mut crates: Vec<_> =
        tree.lines().map(|line| line.trim_end_matches(" (*)").to_owned()).collect();
    crates.sort();
    crates.dedup();
    Ok(crates)
}

fn packages_are_whole() -> Result<()> {
    let options = ["--workspace", "--locked", "--no-verify", "--allow-dirty", "--quiet"];
    support::run(bare_cargo("package").args(options))?;
    let packages = published_packages()?;
    for package in &packages {
        let stem = format!("{}-{}", package.name, package.version);
        let archive = target_dir().join("package").join(format!("{stem}.crate"));
        let read = |file: &str| {
            let mut tar = Command::new("tar");
            support::output(tar.arg("-xzOf").arg(&archive).arg(format!("{stem}/{file}")))
        };
        // Where Git makes no symbolic links, the file holds only the link's path.
        ensure!(read("LICENSE")?.contains("Apache License"), "{stem} lacks the licence's text");
        ensure!(read("README.md")?.contains("diskmoor"), "{stem} lacks the README");
    }
    println!("{} packages, each with its licence and README", packages.len());
    Ok(())
}
