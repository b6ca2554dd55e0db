//! The comments that people put in JSON.

/// `text` with spaces for each `#`, `//` and `/* */` comment, so that lines keep their numbers.
pub(super) fn blanked(text: &str) -> String {
    let (mut kept, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        // YAML's flow style has values without quotes, such as URLs.
        let is_in_word = kept.ends_with(|c: char| !c.is_whitespace() && !"{}[],\"".contains(c));
        let (piece, after) = match comment_length(rest).filter(|_| !is_in_word) {
            Some(length) => {
                let (comment, after) = rest.split_at(length);
                kept.extend(comment.chars().map(|c| if c == '\n' { c } else { ' ' }));
                ("", after)
            }
            None if first == '"' || (first == '\'' && !is_in_word) => {
                rest.split_at(quoted_length(rest, first))
            }
            None => rest.split_at(first.len_utf8()),
        };
        kept.push_str(piece);
        rest = after;
    }
    kept
}

fn comment_length(text: &str) -> Option<usize> {
    if let Some(inside) = text.strip_prefix("/*") {
        return Some(inside.find("*/").map_or(text.len(), |end| end + "/**/".len()));
    }
    (text.starts_with('#') || text.starts_with("//")).then(|| text.find('\n').unwrap_or(text.len()))
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == '\\' && quote == '"' {
            chars.next();
        } else if c == quote && !(quote == '\'' && text[at..].starts_with("''")) {
            return at + 1;
        } else if c == quote {
            chars.next();
        }
    }
    text.len()
}
