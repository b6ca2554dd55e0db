//! What the commands share.

mod command;
mod paths;
mod python;
mod server;

pub use command::{cargo, confirm, has_program, output, run};
pub use paths::{target_dir, workspace_root};
pub use python::Venv;
pub use server::{Server, free_port};
