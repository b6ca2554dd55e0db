use std::sync::Arc;

use aws_lc_rs::digest;
use diskmoor_core::{ErrorKind, Network, Result, Tuning};
use diskmoor_io::{
    http::{self, Reply},
    tls::{self, Identity, TlsOptions},
};
use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, KeyPair, date_time_ymd};
use rustls::{RootCertStore, ServerConfig, crypto, server::WebPkiClientVerifier};

use crate::server::{OK, serve};

struct Party {
    certificate: Certificate,
    key: KeyPair,
}

impl Party {
    fn new(name: &str, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        change(&mut params);
        let key = KeyPair::generate().unwrap();
        Self { certificate: params.self_signed(&key).unwrap(), key }
    }

    fn trusted(&self) -> Network {
        Network::default().extra_ca(self.certificate.pem())
    }

    async fn serve(&self, only_to: Option<&Party>) -> String {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let clients = only_to.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
            let mut roots = RootCertStore::empty();
            roots.add(client.certificate.der().clone()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap()
        });
        let key = self.key.serialize_der().try_into().unwrap();
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![self.certificate.der().clone()], key)
            .unwrap();
        format!("https://127.0.0.1:{}/", serve(OK, Some(config)).await)
    }
}

async fn get(url: &str, network: &Network, options: &TlsOptions) -> Result<Reply> {
    http::send(http::client_with(network, &Tuning::default(), options)?.get(url)).await
}

#[tokio::test]
async fn a_server_is_trusted_only_with_its_ca_or_when_verification_is_off() {
    let server = Party::new("127.0.0.1", |_| {});
    let (url, options) = (server.serve(None).await, TlsOptions::default());
    let error = get(&url, &Network::default(), &options).await.unwrap_err();
    assert!(!error.is_retryable() && !error.may_have_happened(), "{error:?}");
    assert!(error.message().contains("unknown authority"), "{error}");
    get(&url, &server.trusted(), &options).await.unwrap();
    get(&url, &Network::default().insecure_skip_verify(true), &options).await.unwrap();
}

#[tokio::test]
async fn a_server_that_is_its_own_authority_needs_the_right_name_and_dates() {
    let options = TlsOptions::default();
    for (name, last_year, accepted) in
        [("127.0.0.1", 4000, true), ("127.0.0.1", 2001, false), ("other.test", 4000, false)]
    {
        let server = Party::new(name, |params| {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.not_after = date_time_ymd(last_year, 1, 1);
        });
        let url = server.serve(None).await;
        let outcome = get(&url, &server.trusted(), &options).await;
        assert_eq!(outcome.is_ok(), accepted, "{name} until {last_year}: {outcome:?}");
        get(&url, &Party::new(name, |_| {}).trusted(), &options).await.unwrap_err();
    }
}

#[tokio::test]
async fn a_thumbprint_accepts_one_certificate() {
    let server = Party::new("other.test", |_| {});
    let url = server.serve(None).await;
    let other = Party::new("127.0.0.1", |_| {});
    let other_url = other.serve(None).await;
    for algorithm in [&digest::SHA1_FOR_LEGACY_USE_ONLY, &digest::SHA256] {
        let digest = digest::digest(algorithm, server.certificate.der());
        let hex: Vec<_> = digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        let thumbprint = Some(hex.join(":").parse().unwrap());
        let options = TlsOptions { thumbprint, identity: None };
        get(&url, &Network::default(), &options).await.unwrap();
        let error = get(&other_url, &other.trusted(), &options).await.unwrap_err();
        assert!(error.message().contains("thumbprint") && !error.is_retryable(), "{error:?}");
    }
    assert!("AB:CD".parse::<tls::Thumbprint>().is_err());
}

#[tokio::test]
async fn a_client_certificate_is_presented() {
    let (server, client) = (Party::new("127.0.0.1", |_| {}), Party::new("client", |_| {}));
    let url = server.serve(Some(&client)).await;
    get(&url, &server.trusted(), &TlsOptions::default()).await.unwrap_err();
    let identity = Some(Identity::new(client.certificate.pem(), client.key.serialize_pem()));
    get(&url, &server.trusted(), &TlsOptions { identity, thumbprint: None }).await.unwrap();
}

#[tokio::test]
async fn the_older_reqwest_takes_the_same_settings() {
    let server = Party::new("127.0.0.1", |_| {});
    let config = tls::client_config(&server.trusted(), &TlsOptions::default()).unwrap();
    let client = reqwest_osauth::Client::builder().use_preconfigured_tls(config).no_proxy();
    let response = client.build().unwrap().get(server.serve(None).await).send().await.unwrap();
    let response = ::http::Response::<reqwest_osauth::Body>::from(response);
    assert_eq!(Reply::read(response).await.unwrap().body, "{}");
}

#[test]
fn bad_pem_is_refused_without_being_quoted() {
    let begin = "-----BEGIN CERTIFICATE-----\nhunter22\n";
    for pem in ["hunter22", begin, &format!("{begin}-----END CERTIFICATE-----\n")] {
        let network = Network::default().extra_ca(pem);
        let error = tls::client_config(&network, &TlsOptions::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.message().contains("CA bundle") && !error.message().contains("hunter"));
    }
}
