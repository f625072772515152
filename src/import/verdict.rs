//! What became of each variable.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::ansible::groups::PRIORITY;
use super::ansible::node::{Definition, YamlNode};
use super::typed::Source;
use crate::diagnostic::Location;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// It is off, or depends on something that is.
    Switch,
    /// It steers Ansible, or a part of kubespray that has no counterpart.
    Mechanism,
    /// It asks for what kprov does anyway.
    Same,
    /// No host of the cluster reads it.
    Unused,
    /// It restates the release's default, so the result is the same without it.
    Default,
    /// The release has no such variable.
    Unread,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "class", rename_all = "snake_case")]
pub enum Verdict {
    NoEffect {
        cause: Cause,
        reason: String,
    },
    Carried {
        key: String,
        note: Option<String>,
    },
    NotCarried {
        advice: String,
        /// Lines to add to the inventory.
        #[serde(skip_serializing_if = "Option::is_none")]
        toml: Option<String>,
    },
}

impl Verdict {
    pub fn no_effect(cause: Cause, reason: impl Into<String>) -> Self {
        Self::NoEffect { cause, reason: reason.into() }
    }

    pub fn not_carried(advice: impl Into<String>) -> Self {
        Self::NotCarried { advice: advice.into(), toml: None }
    }

    /// Where hosts differ, the heaviest verdict stands.
    fn weight(&self) -> u8 {
        match self {
            Self::NoEffect { .. } => 0,
            Self::Carried { .. } => 1,
            Self::NotCarried { .. } => 2,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub name: String,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The definitions that the verdict is about.
    pub places: Vec<Location>,
    /// Whether every host that reads it has kubespray's default.
    #[serde(skip)]
    pub is_default: bool,
}

impl Entry {
    pub fn advice(&self) -> Option<&str> {
        if let Verdict::NotCarried { advice, .. } = &self.verdict { Some(advice) } else { None }
    }

    pub fn toml(&self) -> Option<&str> {
        if let Verdict::NotCarried { toml, .. } = &self.verdict { toml.as_deref() } else { None }
    }
}

#[derive(Default)]
pub struct Verdicts {
    by_name: HashMap<String, Entry>,
    /// For each variable that a carried one's Jinja read, that one's key.
    pub reached: HashMap<String, String>,
    /// Those that differ from kubespray's default for some host.
    pub changed: HashSet<String>,
}

impl Verdicts {
    pub fn record(&mut self, definition: &Definition, verdict: Verdict) {
        let new = Entry { name: definition.name.clone(), verdict, places: Vec::new(), is_default: false };
        let entry = self.by_name.entry(new.name.clone()).or_insert_with(|| new.clone());
        let (weight, place) = (new.verdict.weight(), definition.place.location());
        if weight > entry.verdict.weight() {
            *entry = new;
        }
        if weight == entry.verdict.weight() && !entry.places.contains(&place) {
            entry.places.push(place);
        }
    }

    pub fn lost(&self) -> BTreeSet<String> {
        self.by_name
            .values()
            .filter(|entry| entry.advice().is_some())
            .map(|entry| entry.name.clone())
            .collect()
    }

    /// One for each variable that the input sets, by name.
    pub fn entries(&self, Source { world, release, .. }: &Source) -> Vec<Entry> {
        let mut places: BTreeMap<&str, Vec<Location>> = BTreeMap::new();
        for definition in &world.inventory.definitions {
            places.entry(&definition.name).or_default().push(definition.place.location());
        }
        let delivered: HashSet<&str> =
            world.by_host.values().flat_map(|set| set.keys()).map(String::as_str).collect();
        let mut users = HashMap::new();
        for definition in &world.inventory.definitions {
            users.extend(
                words_in_jinja(&definition.node)
                    .into_iter()
                    .filter(|word| *word != definition.name)
                    .map(|word| (word, &definition.name)),
            );
        }
        let without_a_row = |name: &str| match (self.reached.get(name), users.get(name)) {
            (Some(key), _) if delivered.contains(name) => Verdict::Carried { key: key.clone(), note: None },
            _ if name == PRIORITY => Verdict::no_effect(
                Cause::Mechanism,
                "it orders Ansible's groups, and the result has the values that won",
            ),
            _ if !delivered.contains(name) => {
                Verdict::no_effect(Cause::Unused, "Ansible gives it to no host")
            }
            _ if release.reads(name) => {
                Verdict::no_effect(Cause::Unused, "it is set only for hosts that do not read it")
            }
            (_, Some(user)) => Verdict::no_effect(
                Cause::Unused,
                format!("it serves only the Jinja of others, such as {user}"),
            ),
            _ => Verdict::no_effect(Cause::Unread, format!("kubespray {release} does not read it")),
        };
        let entry = |(name, places): (&str, Vec<Location>)| {
            // What has no effect by itself may have one through a carried variable's Jinja.
            let is_used = self.reached.contains_key(name) && users.contains_key(name);
            let judged =
                self.by_name.get(name).filter(|entry| entry.verdict.weight() > 0 || !is_used).cloned();
            match judged {
                Some(entry) => Entry { is_default: !self.changed.contains(name), ..entry },
                None => Entry { name: name.into(), verdict: without_a_row(name), places, is_default: false },
            }
        };
        places.into_iter().map(entry).collect()
    }
}

fn words_in_jinja(node: &YamlNode) -> Vec<&str> {
    let code = node
        .template()
        .into_iter()
        .flat_map(|text| text.split('{').skip(1))
        .filter_map(|rest| rest.split('}').next());
    let own = code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'));
    own.chain(node.children().into_iter().flat_map(words_in_jinja)).collect()
}
