//! Each set-up is tried with `ssh` and with kprov, which must both get in or both be refused.

use std::fs;
use std::process::Command;

use crate::rig::Rig;
use crate::support::{KPROV, part, run};

/// Follows each case's own lines, which win.
const COMMON: &str = "Match all
    User ops
    UserKnownHostsFile FOLDER/known
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
    NumberOfPasswordPrompts 1
Host target
    HostName 192.0.2.11
Host near
    HostName 192.0.2.12
    IdentityFile FOLDER/ed25519
Host far
    HostName 192.0.2.13
    Port 2201
    IdentityFile FOLDER/ed25519";

const KEYS: &str = r#"for type in ed25519 ecdsa rsa; do
    [ $type = rsa ] && bits=2048 || bits=256
    ssh-keygen -q -t $type -b $bits -N '' -f $type
    cp $type locked-$type
    ssh-keygen -q -p -a 1 -N 'open sesame' -f locked-$type
done
cp rsa locked-pem
ssh-keygen -q -p -m PEM -N 'open sesame' -f locked-pem
for name in ca stranger stranger2 stranger3 signed; do ssh-keygen -q -t ed25519 -N '' -f $name; done
ssh-keygen -q -s ca -I test -n ops signed.pub
sign() { cp $1.pub $2.pub; name=$2; shift 2; ssh-keygen -q -s ca -I test "$@" $name.pub; }
sign rsa signed-rsa -n ops
sign stranger expired -n ops -V -2d:-1d
sign host good-host -h -n 192.0.2.11
sign host expired-host -h -n 192.0.2.11 -V -2d:-1d
sign host other-host -h -n 192.0.2.99
ssh-keygen -q -k -f host.krl host.pub
ssh-keygen -q -k -f ca.krl ca.pub
cp ed25519 ops@192.0.2.11
echo "IdentityFile $PWD/ed25519" >included
printf '#!/bin/sh\necho "$ANSWER"\n' >askpass
chmod +x askpass
sed 's/^[^ ]*/&,[&]:*/' known_hosts >all
cp known_hosts hashed
ssh-keygen -Hf hashed"#;

const SERVERS: [(&str, u16, &str); 10] = [
    ("w2", 2201, "-o AllowUsers=*@192.0.2.12"),
    ("cp1", 2201, "-o AllowUsers=*@192.0.2.13"),
    ("cp1", 2202, "-o PasswordAuthentication=yes"),
    ("cp1", 2203, "-o TrustedUserCAKeys=/keys/ca.pub -o AuthorizedKeysFile=none"),
    ("cp1", 2204, "-o HostCertificate=/keys/good-host-cert.pub"),
    ("cp1", 2205, "-o HostCertificate=/keys/expired-host-cert.pub"),
    ("cp1", 2206, "-o HostCertificate=/keys/other-host-cert.pub"),
    ("cp1", 2207, "-o MaxAuthTries=2"),
    ("cp1", 2208, "-o PasswordAuthentication=yes -o AuthenticationMethods=publickey,password"),
    ("cp1", 2209, "-o UsePAM=yes -o KbdInteractiveAuthentication=yes"),
];

struct Bench(Rig);

/// `config` has its lines parted by `;`. Unless it names a key, the usual one is offered.
#[derive(Clone, Copy)]
struct Case {
    config: &'static str,
    /// A shell line that prints known_hosts.
    known: &'static str,
    /// What the operator types.
    answer: &'static str,
    /// The files that ssh-agent holds.
    agent: &'static str,
}

fn case(config: &'static str) -> Case {
    Case { config, known: "cat all", answer: "", agent: "" }
}

impl Bench {
    fn new() -> Self {
        let rig = Rig::up(&["cp1", "w1", "w2"]);
        fs::write(rig.path("host.pub"), rig.on("cp1", "cat /etc/ssh/ssh_host_ed25519_key.pub")).unwrap();
        run(Command::new("sh").args(["-ec", KEYS]).current_dir(rig.path(""))).exits(0);
        let read = |name: &str| fs::read_to_string(rig.path(name)).unwrap();
        let accepted = ["ed25519.pub", "ecdsa.pub", "rsa.pub"].map(read).concat();
        for host in ["cp1", "w1", "w2"] {
            rig.on(host, &format!("echo '{accepted}' | tee /home/*/.ssh/authorized_keys"));
        }
        for name in ["ca.pub", "good-host-cert.pub", "expired-host-cert.pub", "other-host-cert.pub"] {
            rig.on("cp1", &format!("mkdir -p /keys; echo '{}' >/keys/{name}", read(name)));
        }
        let pam = "printf '%s required pam_unix.so nodelay\\n' auth account session >/etc/pam.d/sshd";
        rig.on("cp1", pam);
        SERVERS.iter().for_each(|(host, port, options)| rig.serve_ssh(host, *port, options));
        let inventory = "cluster = { name = 'test', kubernetes = '1.34.3' }
            hosts.cp1 = { ssh.host = 'target', roles = ['control-plane'] }";
        fs::write(rig.path("inventory.toml"), inventory).unwrap();
        Self(rig)
    }

    fn judge(&self, gets_in: bool, cases: &[Case]) {
        let mut disagreements = String::new();
        for Case { config, known, answer, agent } in cases {
            let key = if config.contains("Identit") || config.contains("Include") {
                ""
            } else {
                "IdentityFile FOLDER/ed25519"
            };
            let text = format!("Host target\n{key}\n{}\n{COMMON}\n", config.replace(';', "\n"));
            fs::write(self.0.path("config"), text.replace("FOLDER/", self.0.path("").to_str().unwrap()))
                .unwrap();
            for line in ["ssh -F config target", r#""$0" exec inventory.toml --ssh-config config --"#] {
                let script = format!(
                    "{{ {known}; }} >known; for key in {agent}; do ssh-add -q $key; done; {line} hostname"
                );
                let mut command = self.0.outside("ssh-agent");
                command.args(["sh", "-ec", &script, KPROV]).env("ANSWER", answer);
                let ran = run(command
                    .env("SSH_ASKPASS", self.0.path("askpass"))
                    .env("SSH_ASKPASS_REQUIRE", "force"));
                let is_refusal = ran.status == if line.starts_with("ssh") { 255 } else { 1 };
                if if gets_in { ran.status != 0 || !ran.stdout.ends_with("cp1\n") } else { !is_refusal } {
                    disagreements +=
                        &format!("{line} with {config:?}, {known:?}, {agent:?}:\n{}\n", ran.all());
                }
            }
        }
        assert!(disagreements.is_empty(), "{disagreements}");
    }
}

const AUTHORITY: &str = "echo @cert-authority '*' $(cat ca.pub)";
const STRANGERS: &str = "stranger stranger2 stranger3";

#[test]
fn kprov_gets_in_wherever_ssh_does() {
    let typing = |answer, config| Case { answer, ..case(config) };
    let knowing = |known, config| Case { known, ..case(config) };
    let holding = |agent, config| Case { agent, ..case(config) };
    Bench::new().judge(
        true,
        &[
            case("RevokedHostKeys FOLDER/ca.pub; IdentityFile FOLDER/ed25519"),
            case("RevokedHostKeys FOLDER/ca.krl; IdentityFile FOLDER/ed25519"),
            case(""),
            case("Include FOLDER/included"),
            case("Match originalhost target exec true; IdentityFile FOLDER/ed25519"),
            case("IdentityFile FOLDER/%r@%h"),
            case("IdentityFile FOLDER/missing; IdentityFile FOLDER/stranger; IdentityFile FOLDER/ecdsa"),
            case("IdentityFile FOLDER/rsa"),
            case("Port 2201; ProxyJump near,far"),
            case("Port 2201; ProxyJump ops@far:2201; Host far; ProxyJump near"),
            case("Port 2201; ProxyCommand ssh -F FOLDER/config -J near -W %h:%p far"),
            typing("open sesame", "IdentityFile FOLDER/locked-ed25519"),
            typing("open sesame", "IdentityFile FOLDER/locked-ecdsa"),
            typing("open sesame", "IdentityFile FOLDER/locked-rsa"),
            typing("open sesame", "IdentityFile FOLDER/locked-pem"),
            holding("ecdsa", "IdentityFile FOLDER/missing"),
            holding("ed25519", "IdentityFile FOLDER/locked-ed25519; IdentitiesOnly yes"),
            holding("stranger stranger2 rsa", "Port 2207; IdentityFile FOLDER/rsa.pub; IdentitiesOnly yes"),
            holding(STRANGERS, "Port 2207; IdentityFile FOLDER/ed25519; IdentitiesOnly yes"),
            case("Port 2203; IdentityFile FOLDER/signed"),
            case("Port 2203; IdentityFile FOLDER/rsa; CertificateFile FOLDER/signed-rsa-cert.pub"),
            holding("signed", "Port 2203"),
            holding("rsa", "Port 2203; CertificateFile FOLDER/signed-rsa-cert.pub"),
            typing("correct horse", "Port 2202; User guarded; PubkeyAuthentication no"),
            typing("correct horse", "Port 2209; User guarded; IdentityFile FOLDER/stranger"),
            typing("correct horse", "Port 2208; User guarded"),
            knowing("cat hashed", ""),
            knowing("echo '192.0.2.?1,!*.21' $(cat host.pub)", ""),
            knowing("echo '[192.0.2.11]:2202' $(cat host.pub)", "Port 2202"),
            knowing("cat known_hosts", "Port 2202"),
            knowing("echo pet $(cat host.pub)", "Port 2202; HostKeyAlias pet"),
            knowing(AUTHORITY, "Port 2204"),
            knowing("cat all; echo @cert-authority '*' $(cat ca.pub)", "Port 2205"),
            knowing("true", "StrictHostKeyChecking accept-new"),
            knowing("true", "StrictHostKeyChecking no; UserKnownHostsFile /dev/null"),
        ],
    );
}

#[test]
fn kprov_is_refused_wherever_ssh_is() {
    let typing = |answer, config| Case { answer, ..case(config) };
    let knowing = |known, config| Case { known, ..case(config) };
    Bench::new().judge(
        false,
        &[
            case("IdentityFile FOLDER/stranger"),
            case("Match originalhost target exec false; IdentityFile FOLDER/ed25519"),
            case("NoSuchKeyword yes"),
            case("Port 2201"),
            case("Port 2201; ProxyJump near"),
            case("Port 2201; ProxyJump far"),
            case("ProxyCommand ssh -F FOLDER/config -W %h:%p far"),
            typing("wrong", "IdentityFile FOLDER/locked-ed25519"),
            typing("open sesame", "IdentityFile FOLDER/locked-ed25519; BatchMode yes"),
            Case { agent: "ecdsa", ..case("IdentityFile FOLDER/stranger; IdentitiesOnly yes") },
            Case { agent: "ecdsa", ..case("IdentityAgent none") },
            case("Port 2203"),
            case("Port 2203; IdentityFile FOLDER/stranger; CertificateFile FOLDER/expired-cert.pub"),
            case("Port 2203; IdentityFile FOLDER/signed; User guarded"),
            typing("wrong", "Port 2202; User guarded; PubkeyAuthentication no"),
            typing("wrong", "Port 2209; User guarded; PubkeyAuthentication no"),
            typing(
                "correct horse",
                "Port 2202; User guarded; PubkeyAuthentication no; PasswordAuthentication no",
            ),
            typing("correct horse", "Port 2208; User guarded; IdentityFile FOLDER/stranger"),
            knowing("true", ""),
            knowing("echo '192.0.2.*,!*.11' $(cat host.pub)", ""),
            knowing("echo '[192.0.2.11]:2202' $(cat host.pub)", ""),
            knowing("echo 192.0.2.11 $(cat stranger.pub)", "StrictHostKeyChecking accept-new"),
            knowing("grep -v 192.0.2.12 all", "ProxyJump near"),
            knowing("cat all; echo @revoked '*' $(cat host.pub)", ""),
            case("RevokedHostKeys FOLDER/host.pub; IdentityFile FOLDER/ed25519"),
            case("RevokedHostKeys FOLDER/host.krl; IdentityFile FOLDER/ed25519"),
            case("RevokedHostKeys FOLDER/absent; IdentityFile FOLDER/ed25519"),
            knowing(AUTHORITY, "Port 2204; RevokedHostKeys FOLDER/ca.krl"),
            knowing(AUTHORITY, "Port 2204; RevokedHostKeys FOLDER/ca.pub"),
            knowing(AUTHORITY, ""),
            knowing(AUTHORITY, "Port 2205"),
            knowing(AUTHORITY, "Port 2206"),
            knowing("echo @cert-authority '*' $(cat stranger.pub)", "Port 2204"),
            knowing(
                "for mark in @cert-authority @revoked; do echo $mark '*' $(cat ca.pub); done",
                "Port 2204",
            ),
        ],
    );
}

#[test]
fn the_configuration_in_the_home_folder_is_read_and_the_inventory_wins_over_it() {
    let rig = Rig::up(&["cp1"]);
    fs::create_dir(rig.path(".ssh")).unwrap();
    let config =
        format!("Host pet\nHostName 192.0.2.11\nUser guarded\nIdentityFile {}\n", part("key").display());
    fs::write(rig.path(".ssh/config"), config).unwrap();
    rig.set("hosts.cp1.ssh.host = 'pet'");
    rig.unset("/all/ssh", "key");

    rig.kprov("exec -- id -un").exits(0).says("cp1 | ops");
    rig.unset("/all/ssh", "user");
    rig.kprov("exec -- id -un").exits(0).says("cp1 | guarded");
    rig.kprov("exec --ssh-config missing -- true").exits(2).says("--ssh-config");
}
