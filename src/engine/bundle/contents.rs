//! What an inventory needs from elsewhere. The real kubeadm and Helm are run here to name the images.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::addon::{AddOn, Content, Source, object};
use crate::diagnostic::{Context, Diagnostic, Findings, Result};
use crate::document;
use crate::engine::supply::{self, Supplier, registry};
use crate::facts::bundle::{self, Bundle, Index};
use crate::facts::{Machine, Survey};
use crate::inventory::host::{Architecture, ContainerRuntime};
use crate::kubeadm::{config, etcd, images};
use crate::resource::change::Origin;
use crate::resource::images::full_name;
use crate::resource::payload::Blob;
use crate::resource::release::{Program, Release};
use crate::shell::Output;

pub struct Contents<'a> {
    survey: &'a Survey<'a>,
    /// By name, and then by pinned checksum, so that every host's pin is checked.
    programs: BTreeMap<String, BTreeMap<Option<String>, (Machine<'a>, Origin)>>,
    /// Manifests and charts.
    add_ons: BTreeMap<String, Blob>,
    kubeadm_images: Vec<String>,
    route: Vec<serde_json::Value>,
    pub images: BTreeSet<String>,
}

/// The images that are known without kubeadm or Helm, and that no local archive has.
fn plain_images(survey: &Survey, add_ons: &[AddOn]) -> BTreeSet<String> {
    let cluster = &survey.inventory.cluster;
    let sandboxes = survey.machines().filter_map(|machine| machine.host.containerd.sandbox_image.as_deref());
    let of_add_ons = add_ons.iter().flat_map(|add_on| {
        add_on
            .objects()
            .iter()
            .flat_map(object::images)
            .chain(add_on.settings.images.iter().map(|image| &**image))
    });
    let own = [Some(cluster.verify_image()), crate::resource::kube_vip::image(survey)];
    sandboxes.chain(of_add_ons).chain(own.iter().flatten().map(String::as_str)).map(full_name).collect()
}

fn is_archived(survey: &Survey, image: &str) -> bool {
    survey.archives.values().flatten().any(|archived| archived == image)
}

/// Refuses a bundle that was made for other settings. Its programs are checked host by host, with the plan.
pub fn check_complete(bundle: &Bundle, survey: &Survey, add_ons: &[AddOn], findings: &mut Findings) {
    for machine in survey
        .selected_machines()
        .filter(|machine| machine.runtime().is_some() && machine.running_runtime() == ContainerRuntime::CriO)
    {
        findings.error(
            Diagnostic::new("CRI-O cannot import a bundle's images")
                .hint("push them to a registry with `kprov bundle --push`, and use `sources.mirror`")
                .on(machine.name()),
        );
    }
    match images::settings(survey.inventory) {
        Ok(settings) if bundle.index.has_images_for(&settings) => {}
        Ok(settings) => findings.error(
            bundle
                .lacks("kubeadm's images for this inventory")
                .caused_by(format!("it was made for {}, not {settings}", bundle.index.kubeadm_settings)),
        ),
        Err(error) => findings.error(error),
    }
    let is_lacking = |image: &String| !bundle.index.images.contains_key(image) && !is_archived(survey, image);
    plain_images(survey, add_ons)
        .into_iter()
        .filter(is_lacking)
        .for_each(|image| findings.error(bundle.lacks(&image)));
}

/// A folder with the programs that run on the operator's machine.
struct Tools<'a> {
    folder: tempfile::TempDir,
    lead: Machine<'a>,
}

impl Tools<'_> {
    async fn get(&self, program: Program) -> Result<PathBuf> {
        let architecture = match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => Architecture::Amd64,
            ("linux", "aarch64") => Architecture::Arm64,
            _ => return Err(Diagnostic::new("`bundle` runs kubeadm, which needs Linux on amd64 or arm64")),
        };
        let (_, origin) = program.origin(self.lead, architecture)?;
        let (blob, path) =
            (supply::program(self.lead.host, &origin).await?, self.folder.path().join(program.name()));
        let unpack = || {
            if program == Program::Helm {
                tar::Archive::new(flate2::read::GzDecoder::new(blob.stretch.open()?))
                    .unpack(self.folder.path())?;
                return std::fs::rename(
                    self.folder.path().join(format!("linux-{}/helm", architecture.name())),
                    &path,
                );
            }
            std::io::copy(&mut blob.stretch.open()?, &mut std::fs::File::create(&path)?)?;
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755))
        };
        unpack().context(format!("cannot unpack {}", program.name())).map(|()| path)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).context(format!("cannot write {}", path.display())).map(|()| path)
    }

    fn run(&self, command: &mut Command, failed: &str) -> Result<String> {
        // The operator's own clusters and Helm settings have no part in this.
        let ran = command.env_clear().env("HOME", self.folder.path()).output().context(failed)?;
        let output =
            Output { status: ran.status.code().unwrap_or(255), stdout: ran.stdout, stderr: ran.stderr };
        output.or_fail_quietly(failed).map(|output| output.text())
    }

    async fn kubeadm_images(&self) -> Result<Vec<String>> {
        let inventory = self.lead.inventory;
        let config =
            self.put("kubeadm.yaml", document::to_yaml(&config::cluster_with_local_etcd(inventory, &[])?)?)?;
        let mut list = Command::new(self.get(Program::Kubeadm).await?);
        let listed = self.run(
            list.args(["config", "images", "list", "--config"]).arg(config),
            "kubeadm lists no images",
        )?;
        Ok(listed
            .lines()
            .filter(|image| !images::is_of_skipped_add_on(inventory, image))
            .map(full_name)
            .collect())
    }

    fn chart_images(&self, helm: &Path, add_on: &AddOn) -> Result<Vec<String>> {
        let chart = match (&add_on.source, &add_on.content) {
            (Source::LocalChart(path), _) => path.clone(),
            (_, Content::Chart { archive, .. }) => self.put("chart.tgz", archive)?,
            _ => return Ok(Vec::new()),
        };
        let mut render = Command::new(helm);
        render.args(["template", &add_on.name]).arg(chart).args([
            "--skip-tests",
            "--namespace",
            &add_on.namespace,
        ]);
        render.arg(format!("--kube-version={}", self.lead.inventory.cluster.kubernetes));
        render.arg("--values").arg(self.put("values.json", add_on.values.to_string())?);
        let objects =
            document::from_manifest(&self.run(&mut render, "Helm cannot render the chart")?, &add_on.name)?;
        Ok(objects.iter().flat_map(object::images).map(full_name).collect())
    }
}

impl<'a> Contents<'a> {
    pub async fn list(survey: &'a Survey<'a>, mut add_ons: Vec<AddOn>) -> Result<Self> {
        let supplier = Supplier::new(&survey.inventory.shared, None);
        supplier.load(&mut add_ons).await.into_iter().next().map_or(Ok(()), Err)?;
        let mut programs: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for machine in survey.machines() {
            for program in
                Program::ALL.into_iter().filter(|program| Release::new(machine, *program).is_some())
            {
                let (name, origin) = program.origin(machine, machine.architecture())?;
                let pinned = origin.pinned_checksum().map(String::from);
                programs.entry(name).or_default().insert(pinned, (machine, origin));
            }
        }
        let lead = survey.machine(survey.lead).ok_or_else(|| Diagnostic::new("no control plane"))?;
        let permissions = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .permissions(permissions)
            .tempdir()
            .context("cannot make a temporary folder")?;
        let tools = Tools { folder, lead };
        let kubeadm_images = tools.kubeadm_images().await?;
        let mut images = plain_images(survey, &add_ons);
        images.extend(kubeadm_images.iter().cloned());
        if add_ons.iter().any(AddOn::is_chart) {
            let helm = tools.get(Program::Helm).await?;
            for add_on in add_ons.iter().filter(|add_on| add_on.is_chart()) {
                images.extend(tools.chart_images(&helm, add_on).map_err(|error| add_on.blame(error))?);
            }
        }
        images.retain(|image| !is_archived(survey, image));
        Ok(Self {
            survey,
            programs,
            add_ons: supplier.taken.take(),
            kubeadm_images,
            route: Vec::new(),
            images,
        })
    }

    /// Adds what a stop on an upgrade's way needs.
    pub fn add_stop(&mut self, stop: Self) -> Result<()> {
        self.route.push(images::settings(stop.survey.inventory)?);
        let is_of_version = |name: &String| {
            ["dl.k8s.io/", "storage.googleapis.com/cri-o/"].iter().any(|start| name.starts_with(start))
        };
        self.programs.extend(stop.programs.into_iter().filter(|(name, _)| is_of_version(name)));
        self.add_ons.extend(stop.add_ons);
        self.images.extend(stop.images);
        self.kubeadm_images.extend(stop.kubeadm_images);
        Ok(())
    }

    /// Adds the patches that etcd's pods must run on their way from the Kubernetes of this minor.
    pub fn add_etcd_patches(&mut self, from: u32) {
        let is_etcds = |image: &&String| image.contains("/etcd:");
        let Some(last) = self.kubeadm_images.iter().find(is_etcds).cloned() else { return };
        let minors =
            etcd::version::kubeadms_minor(from)..etcd::version::of_image(&last).unwrap_or_default().minor;
        for image in
            minors.filter_map(etcd::version::advised).map(|patch| etcd::patch::image_at(&last, patch))
        {
            self.images.extend((!is_archived(self.survey, &image)).then(|| image.clone()));
            self.kubeadm_images.push(image);
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.programs.keys().chain(self.add_ons.keys())
    }

    pub fn architectures(&self) -> BTreeSet<Architecture> {
        self.survey.machines().map(|machine| machine.architecture()).collect()
    }

    /// Downloads what the cache lacks, and tells each thing's name first.
    pub async fn gather(&self, packages: &[PathBuf], tell: impl Fn(&str)) -> Result<(Index, Vec<Blob>)> {
        let inventory = self.survey.inventory;
        let mut files = self.add_ons.clone();
        for (name, origins) in &self.programs {
            tell(name);
            for (machine, origin) in origins.values() {
                let blob = supply::program(machine.host, origin).await?;
                if files.insert(name.clone(), blob.clone()).is_some_and(|other| other.sha256 != blob.sha256) {
                    return Err(Diagnostic::new(format!("the hosts want different files as {name}"))
                        .hint("a bundle holds one; give them the same entry in `sources.files`"));
                }
            }
        }
        let mut index = Index {
            format: bundle::FORMAT,
            kubeadm_settings: images::settings(inventory)?,
            kubeadm_images: self.kubeadm_images.clone(),
            route: self.route.clone(),
            files: files.iter().map(|(name, blob)| (name.clone(), blob.sha256.clone())).collect(),
            ..Index::default()
        };
        let mut blobs: Vec<Blob> = files.into_values().collect();
        for path in packages {
            let blob = supply::hash(path).await?;
            index.packages.insert(supply::file_name(&path.to_string_lossy()).into(), blob.sha256.clone());
            blobs.push(blob);
        }
        let architectures = &self.architectures();
        let pulls = stream::iter(&self.images).map(async |name| {
            tell(name);
            registry::image(&inventory.shared, name, architectures).await.map(|pulled| (name, pulled))
        });
        for (name, (image, parts)) in pulls.buffered(4).try_collect::<Vec<_>>().await? {
            let is_for = |machine: &Machine| images::is_needed_on(*machine, name, &self.kubeadm_images);
            // An add-on may be for some of the nodes only.
            let holds_cluster_state = self.kubeadm_images.contains(name) || image.platforms.is_empty();
            let mut needed = self.survey.machines().filter(is_for).map(|machine| machine.architecture());
            if let Some(lacking) =
                needed.find(|one| holds_cluster_state && !image.platforms.contains_key(one))
            {
                return Err(Diagnostic::new(format!("{name} has no image for {}", lacking.name()))
                    .hint("check each host's `architecture`"));
            }
            index.images.insert(name.clone(), image);
            blobs.extend(parts);
        }
        Ok((index, blobs))
    }
}
