//! HTTP, TLS and config-file reading shared by the diskmoor providers (internal).
