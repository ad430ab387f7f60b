//! A stand-in for Karpenter. Its Nodes have its finalizer, and it replaces each one that is deleted.

use std::sync::{Arc, Mutex};

use crate::support::*;

pub fn of_karpenter(node: Value) -> Value {
    node.with(json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}}))
}

pub struct Karpenter {
    replaced: Arc<Mutex<Vec<String>>>,
    _watch: Watch,
}

impl Karpenter {
    /// Each new node registers with the taint [`KEY`] and with `Up=False`, and has its predecessor's name and an `x`.
    pub fn start(api: &Api) -> Self {
        let (client, replaced) = (api.clone(), Arc::<Mutex<Vec<String>>>::default());
        let shared = replaced.clone();
        let watch = Watch::start(api, NODES, api.get(NODES).version(), move |line| {
            let old = serde_json::from_str::<Value>(line).unwrap()["object"].take();
            if old["metadata"]["deletionTimestamp"].is_string()
                && !shared.lock().unwrap().contains(&old.name().to_owned())
            {
                client.patch(&node_path(old.name()), &json!({"metadata": {"finalizers": null}}));
                client.create(NODES, &of_karpenter(node(&format!("{}x", old.name()), "False").tainted(&[KEY])));
                shared.lock().unwrap().push(old.name().to_owned());
            }
        });
        Self { replaced, _watch: watch }
    }

    pub fn replaced(&self) -> Vec<String> {
        self.replaced.lock().unwrap().clone()
    }
}
