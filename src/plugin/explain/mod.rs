//! `explain`: why a node is held, or why a pod is Pending.

mod check;
mod exemption;
mod kept_off;
pub mod node;
pub mod pod;
mod reboot;
mod requirement;
mod timeout;
mod waiting;

/// What to explain, by its name.
pub enum Target<'a> {
    Node(&'a str),
    Pod(&'a str),
}

impl<'a> Target<'a> {
    /// Takes kubectl's `KIND/NAME` and `KIND NAME`. A name by itself is a node's.
    pub fn parse(first: &'a str, second: Option<&'a str>) -> Result<Self, String> {
        let (kind, name) = second.map(|name| (first, name)).or(first.split_once('/')).unwrap_or(("node", first));
        match kind.to_lowercase().as_str() {
            "node" | "nodes" | "no" => Ok(Self::Node(name)),
            "pod" | "pods" | "po" => Ok(Self::Pod(name)),
            _ => Err(format!("explain takes one NODE or pod/NAME, and {kind:?} is neither kind")),
        }
    }
}
