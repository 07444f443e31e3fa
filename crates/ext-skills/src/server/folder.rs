//! Reads the skills under a directory, through a handle that no symlink can leave.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::Dir;

use crate::format::{MAX_SIZE, SKILL_MD, check_size, last_name};

/// The files of every skill under `root`, by their paths from it.
pub(super) fn read(root: &Path, faults: &mut Vec<String>) -> Vec<(String, Vec<u8>)> {
    let mut fault = |path: &str, cause: &dyn std::fmt::Display| {
        let place = if path.is_empty() { root.to_owned() } else { root.join(path) };
        faults.push(format!("{}: {cause}.", place.display()));
    };
    let root = match Dir::open_ambient_dir(root, cap_std::ambient_authority()) {
        Ok(root) => root,
        Err(error) => {
            fault("", &format_args!("cannot open this folder: {error}. Check the path"));
            return Vec::new();
        }
    };
    let sizes = walk(&root, &mut fault);
    let mut wanted = BTreeSet::new();
    let marks: Vec<_> =
        sizes.keys().filter(|path| last_name(path).eq_ignore_ascii_case(SKILL_MD)).collect();
    if marks.is_empty() {
        fault("", &"there is no skill here. Put each in a folder of its own, with a SKILL.md");
    }
    for &path in &marks {
        let Some(folder) = path.strip_suffix(SKILL_MD) else {
            // Inside a skill it is just a file, such as a reference page.
            let mut skills = marks.iter().filter_map(|mark| mark.strip_suffix(SKILL_MD));
            if !skills.any(|skill| path.starts_with(skill)) {
                fault(path, &"hosts look only for SKILL.md, in capitals. Rename it");
            }
            continue;
        };
        let files = sizes.range(folder.to_owned()..);
        let files = files.take_while(|(path, _)| path.starts_with(folder));
        // Before anything is read, so that a stray video does not fill the memory.
        match check_size(files.clone().map(|(_, size)| *size)) {
            _ if folder.is_empty() => fault("", &"this is one skill. Give the folder above it"),
            Ok(()) => wanted.extend(files.map(|(path, _)| path)),
            Err(cause) => fault(path, &cause),
        }
    }
    let read = |path: &String| {
        let mut bytes = Vec::new();
        let outcome =
            root.open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes));
        outcome.map_err(|error| fault(path, &error)).ok().map(|_| (path.clone(), bytes))
    };
    wanted.into_iter().filter_map(read).collect()
}

/// The size of every file that is not hidden. What cannot be served is a fault and is not passed
/// over, since a skill would silently lack it.
fn walk(root: &Dir, fault: &mut impl FnMut(&str, &dyn std::fmt::Display)) -> BTreeMap<String, u64> {
    let mut sizes = BTreeMap::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        let entries = root.read_dir(Path::new(".").join(&folder));
        let entries = entries.and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for entry in entries.map_err(|error| fault(&folder, &error)).unwrap_or_default() {
            let name = entry.file_name();
            let path = format!("{folder}{}", name.display());
            if is_hidden(Path::new(&name)) {
                continue;
            } else if name.to_str().is_none() {
                fault(&path, &"its name is not UTF-8. Rename it");
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path + "/");
            } else if let Some(size) = file_size(root, &path) {
                sizes.insert(path, size);
            } else {
                let cause = "it is neither a file nor a link to a visible one in this folder";
                fault(&path, &format_args!("{cause}. Put a copy there"));
            }
        }
    }
    sizes
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Opening a pipe would block, and a link to a folder may lead in a circle.
fn file_size(root: &Dir, path: &str) -> Option<u64> {
    let target = root.canonicalize(path).ok().filter(|target| !is_hidden(target))?;
    root.metadata(target).ok().filter(|file| file.is_file()).map(|file| file.len())
}
