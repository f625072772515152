"""The preparation that every tool is given, as one list, and in each tool's own words."""

import json
from dataclasses import dataclass
from pathlib import Path

PACKAGES = ["conntrack", "curl", "iproute2", "iptables", "kmod"]
UNIT = "[Service]\nExecStart=/usr/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
FOLDERS = [
    "/etc/kubernetes/manifests",
    "/etc/kubernetes/patches",
    "/etc/containerd/certs.d/registry.test",
    "/etc/cni/net.d",
    "/opt/cni/bin",
    "/var/lib/kubelet",
    "/var/log/kubernetes",
    "/etc/systemd/system/kubelet.service.d",
]
FILES = {
    "/etc/modules-load.d/kubernetes.conf": "overlay\nbr_netfilter\n",
    "/etc/containerd/config.toml": 'version = 3\n[plugins."io.containerd.cri.v1.images"]\nsnapshotter = "overlayfs"\n',
    "/etc/containerd/certs.d/registry.test/hosts.toml": 'server = "https://registry.test"\n',
    "/etc/crictl.yaml": "runtime-endpoint: unix:///run/containerd/containerd.sock\n",
    "/etc/security/limits.d/kubernetes.conf": "* soft nofile 1048576\n",
    "/etc/profile.d/kubernetes.sh": "export KUBECONFIG=/etc/kubernetes/admin.conf\n",
    "/etc/kubernetes/audit.yaml": "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n",
    "/etc/systemd/system/runtime.service": UNIT,
    "/etc/systemd/system/kubelet.service.d/10-limits.conf": "[Service]\nCPUAccounting=true\n",
}
# NAME stands for the host's.
TEMPLATES = {
    "/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--hostname-override=NAME\n",
    "/etc/kubernetes/kubeadm.yaml": "kind: JoinConfiguration\nnodeRegistration:\n  name: NAME\n",
    "/etc/kubernetes/patches/kubeletconfiguration.yaml": "providerID: bench://NAME\n",
    "/etc/cni/net.d/10-bridge.conflist": '{"cniVersion": "1.0.0", "name": "NAME", "plugins": []}\n',
    "/etc/motd": "NAME is a Kubernetes node.\n",
}
SYSCTLS = {
    "net.ipv4.ip_forward": "1",
    "net.ipv4.conf.all.rp_filter": "2",
    "net.ipv4.ip_local_reserved_ports": "30000-32767",
    "net.core.somaxconn": "8192",
}
COMMANDS = {
    "/etc/kubernetes/kernel": "uname -r >/etc/kubernetes/kernel",
    "/var/lib/kubelet/arch": "uname -m >/var/lib/kubelet/arch",
}
# Prints what a host has of all this, for comparing the tools.
RESULT = (
    f"stat -c '%a %n' {' '.join([*FOLDERS, *FILES, *TEMPLATES])}; cat {' '.join([*FILES, *TEMPLATES, *COMMANDS])}; "
    f"sysctl {' '.join(SYSCTLS)}; systemctl is-active runtime; systemctl is-enabled runtime"
)


@dataclass
class Task:
    kprov: dict[str, object]
    ansible: dict[str, object]
    pyinfra: str


def file_task(folder: Path, path: str, text: str) -> Task:
    source = folder / path.replace("/", "_")
    source.write_text(text)
    return Task(
        {"kind": "file", "path": path, "source": str(source), "mode": "0644"},
        {"copy": {"dest": path, "src": str(source), "mode": "0644"}},
        f"files.put(src={str(source)!r}, dest={path!r}, mode='644', create_remote_dir=False)",
    )


def template_task(folder: Path, path: str, text: str) -> Task:
    sources = {}
    for variable in ("host.name", "inventory_hostname"):
        source = folder / f"{path.replace('/', '_')}.{variable}.j2"
        source.write_text(text.replace("NAME", "{{ " + variable + " }}"))
        sources[variable] = str(source)
    return Task(
        {"kind": "template", "path": path, "source": sources["host.name"], "mode": "0644"},
        {"template": {"dest": path, "src": sources["inventory_hostname"], "mode": "0644"}},
        f"files.template(src={sources['host.name']!r}, dest={path!r}, mode='644', create_remote_dir=False)",
    )


def tasks(folder: Path, more_files: int) -> list[Task]:
    files = FILES | {f"/etc/kubernetes/more-{number}": f"{number}\n" for number in range(more_files)}
    return [
        Task(
            {"kind": "package", "names": PACKAGES},
            # Ansible's apt module needs python3-apt, which the hosts lack. This is cheaper than the module.
            {"command": f"dpkg-query --status {' '.join(PACKAGES)}", "changed_when": False},
            f"apt.packages(packages={PACKAGES!r})",
        ),
        *(
            Task(
                {"kind": "file", "path": path, "state": "directory", "mode": "0750"},
                {"file": {"path": path, "state": "directory", "mode": "0750"}},
                f"files.directory(path={path!r}, mode='750')",
            )
            for path in FOLDERS
        ),
        *(file_task(folder, path, text) for path, text in files.items()),
        *(template_task(folder, path, text) for path, text in TEMPLATES.items()),
        *(
            Task(
                {"kind": "sysctl", "values": {key: value}},
                {"ansible.posix.sysctl": {"name": key, "value": value, "sysctl_set": True, "reload": False}},
                f"server.sysctl(key={key!r}, value={value!r}, persist=True)",
            )
            for key, value in SYSCTLS.items()
        ),
        *(
            Task(
                {"kind": "command", "run": command, "creates": path},
                {"shell": {"cmd": command, "creates": path}},
                f"host.get_fact(File, path={path!r}) or server.shell(commands=[{command!r}])",
            )
            for path, command in COMMANDS.items()
        ),
        Task(
            {"kind": "service", "name": "runtime", "state": "started", "enabled": True},
            {"systemd_service": {"name": "runtime", "state": "started", "enabled": True}},
            "systemd.service(service='runtime.service', running=True, enabled=True)",
        ),
    ]


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)


def write(folder: Path, more_files: int = 0) -> int:
    """Writes prepare.toml, prepare.yml and prepare.py, and returns the number of tasks."""
    listed = tasks(folder, more_files)
    (folder / "prepare.toml").write_text(
        "".join(f'[[tasks]]\nname = "t{number}"\nresource = {toml(task.kprov)}\n' for number, task in enumerate(listed))
    )
    play = {"hosts": "all", "become": True, "gather_facts": False, "tasks": [task.ansible for task in listed]}
    (folder / "prepare.yml").write_text(json.dumps([play]))
    imports = [
        "from pyinfra import host",
        "from pyinfra.facts.files import File",
        "from pyinfra.operations import apt, files, server, systemd",
    ]
    (folder / "prepare.py").write_text("\n".join([*imports, *(task.pyinfra for task in listed)]))
    return len(listed)
