//! The bytes to a server, by TCP, a bastion or a ProxyCommand, and the handshake over them.

use std::io::ErrorKind;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{self, Handle};
use russh::keys::{Algorithm, PublicKey, PublicKeyOrCertificate};
use russh::{ChannelOpenFailure, Preferred, cipher, kex};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::hop::Hop;
use super::host_keys::Presented;
use super::known_hosts::Known;
use crate::crypto;
use crate::diagnostic::{Diagnostic, Result};

/// The pauses between handshakes double.
const FIRST_PAUSE: Duration = Duration::from_millis(125);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const KEEPALIVE: Duration = Duration::from_secs(15);
const UNANSWERED_KEEPALIVES: u32 = 4;

pub type Connection = Handle<KeyRecorder>;

/// Lets the handshake finish. The key is judged next, where an answer can be waited for.
pub struct KeyRecorder(Arc<OnceLock<Presented>>);

impl client::Handler for KeyRecorder {
    type Error = russh::Error;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let (key, certificate) = match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.clone(), None),
            PublicKeyOrCertificate::Certificate(certificate) => {
                (PublicKey::from(certificate.public_key().clone()), Some(certificate.clone()))
            }
        };
        Ok(self.0.get_or_init(|| Presented { key: key.clone(), certificate }).key == key)
    }
}

fn config(known: &Known) -> client::Config {
    let standard = Preferred::default();
    let family =
        |algorithm: &Algorithm| if algorithm.clone().is_rsa() { "rsa".into() } else { algorithm.to_string() };
    let mut key_types = standard.key.to_vec();
    key_types
        .sort_by_key(|offered| known.keys.iter().all(|(key, _)| family(&key.algorithm()) != family(offered)));
    let certified = if known.authorities.is_empty() { Vec::new() } else { key_types.clone() };
    // Servers have AES in hardware, which makes uploads several times faster.
    let mut ciphers = standard.cipher.to_vec();
    ciphers.retain(|name| *name != cipher::AES_128_GCM);
    ciphers.insert(0, cipher::AES_128_GCM);
    // A FIPS host has no Curve25519, and would fall to the slow group exchange or to none.
    let mut exchanges = standard.kex.to_vec();
    let slow = exchanges.iter().position(|name| *name == kex::DH_GEX_SHA256).unwrap_or_default();
    exchanges.splice(slow..slow, [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521]);
    client::Config {
        keepalive_interval: Some(KEEPALIVE),
        keepalive_max: UNANSWERED_KEEPALIVES as usize,
        preferred: Preferred {
            key: key_types.into(),
            host_key_certificates: certified.into(),
            cipher: ciphers.into(),
            kex: exchanges.into(),
            ..standard
        },
        ..Default::default()
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// The command ends when its input does. What it says on stderr goes to `said`.
fn spawn_proxy(command: &str, said: watch::Sender<String>) -> std::io::Result<Box<dyn Stream>> {
    // Ctrl-C reaches it too, and a run that is asked to stop needs its connection to finish a restart.
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#"trap '' INT; exec "${SHELL:-/bin/sh}" -c "exec $0""#, command]).kill_on_drop(true);
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (Some(input), Some(output), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(ErrorKind::BrokenPipe.into());
    };
    tokio::spawn(async move {
        let mut lines = BufReader::new(errors).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            if !said.is_closed() {
                said.send_modify(|said| *said += &format!("{}\n", String::from_utf8_lossy(&line).trim_end()));
            }
        }
        drop(said);
        child.wait().await
    });
    Ok(Box::new(tokio::io::join(output, input)))
}

async fn open(
    hop: &Hop,
    through: Option<(&Hop, &Connection)>,
    said: watch::Sender<String>,
) -> Result<Box<dyn Stream>, String> {
    if let Some((bastion, connection)) = through {
        let tunnel = connection.channel_open_direct_tcpip(&hop.host, hop.port.into(), "127.0.0.1", 0).await;
        let why = match tunnel {
            Ok(channel) => return Ok(Box::new(channel.into_stream())),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => {
                "forbids forwarding to it; see AllowTcpForwarding and PermitOpen"
            }
            Err(russh::Error::ChannelOpenFailure(_)) => "cannot reach it",
            Err(_) => "has closed the connection",
        };
        return Err(format!("{} {why}", bastion.title()));
    }
    if let Some(command) = &hop.proxy_command {
        return spawn_proxy(command, said)
            .map_err(|error| format!("its ProxyCommand does not start: {error}"));
    }
    let socket =
        TcpStream::connect((hop.host.as_str(), hop.port)).await.map_err(|error| error.to_string())?;
    socket.set_nodelay(true).map_err(|error| error.to_string())?;
    Ok(Box::new(socket))
}

/// Whether the server hung up, as it does beyond MaxStartups.
fn was_dropped(error: &russh::Error, proxy_said: &str) -> bool {
    // A ProxyCommand is mostly ssh, which has no status of its own for a refusal.
    let says = |phrases: [&str; 2]| phrases.iter().any(|phrase| proxy_said.contains(phrase));
    matches!(error, russh::Error::IO(_) | russh::Error::Disconnect | russh::Error::HUP)
        && (proxy_said.is_empty() || says(["Connection closed", "Connection reset"]))
        && !says(["Permission denied", "verification failed"])
}

pub fn unreachable(hop: &Hop, cause: impl std::fmt::Display) -> Diagnostic {
    let hint = match hop.is_bastion {
        true => "check that it is up, and `ssh.bastion` or the ProxyJump",
        false => "check that the host is up, and its `address`, `ssh.host` and `ssh.port`",
    };
    Diagnostic::new(format!("cannot connect to {}", hop.title())).caused_by(cause).hint(hint)
}

pub fn too_slow(hop: &Hop, waited: Duration) -> Diagnostic {
    unreachable(hop, format!("no answer within {}", humantime::format_duration(waited)))
}

/// A server that is silent for as long as `patience` is given up.
pub async fn dial(
    hop: &Hop,
    through: Option<(&Hop, &Connection)>,
    known: &Known,
    patience: Duration,
) -> Result<(Connection, Presented)> {
    let (config, began, mut pause) = (Arc::new(config(known)), Instant::now(), FIRST_PAUSE);
    loop {
        let (presented, (teller, mut said)) = (Arc::new(OnceLock::new()), watch::channel(String::new()));
        let handshake = async {
            let stream = open(hop, through, teller).await.map_err(|cause| unreachable(hop, cause))?;
            // russh sends no keepalive while a write is stuck, as it is when a host freezes during an upload.
            let mut stream = TimeoutWriter::new(stream);
            stream.set_timeout(Some(KEEPALIVE * (UNANSWERED_KEEPALIVES + 1)));
            Ok::<_, Diagnostic>(
                client::connect_stream(config.clone(), Box::pin(stream), KeyRecorder(presented.clone()))
                    .await,
            )
        };
        let error = match timeout(patience, handshake).await {
            Err(_) => return Err(too_slow(hop, patience).quoting("its ProxyCommand", &said.borrow())),
            Ok(shaken) => match (shaken?, presented.get()) {
                (Ok(connection), Some(presented)) => return Ok((connection, presented.clone())),
                (Ok(_), None) => return Err(unreachable(hop, "it presented no host key")),
                (Err(error), _) => error,
            },
        };
        let _ = timeout(Duration::from_secs(1), said.wait_for(|_| false)).await;
        let said = said.borrow().clone();
        if !was_dropped(&error, &said) || began.elapsed() > hop.time_limit {
            return Err(unreachable(hop, error).quoting("its ProxyCommand", &said));
        }
        // Spread out, so that those who were dropped together do not come back together.
        let [luck] = crypto::random_bytes()?;
        sleep(pause.mul_f64(0.5 + f64::from(luck) / 255.0)).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_post_quantum_exchange_is_offered_first_and_the_slow_one_after_every_curve() {
        let offered = config(&Known::default()).preferred.kex;
        let place = |name| offered.iter().position(|one| *one == name).unwrap();

        let order =
            [kex::MLKEM768X25519_SHA256, kex::CURVE25519, kex::ECDH_SHA2_NISTP256, kex::DH_GEX_SHA256];
        assert!(order.map(place).is_sorted());
    }
}
