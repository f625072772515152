//! `kubeconfig --merge`. As with kubectl, the first file that has an entry of a name counts, and a new
//! entry goes into the first file that exists. An entry that is somebody else's is never replaced.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempPath;

use super::save;
use crate::diagnostic::{Context, Diagnostic, Result};
use crate::document::{self, items};
use crate::inventory::read_text;
use crate::text::timestamp;

const CA: &str = "certificate-authority-data";
const WAY: [&str; 3] = ["server", "tls-server-name", "proxy-url"];
const CREDENTIALS: [&str; 2] = ["client-certificate-data", "client-key-data"];

pub fn files() -> Result<Vec<PathBuf>> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: indexmap::IndexSet<PathBuf> =
        std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if !listed.is_empty() {
        return Ok(listed.into_iter().collect());
    }
    let home = std::env::home_dir()
        .ok_or_else(|| Diagnostic::new("there is no home folder").hint("set KUBECONFIG"))?;
    Ok(vec![home.join(".kube/config")])
}

/// Of the three entries.
pub struct Names {
    cluster: String,
    /// Also the context's.
    user: String,
}

impl Names {
    /// Every kubeadm cluster calls its admin the same, so a user's name has the cluster's in it.
    pub fn new(cluster: &str, user: Option<&str>, context: Option<&str>) -> Self {
        let standard = format!("{}@{cluster}", user.unwrap_or("kubernetes-admin"));
        Self { cluster: context.unwrap_or(cluster).into(), user: context.map_or(standard, String::from) }
    }
}

struct File {
    path: PathBuf,
    text: String,
    before: Value,
    config: Value,
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let text = if path.exists() { read_text(path)? } else { String::new() };
        let name = path.display().to_string();
        let mut documents = document::from_yaml_stream(&text, &name)?;
        documents.retain(|document| !document.is_null());
        let config = documents.pop().unwrap_or(json!({"apiVersion": "v1", "kind": "Config"}));
        let is_list = |key: &&str| config[*key].is_null() || config[*key].is_array();
        let is_config = config.is_object() && (config["kind"].is_null() || config["kind"] == "Config");
        if !documents.is_empty() || !is_config || !["clusters", "users", "contexts"].iter().all(is_list) {
            let error = Diagnostic::new(format!("{name} is not one kubeconfig"));
            return Err(error.hint("set KUBECONFIG to another file, or use --out"));
        }
        Ok(Self { path: path.into(), text, before: config.clone(), config })
    }

    fn position(&self, kind: &str, name: &str) -> Option<usize> {
        items(&self.config[format!("{kind}s")]).position(|entry| entry["name"] == name)
    }

    /// Returns a warning if it had comments, which only a copy can keep.
    fn write(&self) -> Result<Option<Diagnostic>> {
        let has_comments =
            self.text.lines().any(|line| line.trim_start().starts_with('#') || line.contains(" #"));
        let copy = has_comments.then(|| self.path.with_added_extension(format!("before-{}", timestamp())));
        copy.iter().try_for_each(|copy| save(copy, &self.text))?;
        save(&self.path, &document::to_yaml(&self.config)?)?;
        Ok(copy.map(|copy| {
            Diagnostic::new(format!(
                "the comments of {} are now only in {}",
                self.path.display(),
                copy.display()
            ))
        }))
    }
}

/// kubectl's own lock: a file that exists while it writes.
fn lock(path: &Path) -> Result<TempPath> {
    let lock = path.with_added_extension("lock");
    let folder = path.parent().unwrap_or(path);
    let take = || {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        crate::draft::beside(&lock)?.persist_noclobber(&lock)?;
        TempPath::try_from_path(&lock)
    };
    let hint = "if it exists and no kubectl is writing, delete it";
    take().context(format!("cannot make {}", lock.display())).map_err(|error| error.hint(hint))
}

#[derive(Serialize)]
pub struct Merged {
    /// The file with the user's key.
    path: String,
    server: Value,
    pub context: String,
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

pub struct Merge {
    paths: Vec<PathBuf>,
    names: Names,
    /// If not, a cluster that is there keeps the address that its owner gave it.
    sets_address: bool,
}

impl Merge {
    /// Fails if a file cannot be read.
    pub fn new(paths: Vec<PathBuf>, names: Names, sets_address: bool) -> Result<Self> {
        let merge = Self { paths, names, sets_address };
        merge.read().map(|_| merge)
    }

    fn read(&self) -> Result<Vec<File>> {
        self.paths.iter().map(|path| File::read(path)).collect()
    }

    fn home(&self) -> usize {
        self.paths.iter().position(|path| path.exists()).unwrap_or(self.paths.len().saturating_sub(1))
    }

    /// Fails if an entry of one of the names is not for this cluster.
    pub fn check(&self, cluster: &Value) -> Result<()> {
        self.check_in(&self.read()?, cluster)
    }

    fn check_in(&self, files: &[File], cluster: &Value) -> Result<()> {
        let Names { cluster: cluster_name, user: name } = &self.names;
        let find = |kind: &str, name: &str| {
            files.iter().find_map(|file| {
                Some((file, &file.config[format!("{kind}s")][file.position(kind, name)?][kind]))
            })
        };
        let refuse = |file: &File, kind: &str, name: &str, why: &str| {
            let error = Diagnostic::new(format!("{} has a {kind} `{name}` {why}", file.path.display()));
            Err(error.hint(format!(
                "choose another name with --context, or run `kubectl config delete-{kind} {name}`"
            )))
        };
        if let Some((file, _)) = find("cluster", cluster_name).filter(|(_, old)| !shares_a_ca(old, cluster)) {
            return refuse(file, "cluster", cluster_name, "that does not hold this cluster's CA");
        }
        let is_ours = |context: &Value| context["cluster"] == **cluster_name && context["user"] == **name;
        if let Some((file, _)) = find("context", name).filter(|(_, old)| !is_ours(old)) {
            return refuse(file, "context", name, "for another cluster or user");
        }
        // Only a certificate that nothing but this cluster uses can be had again from here.
        let mut contexts =
            files.iter().flat_map(|file| items(&file.config["contexts"])).map(|entry| &entry["context"]);
        let is_shared = contexts.any(|context| context["user"] == **name && !is_ours(context));
        let is_certificate = |user: &Value| {
            user.as_object().is_some_and(|user| user.keys().all(|key| CREDENTIALS.contains(&key.as_str())))
        };
        match find("user", name) {
            Some((file, old)) if is_shared || !is_certificate(old) || find("context", name).is_none() => {
                refuse(file, "user", name, "with other credentials")
            }
            _ => Ok(()),
        }
    }

    /// Edits the entry of this name, which is null if it is new. Returns its file's index.
    fn edit(&self, files: &mut [File], kind: &str, name: &str, edit: impl FnOnce(&mut Value)) -> usize {
        let index = files.iter().position(|file| file.position(kind, name).is_some()).unwrap_or(self.home());
        let (position, list) =
            (files[index].position(kind, name), &mut files[index].config[format!("{kind}s")]);
        let mut entries: Vec<Value> = items(list).cloned().collect();
        let position = position.unwrap_or_else(|| {
            entries.push(json!({"name": name}));
            entries.len() - 1
        });
        edit(&mut entries[position][kind]);
        *list = entries.into();
        index
    }

    /// `config` has one cluster and one user.
    pub fn write(&self, config: &Value) -> Result<Merged> {
        let (cluster, names, home) = (&config["clusters"][0]["cluster"], &self.names, self.home());
        let holds_ours = |file: &File| {
            let entries = [("cluster", &names.cluster), ("user", &names.user), ("context", &names.user)];
            entries.iter().any(|(kind, name)| file.position(kind, name).is_some())
        };
        let files = self.read()?;
        let written = files.iter().enumerate().filter(|(index, file)| *index == home || holds_ours(file));
        let _locks = written.map(|(_, file)| lock(&file.path)).collect::<Result<Vec<_>>>()?;
        let mut files = self.read()?;
        self.check_in(&files, cluster)?;

        let mut server = Value::Null;
        self.edit(&mut files, "cluster", &names.cluster, |entry| {
            if entry.is_null() {
                *entry = cluster.clone();
            }
            let keys = WAY.into_iter().filter(|_| self.sets_address).chain([CA]);
            json_patch::merge(entry, &keys.map(|key| (key, cluster[key].clone())).collect());
            server = entry["server"].clone();
        });
        let with_key =
            self.edit(&mut files, "user", &names.user, |entry| *entry = config["users"][0]["user"].clone());
        self.edit(&mut files, "context", &names.user, |entry| {
            json_patch::merge(entry, &json!({"cluster": names.cluster, "user": names.user}));
        });
        if files.iter().all(|file| file.config["current-context"].as_str().is_none_or(str::is_empty)) {
            files[home].config["current-context"] = names.user.as_str().into();
        }

        let mut warnings = Vec::new();
        for file in files.iter().filter(|file| file.config != file.before) {
            warnings.extend(file.write()?);
        }
        if server != cluster["server"] {
            let warning =
                Diagnostic::new(format!("the cluster `{}` keeps its server {server}", names.cluster));
            warnings.push(warning.hint("--server replaces it"));
        }
        Ok(Merged {
            path: files[with_key].path.display().to_string(),
            server,
            context: names.user.clone(),
            warnings,
        })
    }
}

/// While a CA is replaced, one of the two holds both.
fn shares_a_ca(one: &Value, other: &Value) -> bool {
    let [one, other] = [one, other].map(crate::operation::kubeconfig::trusted_by);
    one.iter().any(|ca| other.contains(ca))
}

#[cfg(test)]
mod tests;
