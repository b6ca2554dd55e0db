//! The manual's links lead somewhere, and its Cargo lines give each Rust block what it uses.
#![cfg(test)]

use std::{
    fs,
    path::{Path, PathBuf},
};

const FEATURES: [&str; 9] =
    ["aws", "gce", "azure", "openstack", "vsphere", "reconciler", "csi", "node", "memory"];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Each page's path from the root, and its text.
fn pages() -> Vec<(String, String)> {
    let names = fs::read_dir(root().join("docs")).unwrap().map(|it| it.unwrap().file_name());
    let paths =
        names.map(|name| format!("docs/{}", name.display())).filter(|it| it.ends_with(".md"));
    let read = |path: String| (path.clone(), fs::read_to_string(root().join(path)).unwrap());
    paths.chain(["README.md".to_owned()]).map(read).collect()
}

fn blocks(page: &str, language: &str) -> String {
    page.split("```").skip(1).step_by(2).filter(|block| block.starts_with(language)).collect()
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

#[test]
fn every_page_is_a_doctest_and_has_the_cargo_lines_for_its_rust() {
    for (path, page) in pages() {
        assert!(include_str!("../../src/manual.rs").contains(&format!("\"{path}\"")), "{path}");
        let (rust, toml) = (blocks(&page, "rust"), blocks(&page, "toml"));
        let mut lines = rust.lines().map(str::trim_start);
        assert!(
            !lines.any(|line| line.starts_with("# ") || line.contains("rust,ignore")),
            "{path} hides code"
        );
        for import in rust.lines().filter_map(|line| line.strip_prefix("use ")) {
            let name = import.split("::").next().unwrap();
            let is_listed = [name, &name.replace('_', "-")]
                .iter()
                .any(|it| toml.contains(&format!("\n{it} = ")));
            assert!(name == "std" || is_listed, "{path} has no Cargo line for {name}");
        }
        assert!(
            !rust.contains("tokio::") || toml.contains("\ntokio = "),
            "{path} has no Cargo line for tokio"
        );
        for feature in FEATURES {
            let is_used = [" ", "{", "diskmoor::"]
                .iter()
                .any(|it| rust.contains(&format!("{it}{feature}::")));
            assert!(
                !is_used || toml.contains(&format!("\"{feature}\"")),
                "{path} lacks the feature {feature}"
            );
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let (here, text) = (root().join(&path), prose(&page));
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { here.clone() } else { here.with_file_name(file) };
            let has_heading = || {
                let text = prose(&fs::read_to_string(&target).unwrap());
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !target.exists() || !(wanted.is_empty() || has_heading()) {
                broken.push(format!("{path}: {link}"));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}
