//! A lab's tests run only under `cargo xtask lab`.

use libtest_mimic::{Completion, Trial};

/// The variable that says where `lab` runs, or the reason to skip its tests.
pub fn lab_variable(lab: &str, variable: &str) -> Result<String, String> {
    std::env::var(variable)
        .ok()
        .filter(|value| !value.is_empty())
        .ok_or_else(|| format!("{variable} is not set: run `cargo xtask lab {lab}`"))
}

/// A test that shows as skipped, with `reason`.
pub fn skipped(name: impl Into<String>, reason: &str) -> Trial {
    let reason = reason.to_owned();
    Trial::ignorable_test(name, move || Ok(Completion::ignored_with(reason)))
}
