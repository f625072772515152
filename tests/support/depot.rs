//! What a site downloads from: a web server, and a registry with a password and a private CA.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{eventually, in_project, part, run};

pub const WEB: &str = "http://192.0.2.1:8000";
pub const REGISTRY: &str = "192.0.2.1:5000";
pub const PROXY: &str = "http://192.0.2.1:3128";
pub const PASSWORD: &str = "s3cret-of-the-registry";

const MAKE_SECRETS: &str = r#"key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
openssl req -x509 $key -subj /CN=site -keyout ca.key -out ca.crt
openssl req -x509 $key -subj /CN=registry -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
    -addext subjectAltName=IP:192.0.2.1 -addext basicConstraints=CA:false
perl -e 'print "ops:", crypt($ARGV[0], q($2b$04$abcdefghijklmnopqrstuu)), "\n"' "$0" >passwords"#;

const REGISTRY_CONFIG: &str = "version: 0.1
storage: {filesystem: {rootdirectory: registry}}
http: {addr: '192.0.2.1:5000', tls: {certificate: tls.crt, key: tls.key}}
auth: {htpasswd: {realm: site, path: passwords}}";

pub struct Depot {
    pub folder: PathBuf,
    servers: Vec<Child>,
}

impl Depot {
    /// `outside` makes a command for the operator's side of the test's own network.
    pub fn up(folder: &Path, outside: impl Fn(&str) -> Command) -> Self {
        let folder = folder.join("depot");
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        run(Command::new("cp").arg("-as").arg(part("depot/mirror")).arg(folder.join("web"))).exits(0);
        run(Command::new("sh").args(["-ec", MAKE_SECRETS, PASSWORD]).current_dir(&folder)).exits(0);
        fs::write(folder.join("registry.yaml"), REGISTRY_CONFIG).unwrap();

        let mut depot = Self { folder, servers: Vec::new() };
        depot.start(
            outside("python3").args("-u -m http.server -d web -b 192.0.2.1 8000".split(' ')),
            "web",
            "Serving",
        );
        let registry = part("depot/bin/docker-registry");
        depot.start(
            outside(registry.to_str().unwrap()).args(["serve", "registry.yaml"]),
            "registry",
            "listening on",
        );
        depot
    }

    fn start(&mut self, command: &mut Command, name: &str, ready: &str) {
        let file = fs::File::create(self.folder.join(format!("{name}.log"))).unwrap();
        command.current_dir(&self.folder).stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        self.servers.push(command.spawn().unwrap());
        eventually(name, || self.log(name).contains(ready));
    }

    /// Starts a proxy that fails one request in three. Returns settings under which hosts take the programs, and the
    /// images of `upstream`, only through it.
    pub fn behind_flaky_proxy(&mut self, mut python: Command, upstream: &str) -> String {
        self.start(
            python.arg(in_project("tests/support/flaky_proxy.py")).env("PASSWORD", PASSWORD),
            "proxy",
            "Serving",
        );
        format!(
            "all.proxy.http = '{PROXY}'\nall.sources.mirror = 'http://mirror.test'\n\
             all.registries.'{upstream}'.mirrors = ['http://registry.test']\n"
        )
    }

    /// Settings under which `table` reaches the images of `upstream` through this registry.
    pub fn mirroring(&self, table: &str, upstream: &str) -> String {
        let ca = self.folder.join("ca.crt");
        format!(
            "{table}.registries.'{upstream}'.mirrors = ['https://{REGISTRY}']\n\
             {table}.registries.'{REGISTRY}' = {{ ca = {ca:?}, username = 'ops', password = '{PASSWORD}' }}\n"
        )
    }

    /// Writes an OCI archive's images straight into the registry's storage, without their registry's name.
    pub fn stock(&self, archive: &Path) {
        let (unpacked, storage) =
            (self.folder.join("unpacked"), self.folder.join("registry/docker/registry/v2"));
        tar::Archive::new(fs::File::open(archive).unwrap()).unpack(&unpacked).unwrap();
        let json = |path: PathBuf| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
        let place = |path: String| {
            fs::create_dir_all(storage.join(&path).parent().unwrap()).unwrap();
            storage.join(path)
        };
        for entry in json(unpacked.join("index.json"))["manifests"].as_array().unwrap() {
            let name = entry["annotations"].as_object().unwrap().values().next().unwrap().as_str().unwrap();
            let (path, tag) = name.split_once('/').unwrap().1.split_once(':').unwrap();
            let link = |below: &str, part: &Value| {
                let digest = part["digest"].as_str().unwrap();
                let sum = &digest["sha256:".len()..];
                let blob = unpacked.join("blobs/sha256").join(sum);
                let _ = fs::hard_link(&blob, place(format!("blobs/sha256/{}/{sum}/data", &sum[..2])));
                fs::write(place(format!("repositories/{path}/{}/link", below.replace("SUM", sum))), digest)
                    .unwrap();
                blob
            };
            link(&format!("_manifests/tags/{tag}/current"), entry);
            let manifest = json(link("_manifests/revisions/sha256/SUM", entry));
            for part in manifest["layers"].as_array().unwrap().iter().chain([&manifest["config"]]) {
                link("_layers/sha256/SUM", part);
            }
        }
        fs::remove_dir_all(unpacked).unwrap();
    }

    /// Packs a chart into the Helm repository at `WEB/charts`, and returns the package.
    pub fn publish(&self, chart: &Path) -> PathBuf {
        let repository = self.folder.join("web/charts");
        let helm = || Command::new(part("depot/bin/helm"));
        let said = run(helm().arg("package").arg(chart).arg("-d").arg(&repository)).exits(0).stdout;
        run(helm().args(["repo", "index"]).arg(&repository)).exits(0);
        said.trim().rsplit(' ').next().unwrap().into()
    }

    pub fn log(&self, server: &str) -> String {
        fs::read_to_string(self.folder.join(format!("{server}.log"))).unwrap()
    }
}

impl Drop for Depot {
    fn drop(&mut self) {
        for server in &mut self.servers {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}
