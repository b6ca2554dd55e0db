//! A tar file that says nothing of the machine, the user or the time that made it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tar::{Builder, EntryType, Header};

pub(super) const READABLE: u32 = 0o644;
pub(super) const EXECUTABLE: u32 = 0o755;

pub(super) struct Tarball {
    builder: Builder<Vec<u8>>,
    folders: BTreeSet<PathBuf>,
}

impl Tarball {
    pub(super) fn new() -> Self {
        Self { builder: Builder::new(Vec::new()), folders: BTreeSet::new() }
    }

    /// Adds a file that root owns, after any folders above it that are missing.
    pub(super) fn file(&mut self, path: impl AsRef<Path>, mode: u32, bytes: &[u8]) -> Result<()> {
        let path = path.as_ref().strip_prefix("/").unwrap_or(path.as_ref());
        if let Some(parent) = path.parent() {
            self.folder(parent, EXECUTABLE)?;
        }
        self.append(path, EntryType::Regular, mode, bytes)
    }

    /// Adds a symbolic link beside a file that is already there.
    pub(super) fn link(&mut self, to: impl AsRef<Path>, name: &str) -> Result<()> {
        let to = to.as_ref().strip_prefix("/").unwrap_or(to.as_ref());
        let mut header = header(EntryType::Symlink, 0o777, 0);
        let target = to.file_name().unwrap_or_default();
        Ok(self.builder.append_link(&mut header, to.with_file_name(name), target)?)
    }

    /// Adds a folder, given as a relative path, unless it is there already.
    pub(super) fn folder(&mut self, path: &Path, mode: u32) -> Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        if self.folders.insert(path.to_owned()) {
            self.folder(parent, EXECUTABLE)?;
            self.append(path, EntryType::Directory, mode, &[])?;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Vec<u8>> {
        Ok(self.builder.into_inner()?)
    }

    fn append(&mut self, path: &Path, kind: EntryType, mode: u32, bytes: &[u8]) -> Result<()> {
        Ok(self.builder.append_data(&mut header(kind, mode, bytes.len()), path, bytes)?)
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    // GNU tar warns about a file from the very start of 1970.
    header.set_mtime(1_000_000_000);
    header.set_size(size as u64);
    header
}
