//! Replaces a file in one step, with one that only its owner can read.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

/// On Windows a file cannot be replaced while a virus scanner or an indexer has it open.
const RETRIES: usize = if cfg!(windows) { 80 } else { 0 };
const PAUSE: Duration = Duration::from_millis(25);

pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let mut draft = tempfile::Builder::new().make_in(folder.unwrap_or(Path::new(".")), create)?;
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    let mut draft = draft.into_temp_path();
    let mut retries = 0..RETRIES;
    // Not tempfile's `persist`, which on Windows fails for as long as anyone reads the old file.
    while let Err(error) = fs::rename(&draft, path) {
        if error.kind() == ErrorKind::NotFound || retries.next().is_none() {
            return Err(error);
        }
        std::thread::sleep(PAUSE);
    }
    draft.disable_cleanup(true);
    Ok(())
}

#[cfg(unix)]
fn create(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;

    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// The file starts with its folder's access list, so nobody else may open it until that is replaced.
#[cfg(windows)]
fn create(path: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    use windows_permissions::constants::{AccessRights, SeObjectType, SecurityInformation};
    use windows_permissions::utilities::current_process_sid;
    use windows_permissions::wrappers::SetSecurityInfo;
    use windows_permissions::{LocalBox, SecurityDescriptor};

    let access = AccessRights::GenericWrite | AccessRights::WriteDac;
    let mut options = File::options();
    options.write(true).create_new(true).access_mode(access.bits()).share_mode(0);
    let mut file = options.open(path)?;
    // All access for this user, and nothing inherited.
    let only_owner: LocalBox<SecurityDescriptor> =
        format!("D:P(A;;FA;;;{})", *current_process_sid()?).parse()?;
    let parts = SecurityInformation::Dacl | SecurityInformation::ProtectedDacl;
    let kind = SeObjectType::SE_FILE_OBJECT;
    SetSecurityInfo(&mut file, kind, parts, None, None, only_owner.dacl(), None)?;
    Ok(file)
}
