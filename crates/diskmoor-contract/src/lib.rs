//! The diskmoor contract as a test suite, and an in-memory provider.
