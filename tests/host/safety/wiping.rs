use crate::rig::Rig;

const INSTALL: &str = "apply --tags programs,containerd,import-images";

#[test]
fn reset_leaves_what_was_in_containerds_folder_before_kprov() {
    let rig = Rig::up(&["cp1"]);
    let theirs = "/var/lib/containerd/io.containerd.content.v1.content/theirs";
    rig.on("cp1", &format!("install -D /etc/hostname {theirs}"));
    rig.kprov(INSTALL).exits(0);

    rig.kprov("reset --all --yes").exits(0);

    rig.on("cp1", &format!("test -e {theirs}"));
}

#[test]
fn reset_leaves_the_images_of_dockers_namespace_and_podmans_volumes() {
    let rig = Rig::up(&["cp1"]);
    rig.kprov(INSTALL).exits(0);
    let volume = "/var/lib/containers/storage/volumes/orders/_data/rows";
    // CRI-O cannot be had here, so the host only has kprov's record of it.
    let as_if_crio = "echo /usr/local/lib/cri-o/crio >>/var/lib/kprov/owned";
    rig.on("cp1", &format!("install -D /etc/hostname {volume}; {as_if_crio}"));
    // Without --local, ctr now and then exits before it has written the whole archive.
    rig.on("cp1", "ctr -n k8s.io images export --local - rig.test/pause:other | ctr -n moby images import -");

    rig.kprov("reset --all --yes").exits(0);

    rig.on("cp1", &format!("test -e {volume}; ls /var/lib/containerd/*content*/blobs/sha256/*"));
}
