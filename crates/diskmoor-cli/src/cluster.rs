//! The flags of the commands that talk to Kubernetes.

use std::{path::PathBuf, sync::Arc};

use diskmoor::{InstanceId, VolumeProvider};
use diskmoor_kube::Cluster;

use crate::{context::Context, failure::Failure, output};

#[derive(clap::Args)]
pub(crate) struct ClusterFlags {
    /// The cluster [default: KUBECONFIG, then the pod's service account, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use in place of its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub(crate) async fn connect(&self) -> Result<Cluster, Failure> {
        let context = self.context.as_deref();
        Ok(match &self.kubeconfig {
            Some(path) => Cluster::from_kubeconfig(path, context).await?,
            None => Cluster::from_env(context).await?,
        })
    }

    /// The start of a kubectl command that reaches the same cluster.
    pub(crate) fn kubectl(&self) -> String {
        let path = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let given = [("kubeconfig", &path), ("context", &self.context)].into_iter();
        let flags = given.filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        flags.fold("kubectl".to_owned(), |line, flag| line + " " + &output::shell_word(&flag))
    }
}

/// The provider that the flags and these Nodes' instances call for.
pub(crate) async fn provider_of(
    instances: &[InstanceId],
    context: &Context,
) -> Result<Arc<dyn VolumeProvider>, Failure> {
    let ids: Vec<_> = instances.iter().map(InstanceId::as_str).collect();
    context.provider(&ids).await
}
