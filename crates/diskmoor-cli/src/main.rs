//! The `diskmoor` program.

fn main() {}
