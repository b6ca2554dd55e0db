//! Reads a kubeconfig. The library reads each file whole, so their sizes are checked first.

use std::{env, path::Path};

use diskmoor_core::{Error, Result};
use diskmoor_io::config::check_file_size;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::input::invalid;

/// Reads the files that `KUBECONFIG` lists, or else `~/.kube/config`.
pub(crate) async fn from_env(context: Option<&str>) -> Result<Config> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<_> =
        env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if paths.is_empty() {
        paths.extend(env::home_dir().map(|home| home.join(".kube").join("config")));
    }
    paths.iter().try_for_each(check_file_size)?;
    let loaded = async { load(Kubeconfig::read().map_err(explain)?, context).await }.await;
    loaded.map_err(|error| error.with_context("no usable cluster in KUBECONFIG or ~/.kube/config"))
}

pub(crate) async fn from_file(path: &Path, context: Option<&str>) -> Result<Config> {
    check_file_size(path)?;
    let loaded = async { load(Kubeconfig::read_from(path).map_err(explain)?, context).await }.await;
    loaded.map_err(|error| error.with_context(path.display()))
}

async fn load(file: Kubeconfig, context: Option<&str>) -> Result<Config> {
    check_named_files(&file)?;
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
    Config::from_custom_kubeconfig(file, &options).await.map_err(explain)
}

fn check_named_files(file: &Kubeconfig) -> Result<()> {
    let clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let users = file.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    clusters
        .map(|cluster| &cluster.certificate_authority)
        .chain(users.flat_map(|it| [&it.client_certificate, &it.client_key, &it.token_file]))
        .flatten()
        .try_for_each(check_file_size)
}

fn explain(error: KubeconfigError) -> Error {
    let message = match error {
        // The parser quotes the lines around the fault, and they can hold a key.
        KubeconfigError::Parse(_) => "the file is not a valid kubeconfig".to_owned(),
        other => other.to_string(),
    };
    invalid(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_endless_file_is_refused_wherever_it_is_named() {
        let endless = "/dev/zero is larger than 4 MiB";
        assert_eq!(from_file(Path::new("/dev/zero"), None).await.unwrap_err().message(), endless);
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in [
            "clusters: [{name: c, cluster: {certificate-authority: /dev/zero}}]",
            "users: [{name: u, user: {client-certificate: /dev/zero}}]",
            "users: [{name: u, user: {client-key: /dev/zero}}]",
            "users: [{name: u, user: {tokenFile: /dev/zero}}]",
        ] {
            std::fs::write(&file, text).unwrap();
            let error = from_file(file.path(), None).await.unwrap_err();
            assert!(error.message().ends_with(endless), "{text}: {error}");
        }
    }
}
