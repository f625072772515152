"""Test hosts, and each tool's way to them."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import images
import work
from timing import KPROV, PARTS, PROJECT, Run, timed

RIG = PROJECT / "tests/rig/hosts"
PEERS = PARTS / "peers"
SSH_OPTIONS = f"-F none -i {PARTS}/key -o UserKnownHostsFile=known_hosts"
KUBERNETES = "1.34.3"
KUBECTL = "/usr/local/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf"
VERSIONS = dict(line.split("=") for line in (PARTS / "versions").read_text().split())
# The settings for the versions that the folders of releases have.
PROGRAM_VERSIONS = "".join(
    f'{key}.version = "{VERSIONS[name]}"\n'
    for key, name in {"containerd": "containerd2", "runc": "runc", "cni_plugins": "cni"}.items()
)


class Hosts:
    def __init__(self, folder: Path, count: int, settings: str, of_cluster: str) -> None:
        self.folder, self.settings, self.of_cluster = folder, settings, of_cluster
        self.addresses = {f"n{index}": f"192.0.2.{(index + 9) % 253 + 2}" for index in range(count)}
        self.key, self.known_hosts = f"{PARTS}/key", f"{folder}/known_hosts"

    def write_inventory(self, kubernetes: str) -> None:
        listed = "".join(
            f'hosts.{name} = {{ address = "{address}", roles = ["{"worker" if index else "control-plane"}"] }}\n'
            for index, (name, address) in enumerate(self.addresses.items())
        )
        (self.folder / "inventory.toml").write_text(
            f'cluster.name = "bench"\ncluster.kubernetes = "{kubernetes}"\n{self.of_cluster}{listed}'
            f'[all]\nssh = {{ user = "ops", key = "{self.key}", known_hosts = "{self.known_hosts}" }}\n{self.settings}'
        )

    def describe(self) -> None:
        self.write_inventory(KUBERNETES)
        # With a configuration to read, kprov runs `ssh -G` for each host, as it does for most people.
        (self.folder / ".ssh").mkdir()
        (self.folder / ".ssh/config").touch()
        named = {name: {"ansible_host": address} for name, address in self.addresses.items()}
        (self.folder / "hosts.json").write_text(json.dumps({"all": {"hosts": named}}))
        login = {
            "ssh_user": "ops",
            "ssh_key": self.key,
            "ssh_known_hosts_file": self.known_hosts,
            "ssh_config_file": "/dev/null",
        }
        pairs = [(name, login | {"ssh_hostname": address}) for name, address in self.addresses.items()]
        (self.folder / "hosts.py").write_text(f"hosts = {pairs!r}\n")

    def outside(self, *command: str | Path, says: str = "") -> Run:
        return timed([RIG, "outside", self.folder, *command], self.folder, says)

    def on(self, name: str, script: str) -> str:
        return subprocess.check_output([RIG, "run", self.folder, name, "sh", "-ec", script], text=True)

    def create(self, objects: Iterable[dict[str, object]]) -> None:
        texts = [json.dumps(one) for one in objects]
        command = [str(RIG), "run", str(self.folder), "n0", *KUBECTL.split(), "create", "--validate=false", "-f-"]
        with ThreadPoolExecutor(4) as pool:
            parts = ["\n".join(texts[start::4]).encode() for start in range(4)]
            list(pool.map(lambda part: subprocess.check_output(command, input=part), parts))

    def prepared(self) -> list[str]:
        return [self.on(name, work.RESULT) for name in self.addresses]

    def kprov(self, says: str = "") -> Run:
        return self.outside(KPROV, "run", "inventory.toml", "prepare.toml", says=says)

    def ansible(self, strategy: str) -> Run:
        """With every setting that the manuals of Ansible and Mitogen advise for speed."""
        plugins = next(PEERS.glob("lib/*/site-packages/ansible_mitogen/plugins/strategy"))
        (self.folder / "ansible.cfg").write_text(
            f"[defaults]\nforks = {len(self.addresses)}\nstrategy = {strategy}\nstrategy_plugins = {plugins}\n"
            f"remote_user = ops\nprivate_key_file = {PARTS}/key\ninterpreter_python = /usr/bin/python3\n"
            f"collections_path = {PEERS}\n[ssh_connection]\npipelining = True\n"
            "ssh_args = -F none -o ControlMaster=auto -o ControlPersist=60s -o PreferredAuthentications=publickey "
            f"-o UserKnownHostsFile={self.folder}/known_hosts\n"
        )
        return self.outside(PEERS / "bin/ansible-playbook", "-i", "hosts.json", "prepare.yml")

    def pyinfra(self) -> Run:
        """With -y it looks at each host once, and not first for a preview."""
        parallel = str(len(self.addresses))
        return self.outside(PEERS / "bin/pyinfra", "-y", "--sudo", "--parallel", parallel, "hosts.py", "prepare.py")

    def ssh(self, command: str) -> Run:
        each = f"printf '%s\\n' {' '.join(self.addresses.values())} | xargs -P 0 -I % ssh {SSH_OPTIONS} ops@% {command}"
        return self.outside("sh", "-c", each)

    def end_shared_connections(self) -> None:
        for socket in [*self.folder.glob(".ansible/cp/*"), *self.folder.glob("ssh-*")]:
            subprocess.run(["ssh", "-q", "-F", "none", "-S", socket, "-O", "exit", "any"], capture_output=True)


@contextmanager
def fresh(count: int, settings: str = "", of_cluster: str = "") -> Iterator[Hosts]:
    hosts = Hosts(Path(tempfile.mkdtemp()), count, settings, of_cluster)
    try:
        subprocess.run([RIG, "up", hosts.folder, *hosts.addresses], check=True)
        hosts.describe()
        work.write(hosts.folder)
        yield hosts
    finally:
        hosts.end_shared_connections()
        subprocess.run([RIG, "down", hosts.folder], check=True)
        shutil.rmtree(hosts.folder)


def for_cluster(
    workers: int, releases: Path, more_settings: str = "", more_of_cluster: str = ""
) -> AbstractContextManager[Hosts]:
    """Blank hosts for a control plane and its workers on the built-in network. Their kubelets run no add-on."""
    settings = f'sources.folder = "{releases}"\nimages.archives = ["images.tar"]\npreflight.ignore = ["cpus", "disk"]\n'
    of_cluster = (
        'cluster.image_repository = "rig.test"\ncluster.etcd.image_tag = "3.5.16-0"\ncluster.skip_phases = ["addon"]\n'
    )
    return fresh(1 + workers, settings + PROGRAM_VERSIONS + more_settings, of_cluster + more_of_cluster)


@contextmanager
def cluster(
    workers: int = 1, more_settings: str = "", joining: bool = True, more_of_cluster: str = ""
) -> Iterator[Hosts]:
    with for_cluster(workers, PARTS / "launchers", more_settings, more_of_cluster) as hosts:
        images.write(hosts.folder / "images.tar", KUBERNETES)
        hosts.outside(KPROV, "apply", "inventory.toml", "--limit", "*" if joining else "n0", says="passed verification")
        yield hosts
