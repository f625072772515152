//! Each host's variables, expanded when they are asked for.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object};
use minijinja::{ErrorKind, Value};
use serde_json::{Value as Json, json};
use wildmatch::WildMatch;

use super::groups::{ALL, Inventory};
use super::jinja::{self, Jinja, Outcome, failure};
use super::node::{Content, Definition, Variables, YamlNode};
use crate::limits::check_bytes_of_all_hosts;

const MAX_CHAIN: usize = 32;
const MAX_VALUE_BYTES: usize = 8 << 20;
/// Any other name that starts with `ansible_` is a fact, which Ansible asks the host for.
const CONNECTION: [&str; 9] =
    ["ssh_", "become", "sudo", "user", "port", "pass", "private_", "connection", "python_i"];

/// What an expansion depended on.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub names: BTreeSet<String>,
    pub is_secret: bool,
}

/// `None` for one that needs an undefined variable. Each link of a chain would try that several times over.
type Expansion = Option<(Json, Trace)>;
/// The host, the name, and what was assumed.
type ExpansionKey = (String, String, Option<String>);

/// The name under which a lookup finds the host's scope. No template can spell it.
pub const SCOPE: &str = " scope";

pub fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug, Default)]
pub struct World {
    pub inventory: Arc<Inventory>,
    pub by_host: Arc<IndexMap<String, Variables>>,
    pub defaults: HashMap<String, YamlNode>,
    /// Variables that may be shown although they come from Vault.
    not_secret: Vec<WildMatch>,
    groups: Value,
    jinja: Jinja,
    expanded: Mutex<HashMap<ExpansionKey, Expansion>>,
    expanded_bytes: AtomicUsize,
    /// The addresses of the definitions that ran out of steps, so that no other host waits for them too.
    endless: Mutex<HashSet<usize>>,
}

impl World {
    pub fn new(inventory: Inventory, not_secret: &[String]) -> Self {
        let members = inventory.groups.iter().map(|(name, group)| (name.clone(), json!(group.members)));
        let by_host = inventory.hosts.keys().map(|host| (host.clone(), inventory.variables_of(host)));
        Self {
            by_host: Arc::new(by_host.collect()),
            groups: jinja::from_json(&members.collect()),
            not_secret: not_secret.iter().map(|glob| WildMatch::new(glob)).collect(),
            inventory: Arc::new(inventory),
            ..Self::default()
        }
    }

    /// The same inventory over the defaults of a playbook's roles.
    pub fn with_defaults(&self, defaults: HashMap<String, YamlNode>) -> Arc<Self> {
        Arc::new(Self {
            inventory: self.inventory.clone(),
            by_host: self.by_host.clone(),
            groups: self.groups.clone(),
            not_secret: self.not_secret.clone(),
            defaults,
            ..Self::default()
        })
    }

    pub fn scope(self: &Arc<Self>, host: &str) -> Scope {
        Scope { world: self.clone(), host: host.into(), trace: Arc::default(), depth: 0, assumed: None }
    }
}

#[derive(Clone, Debug)]
pub struct Scope {
    pub world: Arc<World>,
    pub host: String,
    pub trace: Arc<Mutex<Trace>>,
    depth: usize,
    assumed: Option<Arc<Json>>,
}

impl Scope {
    /// With `variables` for those that the inventory does not set, such as a host's facts.
    pub fn assuming(&self, variables: Json) -> Self {
        Self { assumed: Some(Arc::new(variables)), ..self.clone() }
    }

    pub fn definition(&self, name: &str) -> Option<&Arc<Definition>> {
        self.world.by_host.get(&self.host)?.get(name)
    }

    /// `None` if nothing defines it.
    pub fn get(&self, name: &str) -> Outcome<Option<Json>> {
        let definition = self.definition(name);
        if let Some(value) =
            self.assumed.as_ref().and_then(|all| all.get(name)).filter(|_| definition.is_none())
        {
            return Ok(Some(value.clone()));
        }
        let Some(node) = definition.map(|set| &set.node).or_else(|| self.world.defaults.get(name)) else {
            return Ok(None);
        };
        if self.depth > MAX_CHAIN {
            return Err(failure(format!(
                "{name} refers to itself, or to more than {MAX_CHAIN} variables in a row"
            )));
        }
        // Most variables are such defaults, and keeping one for each host costs more than reading it again.
        if let (None, Content::Scalar(value)) = (definition, &node.content)
            && !value.as_str().is_some_and(|text| text.contains('{'))
        {
            locked(&self.trace).names.insert(name.into());
            return Ok(Some(value.clone()));
        }
        let key = (self.host.clone(), name.to_owned(), self.assumed.as_ref().map(|all| all.to_string()));
        let known = locked(&self.world.expanded).get(&key).cloned();
        let (value, trace) = match known {
            Some(known) => known.ok_or_else(jinja::undefined)?,
            None => {
                let inner = Self { trace: Arc::default(), depth: self.depth + 1, ..self.clone() };
                let value = inner.expand_within_limits(name, node).inspect_err(|error| {
                    if error.kind() == ErrorKind::UndefinedError {
                        locked(&self.world.expanded).insert(key.clone(), None);
                    }
                })?;
                let mut trace = locked(&inner.trace).clone();
                trace.names.insert(name.into());
                trace.is_secret |= definition.is_some_and(|set| set.is_from_vault());
                trace.is_secret &=
                    !value.is_boolean() && !self.world.not_secret.iter().any(|glob| glob.matches(name));
                locked(&self.world.expanded).insert(key, Some((value.clone(), trace.clone())));
                (value, trace)
            }
        };
        let mut own = locked(&self.trace);
        own.names.extend(trace.names);
        own.is_secret |= trace.is_secret;
        Ok(Some(value))
    }

    /// For a caller that reads the variable's text, and not its value.
    pub fn note_secrecy(&self, name: &str) {
        let is_allowed = self.world.not_secret.iter().any(|glob| glob.matches(name));
        locked(&self.trace).is_secret |=
            !is_allowed && self.definition(name).is_some_and(|set| set.is_from_vault());
    }

    fn expand_within_limits(&self, name: &str, node: &YamlNode) -> Outcome<Json> {
        let (world, address) = (&self.world, std::ptr::from_ref(node).addr());
        if locked(&world.endless).contains(&address) {
            return Err(ErrorKind::OutOfFuel.into());
        }
        check_bytes_of_all_hosts(world.expanded_bytes.load(Ordering::Relaxed))
            .map_err(|error| failure(&error.message))?;
        let value = self.expand(node).inspect_err(|error| {
            locked(&world.endless).extend((error.kind() == ErrorKind::OutOfFuel).then_some(address));
        })?;
        let bytes = value.to_string().len();
        world.expanded_bytes.fetch_add(bytes, Ordering::Relaxed);
        match bytes > MAX_VALUE_BYTES {
            true => Err(failure(format!("{name} expands to more than the limit of 8 MiB"))),
            false => Ok(value),
        }
    }

    pub fn expand(&self, node: &YamlNode) -> Outcome<Json> {
        match &node.content {
            Content::Scalar(Json::String(text)) => {
                self.world.jinja.expand(text, || Value::from_object(self.clone()))
            }
            Content::Scalar(value) | Content::Decimal(value, _) => Ok(value.clone()),
            Content::Unsafe(text) | Content::Decrypted(text) => Ok(text.as_str().into()),
            Content::List(items) => items.iter().map(|item| self.expand(item)).collect(),
            Content::Map(map) => {
                map.iter().map(|(key, node)| Ok((key.clone(), self.expand(node)?))).collect()
            }
        }
    }

    /// The variables that Ansible itself defines.
    pub fn magic(&self, name: &str) -> Option<Value> {
        let inventory = &self.world.inventory;
        Some(match name {
            "inventory_hostname" => self.host.as_str().into(),
            "inventory_hostname_short" => self.host.split('.').next()?.into(),
            "inventory_dir" => {
                std::path::absolute(inventory.folder.join(".")).ok()?.display().to_string().into()
            }
            "groups" => self.world.groups.clone(),
            "group_names" => {
                let names = inventory.groups_of(&self.host).into_iter().map(|(name, _)| name);
                jinja::from_json(&json!(names.filter(|name| *name != ALL).collect::<BTreeSet<_>>()))
            }
            "hostvars" => Value::from_object(EveryHost(self.clone())),
            SCOPE => Value::from_object(self.clone()),
            _ => return None,
        })
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let is_fact = |rest: &str| rest != "host" && !CONNECTION.iter().any(|start| rest.starts_with(start));
        self.magic(name).or_else(|| match self.get(name) {
            Ok(Some(value)) => Some(jinja::from_json(&value)),
            // Not left undefined, or `| default` would hide that Ansible had a value.
            Ok(None) if name.strip_prefix("ansible_").is_some_and(is_fact) => {
                Some(failure(format!("{name} is a fact, which only the host can tell")).into())
            }
            Ok(None) => None,
            Err(error) if error.kind() == ErrorKind::UndefinedError => None,
            Err(error) => Some(error.into()),
        })
    }
}

#[derive(Debug)]
struct EveryHost(Scope);

impl Object for EveryHost {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (host, _) = self.0.world.by_host.get_key_value(key.as_str()?)?;
        Some(Value::from_object(Scope { host: host.clone(), ..self.0.clone() }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.world.by_host.keys().map(|host| host.as_str().into()).collect())
    }
}
