//! The socket's path and file.

use std::{
    fmt, fs, io,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    str::FromStr,
};

use diskmoor_core::{Error, ErrorKind, Result};
use tokio::net::{UnixListener, UnixStream};

/// Where to listen. It parses from `unix://PATH`, `unix:PATH` or an absolute path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint(PathBuf);

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let path = match text.split_at_checked("unix:".len()) {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("unix:") => {
                rest.strip_prefix("//").unwrap_or(rest)
            }
            _ if text.starts_with('/') => text,
            _ => "",
        };
        if path.is_empty() {
            let message = format!("{text:?} is no Unix socket: expected unix://PATH");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self(path.into()))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unix://{}", self.0.display())
    }
}

impl Endpoint {
    pub(super) async fn listen(&self) -> Result<(UnixListener, SocketFile)> {
        let listening = async {
            remove_if_stale(&self.0).await?;
            let listener = UnixListener::bind(&self.0)?;
            Ok((listener, SocketFile { identity: identity(&self.0)?, path: self.0.clone() }))
        };
        listening.await.map_err(|cause: io::Error| {
            let kind = match cause.kind() {
                io::ErrorKind::AddrInUse => ErrorKind::Conflict,
                _ => ErrorKind::InvalidInput,
            };
            Error::new(kind, format!("cannot listen on {self}: {cause}"))
        })
    }
}

async fn remove_if_stale(path: &Path) -> io::Result<()> {
    // Whatever keeps us from looking will also fail the bind, which says it better.
    let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
    if !found.file_type().is_socket() {
        return Err(io::Error::other("it exists, and is not a socket"));
    }
    match UnixStream::connect(path).await {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Err(io::Error::new(io::ErrorKind::AddrInUse, "another process is listening there")),
    }
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

/// Removes the file when dropped, unless another server's has taken its place.
#[derive(Debug)]
pub(super) struct SocketFile {
    path: PathBuf,
    identity: (u64, u64),
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if identity(&self.path).is_ok_and(|now| now == self.identity) {
            // One that is left behind is stale, and the next start replaces it.
            let _ = fs::remove_file(&self.path);
        }
    }
}
