//! A file's path as a code host knows it.

use std::path::{Component, MAIN_SEPARATOR, Path, PathBuf};

/// With forward slashes, and relative if it lies in the working folder. `None` for standard input.
pub fn from_working_folder(given: &str) -> Option<String> {
    let (path, folder) = (Path::new(given), std::env::current_dir().unwrap_or_default());
    let within = path.strip_prefix(folder).unwrap_or(path);
    let plain: PathBuf = within.components().filter(|part| *part != Component::CurDir).collect();
    (given != "-").then(|| plain.to_string_lossy().replace(MAIN_SEPARATOR, "/"))
}
