//! TLS settings, with the cryptography chosen here: rustls panics if it has to choose.

use std::{
    str::FromStr,
    sync::{Arc, LazyLock},
};

use aws_lc_rs::digest;
use diskmoor_core::{Error, Network, Result};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use secrecy::{ExposeSecret, SecretSlice};

use crate::{files::check_file_size, invalid};

/// A minimal container has no system roots, and works all the same with a CA of its own.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// Whether the system has any CA. Some libraries cannot make an HTTP client without one.
pub fn has_system_roots() -> Result<bool> {
    Ok(!system_roots()?.is_empty())
}

fn system_roots() -> Result<&'static RootCertStore> {
    if let Some(path) = std::env::var_os("SSL_CERT_FILE") {
        check_file_size(path).map_err(|error| error.with_context("SSL_CERT_FILE"))?;
    }
    Ok(&SYSTEM_ROOTS)
}

/// What only some clouds configure.
#[derive(Clone, Debug, Default)]
pub struct TlsOptions {
    /// A certificate to present.
    pub identity: Option<Identity>,
    /// Accept exactly the server certificate with this digest, whoever signed it.
    pub thumbprint: Option<Thumbprint>,
}

/// A client certificate and its key.
#[derive(Clone, Debug)]
pub struct Identity {
    chain_pem: SecretSlice<u8>,
    key_pem: SecretSlice<u8>,
}

impl Identity {
    /// Both are PEM, and may be the same file.
    pub fn new(chain_pem: impl Into<Vec<u8>>, key_pem: impl Into<Vec<u8>>) -> Self {
        Self { chain_pem: chain_pem.into().into(), key_pem: key_pem.into().into() }
    }
}

/// The SHA-1 or SHA-256 digest of a certificate, parsed from hex with or without colons.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thumbprint(Vec<u8>);

impl Thumbprint {
    fn matches(&self, certificate: &[u8]) -> bool {
        let algorithm = match self.0.len() {
            digest::SHA1_OUTPUT_LEN => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            _ => &digest::SHA256,
        };
        digest::digest(algorithm, certificate).as_ref() == self.0
    }
}

impl FromStr for Thumbprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.chars().filter(|c| *c != ':' && !c.is_whitespace());
        match digits.map(|c| c.to_digit(16)).collect::<Option<Vec<u32>>>() {
            Some(digits) if matches!(digits.len(), 40 | 64) => {
                Ok(Self(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()))
            }
            _ => Err(invalid("a thumbprint is 20 (SHA-1) or 32 (SHA-256) bytes in hex")),
        }
    }
}

/// The settings for `use_preconfigured_tls`, in reqwest 0.13 or 0.12. They offer HTTP/1.1 only.
pub fn client_config(network: &Network, options: &TlsOptions) -> Result<ClientConfig> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let mut own = Vec::new();
    for pem in &network.extra_cas {
        own.extend(ca_certificates(pem)?);
    }
    let trust = match &options.thumbprint {
        _ if network.insecure_skip_verify => Trust::Anyone,
        Some(thumbprint) => Trust::Thumbprint(thumbprint.clone()),
        None => {
            let mut roots = system_roots()?.clone();
            roots.add_parsable_certificates(own.iter().cloned());
            Trust::Roots { roots, own }
        }
    };
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| invalid(format!("cannot set up TLS: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(identity) = &options.identity else { return Ok(builder.with_no_client_auth()) };
    let chain = certificates(identity.chain_pem.expose_secret(), "the client certificate")?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(identity.key_pem.expose_secret()))
        .map_err(|_| invalid("the client key is not an unencrypted private key in PEM"))?;
    builder
        .with_client_auth_cert(chain, key)
        .map_err(|error| invalid(format!("cannot use the client certificate and key: {error}")))
}

/// The certificates in `pem`, of which at least one can serve as an authority.
pub fn ca_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found = certificates(pem, "the CA bundle")?;
    match RootCertStore::empty().add_parsable_certificates(found.iter().cloned()) {
        (0, _) => Err(invalid("the CA bundle is PEM, but holds no valid X.509 certificate")),
        _ => Ok(found),
    }
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>> {
    // The parser's own errors quote lines, and the file may hold a key as well.
    match CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err(invalid(format!("{what} has no PEM block that says BEGIN CERTIFICATE"))),
        Err(_) => Err(invalid(format!("{what} has a PEM block that is cut short or garbled"))),
    }
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

#[derive(Debug)]
enum Trust {
    Roots { roots: RootCertStore, own: Vec<CertificateDer<'static>> },
    Thumbprint(Thumbprint),
    Anyone,
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.trust {
            Trust::Anyone => {}
            Trust::Thumbprint(thumbprint) if thumbprint.matches(leaf) => {}
            Trust::Thumbprint(_) => {
                return Err(CertificateError::ApplicationVerificationFailure.into());
            }
            Trust::Roots { roots, own } => {
                let parsed = ParsedCertificate::try_from(leaf)?;
                let all = self.algorithms.all;
                match verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    roots,
                    intermediates,
                    now,
                    all,
                ) {
                    // `openssl req -x509` marks a self-signed server certificate as an authority,
                    // which webpki refuses after checking its dates. The user named this very one.
                    Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                        if own.iter().any(|trusted| trusted == leaf) => {}
                    verdict => verdict?,
                }
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
