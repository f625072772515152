//! Other tools' words lead to kprov's.

use crate::project::Project;

#[test]
fn the_usual_words_lead_to_the_right_key() {
    for (written, meant) in [
        ("network.pod_cidr", "`network.pod_subnets`"),
        ("cluster.serviceSubnet", "`network.service_subnets`"),
        ("network.cni", "`network.plugin`"),
        ("cluster.vip", "`cluster.virtual_ip`"),
        ("cluster.api_server.extra_args", "`args`"),
        ("all.kubelet.extraArgs", "`args`"),
        ("all.containerd.root", "`data_dir`"),
        ("cluster.imageRepository", "`image_repository`"),
        ("cluster.controlPlaneEndpoint", "`cluster.endpoint`"),
        ("cluster.pod_subnets", "`network.pod_subnets`"),
        ("hosts.w1.ip", "`address`"),
        ("hosts.w1.ansible_user", "`ssh.user`? It stands in [all]"),
        ("cluster.kube_proxy_mode", "`network.kube_proxy.mode`"),
        ("all.kube_proxy_scheduler", "`ipvs.scheduler` in a patch of `kube-proxy`"),
        ("extends", "`include`"),
    ] {
        Project::with(&format!("{written} = 'x'")).kprov("check").exits(2).says(meant);
    }
    for settings in ["hosts.w1.roles = ['master']", "roles.master.swap = 'keep'"] {
        Project::with(settings).kprov("check").exits(2).says("did you mean `control-plane`?");
    }
}
