//! Finding the kubeconfig files, and merging them.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Context;
use kube::config::Kubeconfig;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use super::plainly;

/// These fields are relative to their own file. So is a `command` that has a slash in it.
const PATH_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
const VERBATIM_FIELDS: [&str; 3] = ["name", "env", "extensions"];

/// Reads the file that was asked for, or else those of the usual ones that exist.
pub fn read(asked_for: Option<&Path>) -> anyhow::Result<Kubeconfig> {
    let mut paths = asked_for.map_or_else(usual_files, |path| vec![path.to_owned()]).into_iter();
    paths.try_fold(Kubeconfig::default(), |merged, path| add(merged, &path).with_context(|| path.display().to_string()))
}

fn usual_files() -> Vec<PathBuf> {
    let paths = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    paths.into_iter().filter(|path| path.exists()).collect()
}

/// `Kubeconfig::read_from` fails on some of what kubectl itself writes, so the file is tidied before kube sees it.
fn add(mut merged: Kubeconfig, path: &Path) -> anyhow::Result<Kubeconfig> {
    // The parser's excerpt of the file is left out, because it has secrets in it.
    let options = serde_saphyr::options! { with_snippet: false, duplicate_keys: DuplicateKeyPolicy::LastWins };
    for document in serde_saphyr::read_with_options(&mut File::open(path)?, options) {
        let mut document: Value = document.map_err(plainly)?;
        tidy(&mut document, path.parent().unwrap_or(path));
        let file: Kubeconfig = serde_path_to_error::deserialize(document).map_err(plainly)?;
        merged = merged.merge(Kubeconfig { kind: None, api_version: None, ..file }).map_err(plainly)?;
    }
    Ok(merged)
}

fn tidy(value: &mut Value, directory: &Path) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(item, directory)),
        Value::Object(fields) => {
            fields.retain(|key, field| is_set(key, field));
            fields.iter_mut().for_each(|(key, field)| tidy_field(key, field, directory));
            if let Some(Value::Object(context)) = fields.get_mut("context") {
                context.entry("cluster").or_insert("".into());
            }
        }
        _ => {}
    }
}

/// To kubectl an empty field is not set.
fn is_set(key: &str, field: &Value) -> bool {
    !field.is_null() && (field != "" || VERBATIM_FIELDS.contains(&key))
}

fn tidy_field(key: &str, field: &mut Value, directory: &Path) {
    match field {
        _ if VERBATIM_FIELDS.contains(&key) => {}
        // kubectl takes base64 that is wrapped over several lines.
        Value::String(text) if key.ends_with("-data") => text.retain(|character| !character.is_ascii_whitespace()),
        Value::String(path) if PATH_FIELDS.contains(&key) || (key == "command" && path.contains('/')) => {
            *path = directory.join(&path).display().to_string();
        }
        _ => tidy(field, directory),
    }
}
