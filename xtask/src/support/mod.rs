//! What the commands share.

mod command;
mod helm;
mod packages;
mod paths;
mod python;
mod server;

pub use command::{bare_cargo, build_node_agent, cargo, confirm, has_program, output, run};
pub use helm::helm;
pub use packages::{Package, published_packages};
pub use paths::{target_dir, workspace_root};
pub use python::Venv;
pub use server::{Server, free_port};
