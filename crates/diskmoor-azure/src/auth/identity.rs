//! Signing in through `azure_identity`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use azure_core::{
    cloud::CustomConfiguration,
    credentials::{AccessToken, Secret, TokenCredential},
    http::{ClientMethodOptions, ClientOptions, RetryOptions, Transport},
};
use azure_identity::{
    ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId,
};
use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{
    http::{HttpClient, Origin},
    secrets::FileReads,
};
use secrecy::{ExposeSecret, SecretString};

use super::transport::SignInTransport;

/// Who to sign in as.
#[derive(Clone, Debug)]
pub(crate) enum Identity {
    /// An application that trusts the Kubernetes token in `token_file`.
    Workload { tenant: String, client: String, token_file: PathBuf },
    /// The machine's own identity, or the one with this client ID or resource ID.
    Managed { user_assigned: Option<String> },
    /// An application with a password.
    ClientSecret { tenant: String, client: String, secret: SecretString },
}

#[derive(Debug)]
pub(crate) struct SignIn {
    pub(crate) identity: Identity,
    pub(crate) http: HttpClient,
    pub(crate) files: FileReads,
    /// Where applications sign in.
    pub(crate) authority: Origin,
    /// Replaces the address at which a managed identity gets its tokens.
    pub(crate) metadata: Option<Origin>,
    /// What the token is for.
    pub(crate) audience: String,
}

impl SignIn {
    /// Refuses a setting that cannot work. Sends nothing.
    pub(crate) async fn validate(&self) -> Result<()> {
        self.credential(self.transport(), self.assertion().await?).map(drop)
    }

    /// The present Kubernetes token, for a workload identity.
    pub(super) async fn assertion(&self) -> Result<Option<Assertion>> {
        let Identity::Workload { token_file, .. } = &self.identity else { return Ok(None) };
        Assertion::read(token_file, self.files).await.map(Some)
    }

    /// Signs in afresh. A credential has no way to drop a token that Azure has refused, so each is
    /// used once.
    pub(super) async fn token(&self, assertion: Option<Assertion>) -> Result<AccessToken> {
        let transport = self.transport();
        let credential = self.credential(transport.clone(), assertion)?;
        let scope = format!("{}/.default", self.audience);
        credential.get_token(&[&scope], None).await.map_err(|_| {
            // The library's own text can quote the answer, which may hold a token.
            let error = transport.failure().unwrap_or_else(|| {
                Error::new(ErrorKind::Unauthenticated, "the answer holds no token")
            });
            error.with_context("cannot sign in to Azure")
        })
    }

    fn transport(&self) -> Arc<SignInTransport> {
        let is_managed = matches!(self.identity, Identity::Managed { .. });
        let origin = if is_managed { self.metadata.clone() } else { Some(self.authority.clone()) };
        Arc::new(SignInTransport::new(self.http.clone(), origin, is_managed))
    }

    fn credential(
        &self,
        transport: Arc<SignInTransport>,
        assertion: Option<Assertion>,
    ) -> Result<Arc<dyn TokenCredential>> {
        // The library insists on HTTPS. The transport sends to the origin as the user gave it.
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = self.authority.to_string().replacen("http:", "https:", 1);
        let client_options = ClientOptions {
            retry: RetryOptions::none(),
            transport: Some(Transport::new(transport)),
            cloud: Some(Arc::new(cloud.into())),
            ..ClientOptions::default()
        };
        let credential: azure_core::Result<Arc<dyn TokenCredential>> = match &self.identity {
            Identity::Workload { tenant, client, .. } => {
                let assertion = assertion.ok_or_else(|| {
                    Error::new(ErrorKind::InvalidInput, "there is no federated token")
                })?;
                let options = ClientAssertionCredentialOptions { client_options };
                ClientAssertionCredential::new(
                    tenant.clone(),
                    client.clone(),
                    assertion,
                    Some(options),
                )
                .map(|credential| credential as _)
            }
            Identity::Managed { user_assigned } => {
                let user_assigned_id = user_assigned.clone().map(|id| match id.contains('/') {
                    true => UserAssignedId::ResourceId(id),
                    false => UserAssignedId::ClientId(id),
                });
                let options = ManagedIdentityCredentialOptions { user_assigned_id, client_options };
                ManagedIdentityCredential::new(Some(options)).map(|credential| credential as _)
            }
            Identity::ClientSecret { tenant, client, secret } => {
                let secret = Secret::new(secret.expose_secret().to_owned());
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(tenant, client.clone(), secret, Some(options))
                    .map(|credential| credential as _)
            }
        };
        credential.map_err(|error| Error::new(ErrorKind::InvalidInput, error.to_string()))
    }
}

/// The Kubernetes token. The library's own reader would keep a line end or a byte-order mark.
#[derive(Clone, Debug)]
pub(crate) struct Assertion(SecretString);

impl PartialEq for Assertion {
    fn eq(&self, other: &Self) -> bool {
        self.0.expose_secret() == other.0.expose_secret()
    }
}

impl Assertion {
    async fn read(path: &Path, files: FileReads) -> Result<Self> {
        let file = files.read(path).await?;
        match file.text().trim() {
            "" => Err(file.error("the federated token is empty")),
            token => Ok(Self(token.into())),
        }
    }
}

#[async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.0.expose_secret().to_owned())
    }
}
