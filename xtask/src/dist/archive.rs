//! The program's archive, laid out so that it can be unpacked over `/usr/local`.

use std::{io::Write, path::Path, process::Command};

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

use super::{
    files_in, read, stripped,
    tarball::{EXECUTABLE, READABLE, Tarball},
};
use crate::support::{self, workspace_root};

/// Each shell, and where it looks for the script under `share`.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/diskmoor"),
    ("fish", "fish/vendor_completions.d/diskmoor.fish"),
    ("zsh", "zsh/site-functions/_diskmoor"),
];

/// Writes the program, its licence, systemd unit, completions and man pages, all in a folder called `top`.
pub(super) fn write(program: &Path, top: &str, to: &Path) -> Result<()> {
    let mut tarball = Tarball::new();
    let share = Path::new(top).join("share");
    tarball.file(Path::new(top).join("bin/diskmoor"), EXECUTABLE, &stripped(program)?)?;
    tarball.link(Path::new(top).join("bin/diskmoor"), "fence_diskmoor")?;
    for name in ["LICENSE", "README.md"] {
        let text = read(&workspace_root().join(name))?;
        tarball.file(share.join("doc/diskmoor").join(name), READABLE, &text)?;
    }
    let unit = "diskmoor-attach@.service";
    let text = read(&workspace_root().join("deploy/systemd").join(unit))?;
    tarball.file(Path::new(top).join("lib/systemd/system").join(unit), READABLE, &text)?;
    for (shell, path) in COMPLETIONS {
        let script = support::output(Command::new(program).args(["completions", shell]))? + "\n";
        tarball.file(share.join(path), READABLE, script.as_bytes())?;
    }
    let pages = tempfile::tempdir()?;
    support::output(Command::new(program).arg("man-pages").arg(pages.path()))?;
    for page in files_in(pages.path())? {
        let name = page.strip_prefix(pages.path())?;
        tarball.file(share.join("man/man1").join(name), READABLE, &read(&page)?)?;
    }

    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&tarball.finish()?)?;
    super::write(to, &gzip.finish()?)
}
