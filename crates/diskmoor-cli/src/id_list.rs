//! Lists of IDs, from the arguments and from standard input.

use std::{
    collections::HashSet,
    io::{self, Read},
};

use diskmoor::ErrorKind;
use diskmoor_io::config::decode_text;

use crate::failure::Failure;

const MAX_BYTES: usize = 64 << 20;

/// `args` in order and without repeats, with each `-` replaced by the IDs on standard input.
pub(crate) async fn expand(args: Vec<String>) -> Result<Vec<String>, Failure> {
    let mut ids = Vec::new();
    for arg in args {
        if arg == "-" {
            ids.extend(parse(&standard_input().await?).map(str::to_owned));
        } else {
            ids.push(arg);
        }
    }
    let mut seen = HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}

async fn standard_input() -> Result<String, Failure> {
    let invalid = |cause| Failure::new(ErrorKind::InvalidInput, format!("standard input: {cause}"));
    let reading = tokio::task::spawn_blocking(|| {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let bytes = reading.await.map_err(io::Error::from)?.map_err(|e| invalid(e.to_string()))?;
    if bytes.len() > MAX_BYTES {
        return Err(invalid(format!("the list is larger than {} MiB", MAX_BYTES >> 20)));
    }
    decode_text(&bytes).map_err(|error| invalid(error.to_string()))
}

/// One ID a line, since a vSphere path can hold spaces.
fn parse(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(id_on_line).filter(|id| !id.is_empty()).flat_map(|line| {
        // Except that `kubectl -o jsonpath` prints its providerIDs on one line.
        let all_provider_ids = line.split_whitespace().all(|word| word.contains("://"));
        line.split(move |c: char| all_provider_ids && c.is_whitespace()).filter(|id| !id.is_empty())
    })
}

fn id_on_line(line: &str) -> &str {
    let line = line.trim();
    let is_comment = |rest: &str| rest.is_empty() || rest.starts_with('#');
    for quote in ['"', '\''] {
        if let Some((id, rest)) = line.strip_prefix(quote).and_then(|line| line.split_once(quote))
            && is_comment(rest.trim_start())
        {
            return id;
        }
    }
    let mut before_each_hash = line.match_indices('#').map(|(at, _)| &line[..at]);
    let before_comment =
        before_each_hash.find(|before| before.is_empty() || before.ends_with(char::is_whitespace));
    before_comment.unwrap_or(line).trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_have_comments_quotes_and_spaces() {
        let text = "# nodes\n\n  i-1 \t# db\n\"i-2\"\n'[ds] a #1.vmdk' # x\n[ds] b#2.vmdk\n\
                    aws:///a/i-3 aws:///a/i-4";
        assert_eq!(
            parse(text).collect::<Vec<_>>(),
            ["i-1", "i-2", "[ds] a #1.vmdk", "[ds] b#2.vmdk", "aws:///a/i-3", "aws:///a/i-4"]
        );
    }
}
