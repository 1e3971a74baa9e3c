//! How the state is spelt on disk, so that the first release can still read it after a rollback.
//!
//! That release drops the whole state if it meets a value that it does not know, but it passes over
//! unknown fields. So whatever is new goes into added fields, and a released value stands in for it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::{
    BootId, ControllerStart, Drain, DrainStatus, GpuId, Hold, Moment, RepairAttempt, RepairMethod,
    RepairStage, Signal, Symptom, Uptime,
};

/// The values that the first release knows for one field. The first stands in for any other.
struct Released {
    /// The field, after the name of the object that it is in, where that matters.
    place: (Option<&'static str>, &'static str),
    values: &'static str,
}

const SIGNALS: Released = Released {
    place: (None, "signal"),
    values: "kernel-log driver presence response links peer-access c2c link-errors bit-error-rate \
             fabric fabric-health fabric-domain fabric-manager remaps spare-rows retired-pages \
             sram-threshold pending-repairs unrepairable uncorrectable-errors corrected-errors \
             recovery-action log-coverage temperature throttling pcie-link pcie-replays",
};
const RELEASED: [Released; 4] = [
    SIGNALS,
    Released {
        place: (None, "check"),
        values: "xid gpus nvlink nvlink-errors fabric remap ecc recovery thermal pcie",
    },
    Released {
        place: (None, "rank"),
        values: "cause reading aftermath bookkeeping consequence switch lost-unnumbered lost locked",
    },
    Released {
        place: (Some("name"), "kind"),
        values: "init-failed xid sxid fallen-off-bus uvm-fatal gsp-unresponsive reset-required \
                 api-mismatch",
    },
];
/// A field's true value is kept under its name with this before it.
const TRUE: &str = "true_";

impl Released {
    fn includes(&self, value: &str) -> bool {
        self.values.split(' ').any(|released| released == value)
    }

    fn stand_in_if_needed(&self, object: &mut Map<String, Value>) {
        let (_, field) = self.place;
        let value = object.get(field).and_then(Value::as_str);
        if value.is_some_and(|value| !self.includes(value)) {
            stand_in(object, field, self.values.split(' ').next().into());
        }
    }
}

fn stand_in(object: &mut Map<String, Value>, field: &str, value: Value) {
    let true_value = object.insert(field.to_owned(), value);
    object.insert(format!("{TRUE}{field}"), true_value.unwrap_or_default());
}

/// The first release would end such a hold at its next probe. It reads another signal in place of a
/// new one, and only warns of a dead Fabric Manager.
fn would_be_read_as_good(symptom: &Value) -> bool {
    symptom.get("true_signal").is_some() || symptom["signal"] == "fabric-manager"
}

fn disguise(value: &mut Value, name: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| disguise(item, name)),
        Value::Object(object) => {
            for (name, inner) in object.iter_mut() {
                disguise(inner, name);
            }
            let applies = |released: &&Released| released.place.0.is_none_or(|only| only == name);
            for released in RELEASED.iter().filter(applies) {
                released.stand_in_if_needed(object);
            }
            if object.get("symptom").is_some_and(would_be_read_as_good)
                && let Some(Value::Object(drain)) = object.get_mut("drain")
            {
                stand_in(drain, "evidence", "event".into());
            }
        }
        _ => {}
    }
}

fn reveal(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(reveal),
        Value::Object(object) => {
            let true_values: Map<_, _> = object
                .iter()
                .filter_map(|(field, value)| {
                    Some((field.strip_prefix(TRUE)?.into(), value.clone()))
                })
                .collect();
            object.extend(true_values);
            object.values_mut().for_each(reveal);
        }
        _ => {}
    }
}

/// For `#[serde(with)]` on a list whose items may have values that the first release lacks.
pub mod items {
    use super::*;

    pub fn serialize<T: Serialize, S: Serializer>(items: &[T], out: S) -> Result<S::Ok, S::Error> {
        let mut value = serde_json::to_value(items).map_err(ser::Error::custom)?;
        disguise(&mut value, "");
        value.serialize(out)
    }

    /// A true name from a later release means nothing to us, and then its stand-in serves.
    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        source: D,
    ) -> Result<Vec<T>, D::Error> {
        let read = |saved: &Value| {
            let mut revealed = saved.clone();
            reveal(&mut revealed);
            let item = T::deserialize(revealed).or_else(|_| T::deserialize(saved));
            item.map_err(de::Error::custom)
        };
        Vec::deserialize(source)?.iter().map(read).collect()
    }
}

/// For the standing warnings, which are bare pairs with no room for a true name.
pub mod warnings {
    use super::*;

    type Warning = (Signal, Option<GpuId>);

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Lists {
        warned: Vec<Warning>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        also_warned: Vec<Warning>,
    }

    pub fn serialize<S: Serializer>(warnings: &[Warning], out: S) -> Result<S::Ok, S::Error> {
        let is_released = |(signal, _): &Warning| SIGNALS.includes(&signal.to_string());
        let (warned, also_warned) = warnings.iter().cloned().partition(is_released);
        Lists {
            warned,
            also_warned,
        }
        .serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Warning>, D::Error> {
        Lists::deserialize(source).map(|lists| [lists.warned, lists.also_warned].concat())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedHold {
    serial: u64,
    symptom: Symptom,
    drain: Drain,
    raised: Moment,
    #[serde(default)]
    shown_by: Option<ControllerStart>,
    /// Why `shown_by` is null, unless the drain is simply unsent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    not_shown: Option<DrainStatus>,
    #[serde(default)]
    under_repair: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    page_due: bool,
}

impl From<Hold> for SavedHold {
    fn from(hold: Hold) -> Self {
        let (shown_by, not_shown) = match hold.status {
            DrainStatus::Unsent => (None, None),
            DrainStatus::Shown(controller) => (Some(controller), None),
            other => (None, Some(other)),
        };
        Self {
            serial: hold.serial,
            symptom: hold.symptom,
            drain: hold.drain,
            raised: hold.raised,
            shown_by,
            not_shown,
            under_repair: hold.under_repair,
            page_due: hold.page_due,
        }
    }
}

impl From<SavedHold> for Hold {
    fn from(saved: SavedHold) -> Self {
        let shown = saved.shown_by.map(DrainStatus::Shown);
        Self {
            serial: saved.serial,
            symptom: saved.symptom,
            drain: saved.drain,
            raised: saved.raised,
            status: shown.or(saved.not_shown).unwrap_or(DrainStatus::Unsent),
            under_repair: saved.under_repair,
            page_due: saved.page_due,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedRepair {
    method: RepairMethod,
    boot: BootId,
    carried_out: bool,
    #[serde(default)]
    verifying: bool,
    #[serde(default)]
    at: Uptime,
}

impl From<RepairAttempt> for SavedRepair {
    fn from(attempt: RepairAttempt) -> Self {
        Self {
            method: attempt.method,
            boot: attempt.boot,
            carried_out: attempt.stage != RepairStage::Begun,
            verifying: attempt.stage == RepairStage::Verifying,
            at: attempt.at,
        }
    }
}

impl From<SavedRepair> for RepairAttempt {
    fn from(saved: SavedRepair) -> Self {
        let stage = match (saved.carried_out, saved.verifying) {
            (false, _) => RepairStage::Begun,
            (true, false) => RepairStage::Done,
            (true, true) => RepairStage::Verifying,
        };
        Self {
            method: saved.method,
            boot: saved.boot,
            stage,
            at: saved.at,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use strum::VariantArray;

    use super::*;
    use crate::model::Rank;

    /// Runs are saved as they are, since a disguise for each would slow every prolog on a busy node.
    #[test]
    fn the_first_release_knows_every_rank_that_a_run_can_have() {
        for rank in Rank::VARIANTS {
            let mut saved = json!({ "rank": rank });
            disguise(&mut saved, "");
            assert_eq!(saved, json!({ "rank": rank }));
        }
    }

    #[test]
    fn a_new_kind_of_hold_is_saved_as_a_logged_one_with_its_true_names() {
        let hold = |signal, kind, evidence| {
            let logged = json!({"name": {"kind": kind}, "rank": "lost"});
            json!({"symptom": {"signal": signal, "logged": logged}, "drain": {"evidence": evidence}})
        };
        let names = |hold: &Value| {
            let fields = [
                "/symptom/signal",
                "/symptom/logged/name/kind",
                "/drain/evidence",
            ];
            fields.map(|field| hold.pointer(field).unwrap().to_string())
        };
        let mut saved = hold("novel", "unheard-of", "live");
        disguise(&mut saved, "");
        assert_eq!(
            names(&saved),
            names(&hold("kernel-log", "init-failed", "event"))
        );
        reveal(&mut saved);
        assert_eq!(names(&saved), names(&hold("novel", "unheard-of", "live")));

        let mut saved = hold("fabric-manager", "xid", "live");
        disguise(&mut saved, "");
        assert_eq!(
            names(&saved),
            names(&hold("fabric-manager", "xid", "event"))
        );

        let mut released = hold("links", "xid", "live");
        disguise(&mut released, "");
        assert_eq!(released, hold("links", "xid", "live"));
    }
}
