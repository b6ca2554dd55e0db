//! Who logs in.

use secrecy::{ExposeSecret, SecretString};

/// A vCenter user. `Debug` does not show the password.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub(crate) user: String,
    pub(crate) password: SecretString,
}

impl Credentials {
    /// A user name, such as `k8s@vsphere.local`, and its password.
    pub fn password(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: user.into(), password: password.into().into() }
    }
}

/// Credentials that can be compared, which the public type does not offer.
pub(crate) struct Password(pub(crate) Credentials);

impl PartialEq for Password {
    fn eq(&self, Self(other): &Self) -> bool {
        self.0.user == other.user
            && self.0.password.expose_secret() == other.password.expose_secret()
    }
}
