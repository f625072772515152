//! An add-on of the operator's own, as the inventory describes it.

use serde_json::{Value, json};

use super::in_place::Installation;
use super::{AddOn, Content, Extras, Source};
use crate::diagnostic::{Diagnostic, Result};
use crate::document;
use crate::inventory::Inventory;
use crate::inventory::add_on::AddOnSettings;
use crate::inventory::values::Url;

fn refusal<T>(message: &str, hint: &str) -> Result<T> {
    Err(Diagnostic::new(message).hint(hint))
}

fn source(inventory: &Inventory, name: &str, settings: &AddOnSettings) -> Result<Source> {
    let version = || match &settings.version {
        Some(version) if version.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c)) => {
            Ok(version.to_string())
        }
        _ => {
            refusal("a chart from a repository needs an exact `version`", "pin it, as in version = \"1.2.3\"")
        }
    };
    Ok(match (settings.manifest.as_deref(), settings.chart.as_deref(), &settings.repository) {
        (Some(_), Some(_), _) => return refusal("an add-on has `manifest` or `chart`, not both", "make two"),
        (Some(url), None, _) if url.contains("://") => match Url::try_from(url.to_owned()) {
            Ok(url) => Source::Url(url.0),
            Err(_) => {
                return refusal("not a valid URL", "write `https://host/path`, with no password or query");
            }
        },
        (Some(_), None, _) => Source::Files(inventory.resolve(&["addons", name, "manifest"])),
        (None, chart, None) => match chart.unwrap_or_default().strip_prefix("oci://") {
            Some(reference) => Source::OciChart { reference: reference.into(), version: version()? },
            None => Source::LocalChart(inventory.resolve(&["addons", name, "chart"])),
        },
        (None, chart, Some(repository)) => Source::RepositoryChart {
            repository: repository.0.clone(),
            chart: chart.unwrap_or_default().into(),
            version: version()?,
        },
    })
}

impl AddOn {
    pub fn custom(inventory: &Inventory, name: &str, settings: &AddOnSettings) -> Result<Self> {
        let location = inventory.locate(&["addons", name]);
        let add_on = Self {
            name: name.into(),
            source: source(inventory, name, settings).map_err(|error| error.at(location.clone()))?,
            location,
            version: settings.version.as_deref().unwrap_or_default().into(),
            namespace: settings.namespace.as_deref().unwrap_or("default").into(),
            values: Self::values_over(json!({}), settings)?,
            settings: settings.clone(),
            extras: Extras::default(),
            content: Content::NotLoaded,
        };
        add_on.refuse_idle_keys(inventory)?;
        Ok(add_on)
    }

    /// As Helm merges values files: a null stays, since it takes the chart's default away.
    pub fn values_over(mut values: Value, settings: &AddOnSettings) -> Result<Value> {
        fn merge(base: &mut Value, more: Value) {
            match (base, more) {
                (Value::Object(table), Value::Object(entries)) => entries
                    .into_iter()
                    .for_each(|(key, value)| merge(table.entry(key).or_insert(Value::Null), value)),
                (base, more) => *base = more,
            }
        }
        for file in &settings.values_files {
            let name = file.path.display().to_string();
            match document::from_yaml(&file.text, &name)? {
                Value::Null => {}
                table @ Value::Object(_) => {
                    super::object::refuse_sops(&table, &name)?;
                    merge(&mut values, table);
                }
                _ => return refusal(&format!("{name} is not a table of values"), "write `key: value` lines"),
            }
        }
        merge(&mut values, settings.values.clone().into());
        Ok(values)
    }

    pub fn refuse_idle_keys(&self, inventory: &Inventory) -> Result<()> {
        let is_catalogued = self.settings.is_from_catalogue();
        let is_versioned = matches!(self.source, Source::RepositoryChart { .. } | Source::OciChart { .. });
        let applies = [
            ("sha256", matches!(self.source, Source::Url(_)) || is_versioned),
            ("repository", matches!(self.source, Source::RepositoryChart { .. })),
            ("version", is_versioned || is_catalogued),
            ("namespace", self.is_chart() || !is_catalogued),
            ("values", self.is_chart() || is_catalogued),
            ("values_files", self.is_chart() || is_catalogued),
            ("in_place", is_catalogued && Installation::named(&self.name).is_some()),
        ];
        let path = |key| ["addons", self.name.as_str(), key];
        match applies.into_iter().find(|(key, applies)| !applies && inventory.is_written(&path(key))) {
            Some((key, _)) => Err(Diagnostic::new(format!("`{key}` has no effect on this kind of add-on"))
                .at(inventory.locate(&path(key)))
                .hint("remove it")),
            None => Ok(()),
        }
    }
}
