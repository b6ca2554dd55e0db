//! The flags that lead to Kubernetes.

use std::path::PathBuf;

use diskmoor_kube::Cluster;

use crate::{failure::Failure, output};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Kubernetes options")]
pub(crate) struct ClusterFlags {
    /// The cluster [default: KUBECONFIG, then the pod's service account, then ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use in place of its current one
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of a pod or a claim [default: the context's]
    #[arg(short, long, global = true)]
    pub(crate) namespace: Option<String>,
}

impl ClusterFlags {
    pub(crate) async fn connect(&self) -> Result<Cluster, Failure> {
        let context = self.context.as_deref();
        Ok(match &self.kubeconfig {
            Some(path) => Cluster::from_kubeconfig(path, context).await?,
            None => Cluster::from_env(context).await?,
        })
    }

    /// Whether a flag names the cluster.
    pub(crate) fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub(crate) fn namespace_in<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.namespace.as_deref().unwrap_or(cluster.default_namespace())
    }

    /// `start`, with the flags that make it reach the same cluster.
    pub(crate) fn reaching(&self, start: String) -> String {
        let path = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let given = [("kubeconfig", &path), ("context", &self.context)].into_iter();
        let flags = given.filter_map(|(name, value)| {
            Some(format!("--{name}={}", output::shell_word(value.as_ref()?)))
        });
        flags.fold(start, |line, flag| line + " " + &flag)
    }
}
