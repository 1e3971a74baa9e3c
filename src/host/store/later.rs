//! Reads a state that a later release has written, after a rollback, and keeps what we cannot read.

use serde::Deserialize;
use serde_json::{Value, json};

use super::copies::Saved;
use crate::model::{Drain, DrainStatus, Hold, Moment, Remedy, Signal, State, Symptom, printable};

/// A saved document, and as much of it as this release understands.
pub struct Document {
    /// In each list, the items that we understand come first, in the order of `understood`.
    whole: Value,
    pub understood: Saved,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut whole: Value = serde_json::from_slice(bytes).ok()?;
        let mut readable = whole.clone();
        for (field, value) in whole.get_mut("state")?.as_object_mut()? {
            let is_readable = |value: &Value| State::deserialize(json!({ field: value })).is_ok();
            if is_readable(value) {
                continue;
            }
            let Value::Array(items) = value else {
                readable["state"].as_object_mut()?.remove(field);
                continue;
            };
            let is_known = |item: &Value| is_readable(&json!([item]));
            items.sort_by_key(|item| !is_known(item));
            let read = |item: &Value| match is_known(item) {
                true => Some(item.clone()),
                false => (field == "holds").then(|| json!(stand_in_for(item))),
            };
            readable["state"][field] = items.iter().filter_map(read).collect();
        }
        let understood = Saved::deserialize(readable).ok()?;
        Some(Self { whole, understood })
    }

    /// `next`, with all that we did not understand and have not replaced.
    pub fn updated(&self, next: &Saved) -> Value {
        carry_over(&self.whole, &json!(self.understood), json!(next))
    }
}

/// A hold that we cannot read still holds. We cannot tell what would end it, so that takes a person.
fn stand_in_for(hold: &Value) -> Hold {
    let summary = hold["symptom"]["summary"].as_str().unwrap_or("a fault");
    Hold {
        serial: hold["serial"].as_u64().unwrap_or_default(),
        symptom: Symptom {
            signal: Signal::KernelLog,
            site_check: None,
            gpu: Deserialize::deserialize(&hold["symptom"]["gpu"]).unwrap_or_default(),
            summary: format!("{}, {}", printable(summary), Hold::STAND_IN),
            detail: None,
            logged: None,
        },
        drain: Drain::event(Remedy::Service),
        raised: Moment::deserialize(&hold["raised"]).unwrap_or_default(),
        status: DrainStatus::Unsent,
        under_repair: false,
        page_due: false,
    }
}

/// Applies to `whole` the changes that lead from `understood` to `next`.
fn carry_over(whole: &Value, understood: &Value, next: Value) -> Value {
    match (whole, understood, next) {
        (Value::Object(whole), Value::Object(understood), Value::Object(next)) => {
            let mut fields = whole.clone();
            fields.retain(|field, _| !understood.contains_key(field));
            for (field, value) in next {
                let value = match (whole.get(&field), understood.get(&field)) {
                    (Some(whole), Some(understood)) => carry_over(whole, understood, value),
                    _ => value,
                };
                fields.insert(field, value);
            }
            Value::Object(fields)
        }
        (Value::Array(whole), Value::Array(understood), Value::Array(next)) => {
            let carry_item_over = |item: Value| {
                let mut pairs = whole.iter().zip(understood);
                match pairs.find(|(_, before)| is_the_same_item(before, &item)) {
                    Some((whole, understood)) => carry_over(whole, understood, item),
                    None => item,
                }
            };
            let unknown = whole.iter().skip(understood.len()).cloned();
            next.into_iter()
                .map(carry_item_over)
                .chain(unknown)
                .collect()
        }
        (_, _, next) if next == *understood => whole.clone(),
        (_, _, next) => next,
    }
}

/// A hold is known by its serial number, a run by its beginning and a GPU by its id.
fn is_the_same_item(before: &Value, after: &Value) -> bool {
    let key = ["serial", "began", "id"]
        .into_iter()
        .rfind(|key| before.get(key).is_some());
    key.map_or(before == after, |key| before[key] == after[key])
}
