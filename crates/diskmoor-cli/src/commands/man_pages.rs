//! `diskmoor man-pages FOLDER`

use std::{fs, path::PathBuf};

use clap::CommandFactory;
use diskmoor::{Error, ErrorKind};
use serde_json::json;

use super::Cli;
use crate::{context::Context, failure::Failure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write to, such as /usr/local/share/man/man1
    folder: PathBuf,
}

pub(crate) fn run(Args { folder }: Args, context: &Context) -> Result<(), Failure> {
    let shown = folder.display().to_string();
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
        .map_err(|error| {
            Error::new(ErrorKind::Other, format!("cannot write man pages to {shown}: {error}"))
        })?;
    context.answer(json!({ "folder": shown }), format!("Wrote the man pages to {shown}"))
}
