//! The rules, DaemonSets and PodTemplates in a user's files, and what applying them would store.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::yaml::{self, Located, Tree};
use crate::{
    api::{API_VERSION, KIND, RuleSpec, syntax, validation},
    cluster::rules::field_path,
    policy::text::printable,
};

const LAST_APPLIED: &str = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

#[derive(Default)]
pub struct Input {
    pub rules: Vec<Manifest>,
    pub daemon_sets: Vec<Manifest>,
    pub templates: Vec<Manifest>,
}

pub struct Manifest {
    pub name: String,
    file: String,
    object: Located,
}

pub fn read(paths: &[PathBuf]) -> anyhow::Result<Input> {
    let mut found = Input::default();
    for path in paths {
        let (file, documents) = if path == Path::new("-") {
            ("standard input".to_owned(), yaml::documents(std::io::stdin()))
        } else {
            let input = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            (path.display().to_string(), yaml::documents(input))
        };
        for document in documents.map_err(|error| anyhow!(printable(&format!("{file}: {error}"))))? {
            collect(document, &file, &mut found).map_err(anyhow::Error::msg)?;
        }
    }
    let is_empty = [&found.rules, &found.daemon_sets, &found.templates].iter().all(|of_kind| of_kind.is_empty());
    ensure!(!is_empty, "the input has no {KIND}, DaemonSet or PodTemplate in it");
    Ok(found)
}

fn collect(object: Located, file: &str, found: &mut Input) -> Result<(), String> {
    let (name, version) = (metadata(&object, "name").unwrap_or_default(), object.value.text("apiVersion"));
    let refuse = |path: &str, problem: &str| Err(at(file, &object, path, problem));
    match (&object.value, object.value.text("kind")) {
        (Tree::Scalar(Value::Null), _) => {}
        (_, None) => return refuse("", "this is not a Kubernetes object: it has no kind"),
        (Tree::Map(fields), Some(KIND)) => {
            let is_known =
                |field: &&String| ["apiVersion", "kind", "metadata", "spec", "status"].contains(&field.as_str());
            if version != Some(API_VERSION) {
                return refuse("apiVersion", &format!("apiVersion: must be {API_VERSION}"));
            } else if let Some(unknown) = fields.keys().find(|field| !is_known(field)) {
                return refuse(unknown, &format!("{unknown}: unknown field"));
            } else if !syntax::is_dns_subdomain(name) {
                return refuse("metadata.name", "metadata.name: must be a lowercase DNS name, such as cni-ready");
            } else if found.rules.iter().any(|earlier| earlier.name == name) {
                return refuse("metadata.name", &format!("rule {name} is in the input twice"));
            }
            found.rules.push(Manifest { name: name.to_owned(), file: file.to_owned(), object });
        }
        (_, Some(kind)) if matches!((version, kind), (Some("apps/v1"), "DaemonSet") | (Some("v1"), "PodTemplate")) => {
            if !syntax::is_dns_subdomain(name) {
                return refuse("metadata.name", &format!("metadata.name: a {kind} must have a lowercase DNS name"));
            } else if metadata(&object, "namespace").is_some_and(|namespace| !syntax::is_dns_label(namespace)) {
                return refuse("metadata.namespace", "metadata.namespace: must be a lowercase DNS label");
            }
            let of_kind = if kind == "DaemonSet" { &mut found.daemon_sets } else { &mut found.templates };
            of_kind.push(Manifest { name: name.to_owned(), file: file.to_owned(), object });
        }
        (_, Some(kind)) if kind.ends_with("List") => {
            if let Tree::Map(mut fields) = object.value
                && let Some(Tree::List(items)) = fields.remove("items").map(|items| items.value)
            {
                return items.into_iter().try_for_each(|item| collect(item, file, found));
            }
        }
        _ => {}
    }
    Ok(())
}

fn metadata<'a>(object: &'a Located, field: &str) -> Option<&'a str> {
    object.value.field("metadata")?.value.text(field).filter(|text| !text.is_empty())
}

fn at(file: &str, object: &Located, path: &str, problem: &str) -> String {
    printable(&format!("{file}, line {}: {problem}", yaml::nearest(object, path).referenced.line()))
}

impl Manifest {
    pub fn namespace(&self) -> Option<&str> {
        metadata(&self.object, "namespace")
    }

    /// The whole object after `kubectl apply` over `stored`. Each list in the file takes the place of the stored one.
    fn merged_into(&self, stored: Option<&Value>) -> Value {
        let (wanted, mut merged) = (self.object.value.to_json(), stored.cloned().unwrap_or(json!({})));
        let last_applied =
            stored.and_then(|stored| serde_json::from_str::<Value>(stored.pointer(LAST_APPLIED)?.as_str()?).ok());
        drop_retired(&mut merged, last_applied.as_ref(), &wanted);
        json_patch::merge(&mut merged, &wanted);
        merged
    }

    /// A DaemonSet or a PodTemplate after `kubectl apply` over `stored`. Only the fields that `T` has are checked.
    pub fn decoded_over<T: DeserializeOwned>(&self, stored: Option<&Value>) -> anyhow::Result<T> {
        serde_path_to_error::deserialize(self.merged_into(stored)).map_err(|error| {
            let (path, kind) = (error.path().to_string(), self.object.value.text("kind").unwrap_or_default());
            let problem = format!("{kind} {}: {path}: {}", self.name, self.explain(&path, &error.inner().to_string()));
            anyhow!(at(&self.file, &self.object, &path, &problem))
        })
    }

    /// A rule's spec after `kubectl apply` over `stored`, or a line for each reason that the API server would refuse it.
    pub fn applied_over(&self, stored: Option<&Value>) -> Result<RuleSpec, Vec<String>> {
        let stored_spec = stored.and_then(|stored| stored.get("spec"));
        let merged = self.merged_into(stored).get("spec").cloned().unwrap_or(json!({}));
        let mut unknown = Vec::new();
        let mut note_unknown = |path: serde_ignored::Path| unknown.push(field_path(&path));
        let decoded = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&merged, &mut note_unknown));
        let mut problems: Vec<_> = unknown.iter().map(|path| self.problem(path, "unknown field")).collect();
        match decoded {
            Ok(spec) => {
                let found = match stored_spec.and_then(|stored| serde_json::from_value(stored.clone()).ok()) {
                    Some(stored) => validation::edit_problems(&stored, &spec),
                    None => validation::problems(&spec),
                };
                problems
                    .extend(found.iter().map(|found| self.problem(&format!("spec.{}", found.field), &found.message)));
                if problems.is_empty() {
                    return Ok(spec);
                }
            }
            Err(error) => {
                let path = format!("spec.{}", error.path());
                problems
                    .push(self.problem(path.trim_end_matches('.'), &self.explain(&path, &error.inner().to_string())));
            }
        }
        Err(problems)
    }

    fn problem(&self, path: &str, message: &str) -> String {
        at(&self.file, &self.object, path, &format!("rule {}: {path}: {message}", self.name))
    }

    fn explain(&self, path: &str, error: &str) -> String {
        match &yaml::nearest(&self.object, path).value {
            Tree::Scalar(Value::Bool(value)) if error.contains("string") => {
                let example = match (path.ends_with("Status"), value) {
                    (true, true) => "True",
                    (true, false) => "False",
                    (false, true) => "true",
                    (false, false) => "false",
                };
                format!("YAML reads this as a boolean, and it must be a string. Put it in quotes: \"{example}\"")
            }
            Tree::Scalar(Value::Number(_)) if error.contains("string") => {
                "YAML reads this as a number, and it must be a string. Put it in quotes, or give a duration its unit"
                    .to_owned()
            }
            _ => error.to_owned(),
        }
    }
}

/// `kubectl apply` removes only what it set last time. A field that was patched in, such as `suspend`, stays.
fn drop_retired(stored: &mut Value, last_applied: Option<&Value>, wanted: &Value) {
    let Some((stored, last_applied)) = stored.as_object_mut().zip(last_applied.and_then(Value::as_object)) else {
        return;
    };
    for (field, last) in last_applied {
        match (stored.get_mut(field), wanted.get(field)) {
            (Some(stored), Some(wanted)) => drop_retired(stored, Some(last), wanted),
            _ => drop(stored.remove(field)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: &str = "\
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: cni
spec:
  conditions:
    - type: example.com/Up
      requiredStatus: \"True\"
  enforcementMode: continuous
  taint: {key: readiness.k8s.io/cni, effect: NoSchedule}
  nodeSelector:
    matchLabels:
      example.com/pool: a
";

    fn apply(text: &str, stored: Option<&Value>) -> Result<RuleSpec, String> {
        let mut found = Input::default();
        for document in yaml::documents(text.as_bytes()).map_err(|error| error.to_string())? {
            collect(document, "f", &mut found)?;
        }
        found.rules[0].applied_over(stored).map_err(|problems| problems.join("\n"))
    }

    #[test]
    fn each_problem_names_its_line_and_cause() {
        let cases = [
            ("\"True\"", "True", "line 8: rule cni: spec.conditions[0].requiredStatus: YAML reads this as a boolean"),
            (
                "pool: a",
                "pool: 7",
                "line 13: rule cni: spec.nodeSelector.matchLabels.example.com/pool: YAML reads this as a number",
            ),
            ("pool: a", "pool: a b", "line 13: rule cni: spec.nodeSelector.matchLabels[\"example.com/pool\"]"),
            ("requiredStatus", "requiredState", "line 8: rule cni: spec.conditions.0.requiredState: unknown field"),
            ("continuous", "always", "line 9: rule cni: spec.enforcementMode: unknown variant `always`"),
            ("readiness.k8s.io/cni", "cni.io/a", "line 10: rule cni: spec.taint.key: taint key must start with"),
            ("v1alpha1", "v1", "line 1: apiVersion"),
            ("name: cni", "name: CNI", "line 4: metadata.name"),
            ("  enforcementMode", "\tenforcementMode", "line 9"),
        ];
        for (from, to, expected) in cases {
            let error = apply(&RULE.replace(from, to), None).unwrap_err();
            assert!(error.contains(expected), "{to}: {error}");
        }
    }

    #[test]
    fn a_patched_field_stays_and_a_field_dropped_from_the_file_goes() {
        let mut stored = json!({"spec": apply(RULE, None).unwrap()});
        (stored["spec"]["suspend"], stored["spec"]["dryRun"]) = (json!(true), json!(true));
        let last_applied = json!({"spec": {"dryRun": true}}).to_string();
        stored["metadata"] = json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": last_applied}});
        let spec = apply(RULE, Some(&stored)).unwrap();
        assert_eq!((spec.suspend, spec.dry_run), (Some(true), None));
    }
}
