#!/usr/bin/env python3
"""Prints, as JSON, what kubespray's own templates give each node of an inventory.

Arguments: a checkout, the output of `ansible-inventory --list`, and a file of extra variables.
Ansible's own engine fills the templates. Only what the playbooks learn from a host is made up here.
"""

import ipaddress
import json
import sys
import tomllib
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar

Variables = dict[str, Any]

# From weakest to strongest: a role's own default wins over the shared one.
ROLES = [
    "kubespray?defaults",
    "download",
    "etcd*",
    "network_plugin/*",
    "container-engine/containerd*",
    "kubernetes-apps/ansible",
    "kubernetes/*",
]
SYSCTL_TASKS = [
    "kubernetes/preinstall/tasks/0080-system-configurations.yml",
    "kubernetes/node/tasks/main.yml",
]
OF_ONE_HOST = ["ansible_host", "ip", "access_ip", "etcd_member_name"]
# `kprov render` gives this to a host that leaves its address to be found out.
FOUND_ADDRESS = "203.0.113.254"


def text_of(path: Path) -> str:
    """The filters of the collection ansible.utils go by their short names here."""
    return path.read_text().replace("ansible.utils.", "")


def variables_in(paths: list[Path]) -> Variables:
    documents = [
        yaml.load(text_of(path).replace("!unsafe", ""), yaml.CSafeLoader)
        for path in paths
    ]
    return {
        name: value
        for document in documents
        for name, value in (document or {}).items()
    }


def ipaddr(value: str, query: str | int) -> str:
    if isinstance(query, int):
        network = ipaddress.ip_network(value, strict=False)
        return f"{network[query]}/{network.prefixlen}"
    return {"net": value, "address": value.split("/")[0]}[query]


class Filler(Templar):
    """Fills templates for one host. An inventory may be a stranger's, so lookups see only variables."""

    def __init__(self, variables: Variables) -> None:
        super().__init__(DataLoader(), variables=variables)
        self.environment.filters["ipaddr"] = ipaddr
        self.environment.filters["ipwrap"] = (
            lambda host: f"[{host}]" if ":" in host else host
        )

    def _lookup(self, name: str, /, *terms: Any, **options: Any) -> Any:
        name = name.removeprefix("ansible.builtin.")
        if name in ["vars", "varnames"]:
            return super()._lookup(name, *terms, **options)
        if name not in ["env", "template"]:
            raise AnsibleError(f"the lookup {name} is not run")
        return ""

    def value(self, expression: str) -> Any:
        return self.template("{{ " + expression + " }}")

    def file(self, path: Path) -> str:
        text = text_of(path)
        return str(self.template(text, convert_data=False, escape_backslashes=False))

    def having(self, **more: Any) -> "Filler":
        return Filler(self.available_variables | more)


def groups_in(listing: Variables) -> dict[str, list[str]]:
    def members(group: Variables) -> list[str]:
        below = [
            name
            for child in group.get("children", [])
            for name in members(listing.get(child, {}))
        ]
        return list(dict.fromkeys(group.get("hosts", []) + below))

    return {name: members(group) for name, group in listing.items() if name != "_meta"}


def facts(host: str, own: Variables) -> Variables:
    found = {"ansible_default_ipv4": {"address": FOUND_ADDRESS}}
    address = Filler(own | found).value(
        "ip | default(ansible_default_ipv4.address) if ipv4_stack | default(true) else ip6"
    )
    return found | {
        "inventory_hostname": host,
        "ansible_hostname": host,
        "ansible_os_family": "Debian",
        "ansible_distribution": "Debian",
        "ansible_architecture": "x86_64",
        "ansible_system": "Linux",
        "ansible_facts": {"os_family": "Debian", "architecture": "x86_64"},
        "main_ip": address,
        "main_ips": [address],
        "fallback_ip": FOUND_ADDRESS,
    }


def learnt(host: str, hostvars: Variables, groups: Variables) -> Variables:
    """What the playbooks work out before they fill a template."""
    members = [hostvars[name]["main_ip"] for name in groups.get("etcd", [])]
    return {
        "groups": groups,
        "group_names": [name for name, hosts in groups.items() if host in hosts],
        "hostvars": hostvars,
        "inventory_dir": "inventory",
        "fallback_ips": dict.fromkeys(hostvars, FOUND_ADDRESS),
        "kubelet_cgroup_driver": "systemd",
        "kubeadm_certificate_key": "a" * 64,
        "etcd_access_addresses": ",".join(
            "https://{{ '" + address + "' | ipwrap }}:2379" for address in members
        ),
        "etcd_events_access_addresses_semicolon": "https://192.0.2.11:2383",
        "apiserver_sans": [],
        "ssl_ca_dirs": [],
        "coredns_ordinal_suffix": "",
        "forwardTarget": "cluster",
        "upstreamForwardTarget": "upstream",
        "secondaryForwardTarget": "cluster",
        "fs_may_detach_mounts": {"stat": {"exists": False}},
        "sysctl_bridge_nf_call_iptables": {"rc": 0},
    }


def sysctls(roles: Path, host: Filler) -> Variables:
    """These have no template: each is a task, and a later one wins."""
    values = {}
    tasks = [
        yaml.load(text_of(roles / name), yaml.CSafeLoader) for name in SYSCTL_TASKS
    ]
    for task in [task for file in tasks for task in file]:
        module = task.get("sysctl") or task.get("ansible.posix.sysctl")
        loop = task.get("with_items", task.get("loop", [None]))
        if task.get("register") == "sysctl_settings":
            asked = host.having(**task["vars"]).template(loop)
            too_low = [{"item": item, "stdout": "0"} for item in asked]
            host = host.having(sysctl_settings={"results": too_low})
        when = task.get("when", [])
        conditions = when if isinstance(when, list) else [when]
        for item in host.template(loop) if module else []:
            turn = host.having(item=item)
            if all(turn.value(f"true if ({it}) else false") for it in conditions):
                values[turn.template(module["name"])] = turn.template(module["value"])
    return values


def containerd(roles: Path, host: Filler) -> Variables:
    if host.value("container_manager") != "containerd":
        return {}
    folder = roles / "container-engine/containerd/templates"
    older = folder / "config-v1.toml.j2"
    is_older = older.exists() and host.value("containerd_version is version('2', '<')")
    config = host.file(older if is_older else folder / "config.toml.j2")
    files = {
        item["prefix"]: host.having(item=item).file(folder / "hosts.toml.j2")
        for item in host.value("containerd_registries_mirrors | default([])")
        if "config_path" in config and (folder / "hosts.toml.j2").exists()
    }
    return {
        "containerd": tomllib.loads(config),
        "hosts_files": {name: tomllib.loads(text) for name, text in files.items()},
    }


def cluster_wide(roles: Path, host: Filler) -> Variables:
    def documents(template: str) -> list[Any]:
        return list(yaml.safe_load_all(host.file(roles / template)))

    is_new = int(host.value("kube_version").split(".")[1]) >= 31
    api = "v1beta4" if is_new else "v1beta3"
    result: Variables = {
        "kubeadm": documents(
            f"kubernetes/control-plane/templates/kubeadm-config.{api}.yaml.j2"
        )
    }
    apps = "kubernetes-apps/ansible/templates"
    if host.value("dns_mode") in ["coredns", "coredns_dual"]:
        result["coredns"] = documents(f"{apps}/coredns-config.yml.j2")[0]["data"]
        result["coredns_pods"] = documents(f"{apps}/coredns-deployment.yml.j2")[0]
        if host.value("enable_nodelocaldns | bool"):
            cache = documents(f"{apps}/nodelocaldns-config.yml.j2")[0]
            result["node_cache"] = cache["data"]["Corefile"]
    return result


def unlike_nodes(listing: Variables, groups: Variables) -> list[str]:
    """The first control plane, and one of each set of nodes that differ only in their addresses."""
    kinds: dict[str, str] = {}
    for name in groups["kube_control_plane"] + groups["k8s_cluster"]:
        own = listing["_meta"]["hostvars"].get(name, {})
        settings = {key: own[key] for key in own if key not in OF_ONE_HOST}
        memberships = [group for group, hosts in groups.items() if name in hosts]
        kinds.setdefault(json.dumps([memberships, settings]), name)
    return list(kinds.values())


def main(checkout: Path, listing: Variables, extra: Path) -> None:
    init_plugin_loader()
    roles = checkout / "roles"
    defaults = variables_in(
        [
            path
            for role in ROLES
            for path in sorted(roles.glob(f"{role}/defaults/**/*.y*ml"))
        ]
    )
    fixed = variables_in(sorted(roles.glob("kubespray?defaults/vars/**/*.y*ml")))
    groups, overrides = groups_in(listing), variables_in([extra])
    given, hostvars = {}, {}
    for name in groups["all"]:
        own = listing["_meta"]["hostvars"].get(name, {}) | fixed | overrides
        given[name] = own | facts(name, own)
        # Ansible would expand all of `hostvars` at each use, so it gets only plain text.
        hostvars[name] = {
            key: value
            for key, value in given[name].items()
            if isinstance(value, str) and "{" not in value
        }
    result: Variables = {}
    for name in unlike_nodes(listing, groups):
        host = Filler(defaults | given[name] | learnt(name, hostvars, groups))
        kubelet = roles / "kubernetes/node/templates/kubelet-config.v1beta1.yaml.j2"
        node = containerd(roles, host) | {
            "kubelet": yaml.safe_load(host.file(kubelet)),
            "sysctl": sysctls(roles, host),
        }
        if name == groups["kube_control_plane"][0]:
            node |= cluster_wide(roles, host)
        result[host.value("kube_override_hostname | lower")] = node
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    listed = json.loads(text_of(Path(sys.argv[2])))
    main(Path(sys.argv[1]), listed, Path(sys.argv[3]))
