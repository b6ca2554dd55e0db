//! Passes over an answer's tokens.

use xmlparser::{ElementEnd, Token, Tokenizer};

/// Whether `body` is one complete document. The SDK limits the depth of the parts that it decodes.
pub(crate) fn is_whole(body: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(body) else { return false };
    let mut open = Vec::new();
    let mut has_root = false;
    for token in Tokenizer::from(text) {
        match token {
            Ok(Token::ElementStart { local, .. }) => {
                has_root = true;
                open.push(local.as_str());
            }
            Ok(Token::ElementEnd { end: ElementEnd::Empty, .. }) => drop(open.pop()),
            Ok(Token::ElementEnd { end: ElementEnd::Close(_, local), .. })
                if open.pop() != Some(local.as_str()) =>
            {
                return false;
            }
            Err(_) => return false,
            Ok(_) => {}
        }
    }
    has_root && open.is_empty()
}

/// The request ID in an error's body, which the SDK looks for only in the headers.
pub(crate) fn request_id(body: &[u8]) -> Option<&str> {
    let mut in_id = false;
    for token in Tokenizer::from(str::from_utf8(body).ok()?) {
        match token.ok()? {
            Token::ElementStart { local, .. } => in_id = local.eq_ignore_ascii_case("RequestID"),
            Token::ElementEnd { end: ElementEnd::Open, .. } => {}
            Token::Text { text } if in_id => return Some(text.as_str().trim()),
            _ => in_id = false,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWER: &str = "<?xml version=\"1.0\"?>\n<Response><Errors><Error><Code>X</Code><Message/>\
                          </Error></Errors><RequestID>r-1</RequestID></Response>";

    #[test]
    fn no_part_of_a_document_passes_for_the_whole() {
        assert!(is_whole(ANSWER.as_bytes()));
        for end in 0..ANSWER.len() {
            assert!(!is_whole(&ANSWER.as_bytes()[..end]), "{}", &ANSWER[..end]);
        }
    }

    #[test]
    fn crossed_and_doubled_documents_are_refused() {
        for text in ["<a><b></a></b>", "<a/><a/>", "<a>\0</a>"] {
            assert!(!is_whole(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn the_request_id_is_found_in_the_body() {
        assert_eq!(request_id(ANSWER.as_bytes()), Some("r-1"));
        assert_eq!(request_id(b"<R><RequestID/>text</R>"), None);
    }
}
