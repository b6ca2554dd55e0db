//! Where credentials may be sent.

use std::fmt;

use diskmoor_core::{Error, ErrorKind, Result};
use url::Url;

use crate::{invalid, text::excerpt};

/// A scheme, host and port. It prints with no slash at the end.
#[derive(Clone, PartialEq, Eq)]
pub struct Origin(Url);

impl Origin {
    /// Parses an endpoint as a user types it. With no scheme it is HTTPS.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let scheme = if text.contains("://") { "" } else { "https://" };
        // The text may hold a password, so no error repeats it.
        let url = Url::parse(&format!("{scheme}{text}"))
            .map_err(|error| invalid(format!("the endpoint is not a URL: {error}")))?;
        let origin = Self::of(&url)?;
        if !url.path().trim_matches('/').is_empty()
            || url.query().is_some()
            || url.fragment().is_some()
        {
            return Err(invalid(format!(
                "the endpoint must be an origin such as {origin}, with no path or query"
            )));
        }
        Ok(origin)
    }

    /// The origin of `url`, which is HTTP or HTTPS and names no user.
    pub fn of(url: &Url) -> Result<Self> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("the endpoint must start with https:// or http://"));
        }
        if has_userinfo(url) {
            return Err(invalid("the endpoint must not hold a user name or a password"));
        }
        let mut root = url.clone();
        root.set_path("/");
        root.set_query(None);
        root.set_fragment(None);
        Ok(Self(root))
    }

    /// The URL of `/` here.
    pub fn root(&self) -> &Url {
        &self.0
    }

    /// Whether this is HTTPS.
    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// The URL with this path. Each segment is escaped and stays one segment.
    pub fn url(&self, segments: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Url> {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear();
            for segment in segments {
                // A URL cannot carry these: the request would name another resource.
                let segment = segment.as_ref();
                if matches!(segment, "" | "." | "..") || segment.contains(char::is_control) {
                    return Err(invalid(format!("{segment:?} cannot be part of an ID")));
                }
                path.push(segment);
            }
        }
        Ok(url)
    }

    /// Whether `url` lies here.
    pub fn contains(&self, url: &Url) -> bool {
        url.scheme() == self.0.scheme() && url.origin() == self.0.origin() && !has_userinfo(url)
    }

    /// A poll URL or next-page link that the cloud sent, if it lies here.
    pub fn follow(&self, link: &str) -> Result<Url> {
        let cause = match self.0.join(link.trim()) {
            Ok(url) if self.contains(&url) => return Ok(url),
            Ok(url) => format!("it leads to {}, outside {self}", excerpt(url.as_str())),
            Err(error) => error.to_string(),
        };
        Err(Error::new(ErrorKind::Other, format!("refusing a link in the answer: {cause}")))
    }
}

fn has_userinfo(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
