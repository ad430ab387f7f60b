//! Following every state of a collection.

use std::{
    io::{BufRead, BufReader},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use serde::Deserialize;

use super::*;

/// Calls `each` with every event's line after `version`, on a thread that ends soon after this is dropped.
pub struct Watch(Arc<AtomicU64>);

#[derive(Deserialize)]
struct Line {
    object: Position,
}

#[derive(Deserialize)]
struct Position {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: Option<String>,
}

impl Watch {
    pub fn start(api: &Api, path: &str, version: u64, mut each: impl FnMut(&str) + Send + 'static) -> Self {
        let position = Arc::new(AtomicU64::new(version));
        let (api, path, shared) = (api.clone(), path.to_owned(), Arc::downgrade(&position));
        std::thread::spawn(move || {
            while let Some(from) = shared.upgrade().map(|position| position.load(Ordering::SeqCst)) {
                let url = format!("{path}?watch=true&timeoutSeconds=60&resourceVersion={from}");
                let Ok((200, body)) = api.open("GET", &url, JSON, "") else {
                    std::thread::sleep(Duration::from_millis(50));
                    continue;
                };
                for line in BufReader::with_capacity(1 << 16, body).lines().map_while(Result::ok) {
                    let (Some(position), Ok(Line { object })) = (shared.upgrade(), serde_json::from_str(&line)) else {
                        break;
                    };
                    // Only an error has no version. Whoever waits for this watch then fails, and so notices.
                    let Some(version) = object.metadata.resource_version else {
                        return eprintln!("a watch ended: {line}");
                    };
                    each(&line);
                    position.store(version.parse().unwrap(), Ordering::SeqCst);
                }
            }
        });
        Self(position)
    }

    /// Returns once a watch of nodes has seen every change so far.
    #[track_caller]
    pub fn catch_up(&self, api: &Api) {
        let mark = api.create(NODES, &json!({"metadata": {"name": SENTINEL}}));
        api.delete(&node_path(SENTINEL));
        wait_until("the watch to catch up", || self.0.load(Ordering::SeqCst) >= mark.version());
    }
}

/// Every state of every node, from its start on.
pub struct History {
    api: Api,
    watch: Watch,
    states: Arc<Mutex<Vec<Value>>>,
}

impl History {
    pub fn start(api: &Api) -> Self {
        let list = api.get(NODES);
        let states = Arc::new(Mutex::new(list["items"].items().to_vec()));
        let sink = states.clone();
        let keep =
            move |line: &str| sink.lock().unwrap().push(serde_json::from_str::<Value>(line).unwrap()["object"].take());
        Self { api: api.clone(), watch: Watch::start(api, NODES, list.version(), keep), states }
    }

    /// Every state up to now.
    pub fn states(&self) -> Vec<Value> {
        self.watch.catch_up(&self.api);
        self.states.lock().unwrap().iter().filter(|node| node.name() != SENTINEL).cloned().collect()
    }

    /// Whether the node had the taint [`KEY`], each time that changed.
    pub fn taints_of(&self, name: &str) -> Vec<bool> {
        let mut tainted: Vec<_> = self.states().iter().filter(|n| n.name() == name).map(|n| n.has_taint(KEY)).collect();
        tainted.dedup();
        tainted
    }
}
