//! `status --watch`: the same answer, again each time that it changes.

use serde_json::Value;

use super::{Overview, Question};
use crate::plugin::{
    connection::Connection,
    follow::{self, Scope},
};

/// Calls `show` with each new answer, until it returns false.
pub async fn follow(
    connection: &Connection,
    question: &Question,
    mut show: impl FnMut(&Overview) -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let (scope, mut last) = (Scope { rule: question.rule.as_deref(), labels: None }, None);
    follow::follow(connection, &scope, |facts, fleet| {
        let overview = question.answer(facts, fleet);
        let substance = Some((without_ages(serde_json::to_value(&overview)?), overview.names.clone()));
        Ok(std::mem::replace(&mut last, substance.clone()) == substance || show(&overview)?)
    })
    .await
}

/// Ages grow all the time, which is no news.
fn without_ages(answer: Value) -> Value {
    match answer {
        Value::Array(items) => items.into_iter().map(without_ages).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(name, _)| !name.ends_with("Seconds"));
            kept.map(|(name, field)| (name, without_ages(field))).collect()
        }
        other => other,
    }
}
