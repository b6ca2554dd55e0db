//! The account's secret and the tokens issued for it.

use std::collections::BTreeSet;

/// The account's secret and the tokens issued for it.
#[derive(Debug, Default)]
pub struct Auth {
    rotations: u32,
    issued: u64,
    expired: u64,
    live: BTreeSet<String>,
}

impl Auth {
    /// Every secret and token contains this text, so one search finds any that leaked.
    pub const MARKER: &str = "s3cr3t";

    /// The password or key that logs in now.
    pub fn secret(&self) -> String {
        format!("sim-{}-key-{}", Self::MARKER, self.rotations)
    }

    /// How often the secret has been rotated.
    pub fn rotations(&self) -> u32 {
        self.rotations
    }

    /// A new token, good until tokens are expired.
    pub fn issue_token(&mut self) -> String {
        self.issued += 1;
        let token = format!("sim-{}-token-{}", Self::MARKER, self.issued);
        self.live.insert(token.clone());
        token
    }

    /// Whether `token` was issued and is still good.
    pub fn accepts(&self, token: &str) -> bool {
        self.live.contains(token)
    }

    /// Ends one token, as a logout does.
    pub fn revoke(&mut self, token: &str) {
        self.live.remove(token);
    }

    /// How many tokens are still good.
    pub fn live_tokens(&self) -> usize {
        self.live.len()
    }

    /// Ends every token issued so far.
    pub fn expire_tokens(&mut self) {
        self.expired += 1;
        self.live.clear();
    }

    /// How often tokens have been expired.
    pub fn expiries(&self) -> u64 {
        self.expired
    }

    /// Changes the secret and ends every token.
    pub fn rotate(&mut self) {
        self.rotations += 1;
        self.expire_tokens();
    }
}
