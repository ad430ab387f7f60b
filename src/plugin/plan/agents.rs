//! The DaemonSets and PodTemplates that the cluster would have once the input had been applied.

use std::collections::BTreeMap;

use k8s_openapi::api::{apps::v1::DaemonSet as CoreDaemonSet, core::v1::PodTemplate};
use kube::Client;
use serde::Deserialize;

use super::manifest::{Input, Manifest};
use crate::{
    cluster,
    plugin::{
        facts::Facts,
        requests::{
            daemon_sets::{self, Template, WrittenDaemonSet},
            get_plain,
        },
    },
    policy::{
        node::Placement,
        plan::Forecast,
        requirements::{
            Blueprint, Interest, Topic,
            known_daemon_set::DaemonSet,
            sources::{SourceUpdate, State, Update},
        },
        rule::{Check, Rule},
        text::Text,
        tolerations::gates,
    },
};

#[derive(Default)]
pub struct Agents {
    /// Every DaemonSet, or only those in the input if the cluster's cannot be listed.
    pub all: Vec<Blueprint>,
    /// Why the cluster's cannot be listed.
    pub unlisted: Option<String>,
    /// The DaemonSets that the input adds or changes.
    pub changed: Vec<Blueprint>,
    /// By namespace and name. A template that cannot be read has no entry.
    templates: BTreeMap<(Text, Text), TemplateState>,
}

enum TemplateState {
    Missing,
    /// Only the input has it.
    New(Placement),
    Stored(Placement),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenTemplate {
    template: Template,
}

fn is_same(one: &DaemonSet, other: &DaemonSet) -> bool {
    one.namespace == other.namespace && one.name == other.name
}

fn template_key(check: &Check) -> (Text, Text) {
    (check.namespace.clone(), check.template.clone())
}

impl Agents {
    pub async fn read(client: &Client, input: &Input, facts: &Facts) -> anyhow::Result<Self> {
        let mut agents = match daemon_sets::list_all(client).await {
            Ok(all) => Self { all, ..Self::default() },
            Err(error) => Self { unlisted: Some(error.to_string()), ..Self::default() },
        };
        for manifest in &input.daemon_sets {
            agents.apply_daemon_set(client, manifest).await?;
        }
        let planned = input.rules.iter().filter_map(|manifest| facts.rules.by_name(&manifest.name)?.valid());
        for key in Vec::from_iter(planned.flat_map(|spec| &spec.checks).map(template_key)) {
            agents.read_template(client, key, input).await?;
        }
        Ok(agents)
    }

    /// Someone who may not read the stored DaemonSet still gets a plan, which takes the file as it stands.
    async fn apply_daemon_set(&mut self, client: &Client, manifest: &Manifest) -> anyhow::Result<()> {
        let namespace = manifest.namespace().unwrap_or(client.default_namespace());
        let stored = get_plain::<CoreDaemonSet>(client, namespace, &manifest.name).await.ok().flatten();
        let mut applied = Blueprint::from(manifest.decoded_over::<WrittenDaemonSet>(stored.as_ref())?);
        applied.daemon_set.namespace = namespace.into();
        self.all.retain(|known| !is_same(&known.daemon_set, &applied.daemon_set));
        let before = stored.map(WrittenDaemonSet::deserialize).transpose()?.map(Blueprint::from);
        (applied.daemon_set.uid, applied.daemon_set.created) = match &before {
            Some(before) => (before.daemon_set.uid.clone(), before.daemon_set.created),
            None => (format!("new {}", applied.daemon_set).as_str().into(), cluster::now().wall),
        };
        if before.as_ref() != Some(&applied) {
            self.changed.push(applied.clone());
        }
        self.all.push(applied);
        Ok(())
    }

    async fn read_template(&mut self, client: &Client, key: (Text, Text), input: &Input) -> anyhow::Result<()> {
        let (namespace, name) = (&*key.0, &*key.1);
        let is_it =
            |one: &&Manifest| one.name == name && one.namespace().unwrap_or(client.default_namespace()) == namespace;
        let state = match (input.templates.iter().rfind(is_it), get_plain::<PodTemplate>(client, namespace, name).await)
        {
            (Some(manifest), Ok(Some(stored))) => {
                TemplateState::Stored(manifest.decoded_over::<WrittenTemplate>(Some(&stored))?.template.spec)
            }
            (Some(manifest), _) => TemplateState::New(manifest.decoded_over::<WrittenTemplate>(None)?.template.spec),
            (None, Ok(Some(stored))) => TemplateState::Stored(WrittenTemplate::deserialize(stored)?.template.spec),
            (None, Ok(None)) => TemplateState::Missing,
            (None, Err(_)) => return Ok(()),
        };
        self.templates.insert(key, state);
        Ok(())
    }

    pub fn template(&self, check: &Check) -> Option<&Placement> {
        match self.templates.get(&template_key(check))? {
            TemplateState::New(placement) | TemplateState::Stored(placement) => Some(placement),
            TemplateState::Missing => None,
        }
    }

    pub fn lacks_template(&self, check: &Check) -> bool {
        matches!(self.templates.get(&template_key(check)), Some(TemplateState::Missing))
    }

    pub fn has_changed(&self, daemon_set: &DaemonSet) -> bool {
        self.changed.iter().any(|changed| is_same(&changed.daemon_set, daemon_set))
    }

    /// Makes the rules see the input's DaemonSets and templates.
    pub fn show_to(&self, facts: &mut Facts) {
        for update in self.source_updates(facts) {
            facts.sources.apply(update);
        }
        // The controller may have said that a check cannot run, for want of the very template that the input brings.
        let is_new = |check: &Check| matches!(self.templates.get(&template_key(check)), Some(TemplateState::New(_)));
        let gets_template = |rule: &&Rule| rule.valid().is_some_and(|spec| spec.checks.iter().any(is_new));
        for rule in facts.rules.iter().filter(gets_template) {
            facts.sources.note_inquiry(&rule.uid, Topic::Checks, None);
        }
    }

    fn source_updates(&self, facts: &Facts) -> Vec<SourceUpdate> {
        let context = facts.context(Forecast::Now);
        let requirements = gates(&context).flat_map(|(_, spec)| spec.requirements.iter().map(move |one| (spec, one)));
        let updates = requirements.filter_map(|(spec, requirement)| {
            let source = requirement.source()?;
            let State::DaemonSets(stored) = facts.sources.get(&source)? else { return None };
            let selects = |one: &&Blueprint| requirement.interest_in(one, &context.setting(spec)) != Interest::Ignores;
            let applied = self.all.iter().filter(selects).map(|blueprint| &blueprint.daemon_set);
            let kept = stored.iter().filter(|one| !self.has_changed(one));
            let all = kept.chain(applied.filter(|one| self.has_changed(one))).cloned().collect();
            Some(SourceUpdate { source, update: Update::DaemonSets(all) })
        });
        updates.collect()
    }
}
