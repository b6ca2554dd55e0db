#!/bin/sh
# rustdoc, writing the JSON that cargo-semver-checks reads. Setting RUSTC_BOOTSTRAP for Cargo itself
# would run some build scripts again, and so compile every dependency again.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format json \
    --document-private-items --document-hidden-items --cap-lints allow
