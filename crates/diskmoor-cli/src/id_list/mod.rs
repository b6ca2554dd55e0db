//! Lists of IDs, from the arguments and from standard input.

mod parse;

use std::{collections::HashSet, io};

use tokio::task::spawn_blocking;

use self::parse::parse;
use crate::{failure::Failure, input::standard_input};

/// `args` in order and without repeats, with each `-` replaced by the IDs on standard input.
pub(crate) async fn expand(args: Vec<String>) -> Result<Vec<String>, Failure> {
    let mut ids = Vec::new();
    for arg in args {
        if arg == "-" {
            let text = spawn_blocking(standard_input).await.map_err(io::Error::from)??;
            ids.extend(parse(&text).map(str::to_owned));
        } else {
            ids.push(arg);
        }
    }
    let mut seen = HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}
