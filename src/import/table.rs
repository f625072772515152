//! The mapping from kubespray's variables to kprov's keys. `table/terms.toml` explains its fields.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use indexmap::IndexMap;
use minijinja::{Environment, Expression};
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::ansible::jinja;
use super::ansible::node::YamlNode;
use super::ansible::scope::locked;
use super::release::Release;
use crate::diagnostic::{Context, Result};

const TERMS: &str = include_str!("table/terms.toml");
const PAGES: [&str; 12] = [
    include_str!("table/01-hosts.toml"),
    include_str!("table/02-downloads.toml"),
    include_str!("table/03-cluster.toml"),
    include_str!("table/04-control-plane.toml"),
    include_str!("table/05-kubelet.toml"),
    include_str!("table/06-runtime.toml"),
    include_str!("table/07-network.toml"),
    include_str!("table/08-pod-networks.toml"),
    include_str!("table/09-load-balancers.toml"),
    include_str!("table/10-add-ons.toml"),
    include_str!("table/11-clouds.toml"),
    include_str!("table/12-ansible.toml"),
];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Switch,
    Number,
    List,
    Map,
}

/// The hosts on which kubespray reads a variable.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Readers {
    #[default]
    Nodes,
    ControlPlanes,
    FirstControlPlane,
    Etcd,
    All,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Row {
    pub default: Option<Value>,
    kind: Option<Kind>,
    when: Option<String>,
    pub to: Option<String>,
    pub into: Option<String>,
    pub value: Option<String>,
    pub also: IndexMap<String, String>,
    pub always: bool,
    pub kprov: Option<Value>,
    pub file: Option<String>,
    file_key: Option<String>,
    pub secret: bool,
    pub secret_files: IndexMap<String, String>,
    pub note: Option<String>,
    pub warn: IndexMap<String, String>,
    pub dormant: Option<String>,
    pub unless: IndexMap<String, String>,
    pub mechanism: Option<String>,
    pub same: Option<String>,
    pub same_if: Option<String>,
    pub advice: Option<String>,
    pub paste: Option<String>,
    /// Its section's `when`, and its own.
    #[serde(skip)]
    pub conditions: Vec<String>,
    #[serde(skip)]
    pub readers: Readers,
}

impl Row {
    pub fn kind(&self) -> Option<Kind> {
        self.kind.or(match self.default {
            Some(Value::Bool(_)) => Some(Kind::Switch),
            Some(Value::Number(_)) => Some(Kind::Number),
            Some(Value::Array(_)) => Some(Kind::List),
            Some(Value::Object(_)) => Some(Kind::Map),
            _ => None,
        })
    }

    /// The name of the file that takes this key's value.
    pub fn file_for(&self, key: &str) -> Option<&String> {
        self.file.as_ref().filter(|_| self.file_key.as_deref().or(self.to.as_deref()) == Some(key))
    }

    pub fn key(&self) -> Option<&str> {
        self.to.as_deref().or(self.into.as_deref())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    when: Option<String>,
    #[serde(default)]
    on: Readers,
    variables: IndexMap<String, Row>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Terms {
    defaults: IndexMap<String, Value>,
    terms: HashMap<String, String>,
}

pub static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = jinja::environment();
    super::shapes::add_to(&mut environment);
    environment
});

#[derive(Debug)]
pub struct Table {
    /// By name or glob, in the order in which they are written to the inventory.
    pub rows: IndexMap<String, Row>,
    pub terms: HashMap<String, String>,
    /// Each expression is worked out for every host.
    compiled: Mutex<HashMap<String, Arc<Expression<'static, 'static>>>>,
    other_defaults: IndexMap<String, Value>,
}

impl Table {
    pub fn load() -> Result<Self> {
        const BROKEN: &str = "the table of kubespray's variables is broken";
        let mut rows = IndexMap::new();
        for page in PAGES {
            for section in toml::from_str::<IndexMap<String, Section>>(page).context(BROKEN)?.into_values() {
                for (names, row) in section.variables {
                    let conditions = section.when.iter().chain(&row.when).cloned().collect();
                    let row = Row { conditions, readers: section.on, ..row };
                    rows.extend(names.split_whitespace().map(|name| (name.to_owned(), row.clone())));
                }
            }
        }
        let Terms { defaults, terms } = toml::from_str(TERMS).context(BROKEN)?;
        Ok(Self { rows, terms, compiled: Mutex::default(), other_defaults: defaults })
    }

    pub fn expression(&self, source: &str) -> jinja::Outcome<Arc<Expression<'static, 'static>>> {
        let mut compiled = locked(&self.compiled);
        if let Some(known) = compiled.get(source) {
            return Ok(known.clone());
        }
        let expression = Arc::new(ENVIRONMENT.compile_expression_owned(source.to_owned())?);
        compiled.insert(source.into(), expression.clone());
        Ok(expression)
    }

    /// kubespray's role defaults, which an inventory's Jinja may use.
    pub fn defaults(&self, release: Release) -> HashMap<String, YamlNode> {
        let of_rows = self.rows.iter().filter_map(|(name, row)| Some((name, row.default.as_ref()?)));
        let own = of_rows.chain(&self.other_defaults).map(|(name, value)| (name.clone(), value.clone()));
        let all = own.chain(release.defaults().map(|(name, value)| (name.to_owned(), value)));
        all.map(|(name, value)| (name, YamlNode::of(value, 0))).collect()
    }

    /// The variable's own row, or else that of the longest glob that fits.
    pub fn row(&self, name: &str) -> Option<&Row> {
        self.rows.get(name).or_else(|| {
            let fitting =
                self.rows.iter().filter(|(glob, _)| glob.contains('*') && WildMatch::new(glob).matches(name));
            fitting.max_by_key(|(glob, _)| glob.len()).map(|(_, row)| row)
        })
    }
}
