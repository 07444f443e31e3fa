//! Finds a child's program on Windows as a shell in the child's place would. Rust by itself finds no
//! `npx.cmd` for `npx`, and takes a relative path from the parent's folder.

use std::path::{Path, PathBuf};
use std::process::Command;

/// What Windows can start. `PATHEXT` is not read: hosts leave it out, and it has others, such as `.js`.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

/// The file that `command` means, unless there is none or Rust would start that one anyway.
pub(crate) fn find(command: &Command) -> Option<PathBuf> {
    let program = Path::new(command.get_program());
    let folder = command.get_current_dir();
    let in_folder =
        |path: &Path| std::path::absolute(folder.unwrap_or(Path::new(".")).join(path)).ok();
    let has_a_folder = program.components().nth(1).is_some();
    if has_a_folder {
        let file = runnable(in_folder(program)?)?;
        return (file != program).then_some(file);
    }
    let (_, path) =
        command.get_envs().find(|(name, _)| name.eq_ignore_ascii_case("PATH")).unwrap_or_default();
    for entry in std::env::split_paths(path.unwrap_or_default()) {
        // An empty entry would put the folder, which may be a stranger's project, before the rest.
        if entry.as_os_str().is_empty() {
            continue;
        }
        if let Some(file) = runnable(in_folder(&entry.join(program))?) {
            let is_found_anyway = entry.is_absolute() && has_extension(&file, "exe");
            return (!is_found_anyway).then_some(file);
        }
    }
    folder.and_then(|_| runnable(in_folder(program)?))
}

/// The file at `path` that can be started, with its extension added if that is left out.
fn runnable(path: PathBuf) -> Option<PathBuf> {
    if EXTENSIONS.iter().any(|extension| has_extension(&path, extension)) {
        return path.is_file().then_some(path);
    }
    EXTENSIONS.iter().map(|extension| path.with_added_extension(extension)).find(|it| it.is_file())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
