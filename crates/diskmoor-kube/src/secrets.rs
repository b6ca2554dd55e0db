//! Reading the Secret that a cloud's config file names.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use diskmoor_core::{Error, ErrorKind, Result, SecretStore, async_trait};
use serde_json::Value;

use crate::{
    cluster::Cluster,
    input::{check_name, invalid},
};

/// It needs the right to `get` that one Secret.
#[async_trait]
impl SecretStore for Cluster {
    async fn read_secret(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        check_name(namespace)?;
        // A type of our own would have the client log the answer if it did not fit.
        let secret: Option<Value> =
            self.get(&format!("/api/v1/namespaces/{namespace}/secrets"), name).await?;
        let secret = secret.ok_or_else(|| invalid("it does not exist"))?;
        let decode = |(key, value): (&String, &Value)| {
            let bytes = value.as_str().and_then(|text| STANDARD.decode(text).ok());
            let garbled = || Error::new(ErrorKind::Other, format!("its key {key:?} is not base64"));
            Ok((key.clone(), bytes.ok_or_else(garbled)?))
        };
        secret["data"].as_object().into_iter().flatten().map(decode).collect()
    }
}
