//! Finding the kubeconfig files, and merging them.

use std::path::{Path, PathBuf};

use kube::config::Kubeconfig;
use serde_json::Value;

use super::plainly;

/// Reads the file that was asked for, or else those of the usual ones that exist.
pub fn read(asked_for: Option<&Path>) -> anyhow::Result<Kubeconfig> {
    let mut paths = asked_for.map_or_else(usual_files, |path| vec![path.to_owned()]).into_iter();
    paths.try_fold(Kubeconfig::default(), |merged, path| merged.merge(read_one(&path)?).map_err(plainly))
}

fn usual_files() -> Vec<PathBuf> {
    let paths = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    paths.into_iter().filter(|path| path.exists()).collect()
}

fn read_one(path: &Path) -> anyhow::Result<Kubeconfig> {
    // A parser's message goes on to quote the file, which has secrets in it.
    let first_line = |error: &dyn ToString| error.to_string().lines().next().unwrap_or_default().to_owned();
    let file =
        Kubeconfig::read_from(path).map_err(|error| anyhow::anyhow!("{}: {}", path.display(), first_line(&error)))?;
    let mut tree = serde_json::to_value(Kubeconfig { kind: None, api_version: None, ..file })?;
    tidy(&mut tree, &path.parent().unwrap_or(path).join("").to_string_lossy());
    Ok(serde_json::from_value(tree)?)
}

/// To kubectl an empty field is one that is not set, and base64 may be wrapped. kube has already turned each empty path
/// into `directory`.
fn tidy(value: &mut Value, directory: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(item, directory)),
        Value::Object(fields) => fields.retain(|key, field| match (key.as_str(), field) {
            // kube requires the first two, and the others are not ours to change.
            ("name", _) | ("cluster", Value::String(_)) | ("env" | "extensions", _) => true,
            (_, Value::String(text)) => {
                text.retain(|character| !key.ends_with("-data") || !character.is_ascii_whitespace());
                !text.is_empty() && text != directory
            }
            (_, field) => {
                tidy(field, directory);
                true
            }
        }),
        _ => {}
    }
}
