//! Printing an answer in the form that was asked for.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    layout::{Page, STRONG},
    status::Overview,
};
use crate::{cluster, policy::text::Text, process};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
}

/// A command's result. Its serialized form is an interface: fields may be added, and never change.
pub trait Answer: Serialize {
    fn write(&self, page: &mut Page);
    fn is_all_clear(&self) -> bool;
}

pub fn render(answer: &impl Answer, format: Option<Format>) -> anyhow::Result<String> {
    Ok(match format {
        Some(Format::Json) => serde_json::to_string_pretty(answer)? + "\n",
        Some(Format::Yaml) => serde_saphyr::to_string(answer)?,
        Some(Format::Name) | None => {
            let mut page = Page::for_stdout();
            answer.write(&mut page);
            page.finish()
        }
    })
}

pub fn node_names<'a>(names: impl IntoIterator<Item = &'a Text>) -> String {
    names.into_iter().map(|name| format!("node/{name}\n")).collect()
}

/// Prints one answer after another, and returns whether they are still read. A name is printed each time that its node
/// comes to be listed, so that a pipe can act on it once.
pub fn stream(format: Option<Format>) -> impl FnMut(&Overview) -> anyhow::Result<bool> {
    let mut listed = BTreeSet::new();
    move |overview| {
        let before = std::mem::replace(&mut listed, overview.names.clone());
        process::print_if_read(&match format {
            Some(Format::Name) => node_names(listed.difference(&before)),
            Some(Format::Json) => render(overview, format)?,
            Some(Format::Yaml) => format!("---\n{}", render(overview, format)?),
            None => {
                let mut page = Page::for_stdout();
                page.say(STRONG, &format!("--- {}", cluster::now().wall.api_time().0));
                page.finish() + &render(overview, format)? + "\n"
            }
        })
    }
}
