//! The IDs in a list's text.

/// One ID a line, since a vSphere path can hold spaces.
pub(super) fn parse(text: &str) -> impl Iterator<Item = &str> {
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

    #[test]
    fn a_damaged_list_gives_only_pieces_of_its_lines() {
        let sample = "# nodes\n i-1 # db\n\"i-2\"\n'[ds] é #1.vmdk'\naws:///a/i-3 aws:///a/i-4\n";
        for bytes in diskmoor_testkit::damaged(sample, 2000) {
            let text = String::from_utf8_lossy(&bytes);
            for id in parse(&text) {
                assert!(!id.is_empty() && text.lines().any(|line| line.contains(id)), "{text:?}");
            }
        }
    }
}
