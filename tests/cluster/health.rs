use crate::lab::Lab;
use crate::support::faults::{Patient, faults};
use crate::support::{KPROV, Ran, part, run};

impl Patient for Lab {
    fn on_host(&self, host: &str, script: &str) {
        self.on(if host == "cp1" { 1 } else { 2 }, script);
    }

    fn run_kprov(&self, words: &str) -> Ran {
        run(&mut self.command(words))
    }

    fn shell(&self, script: &str) -> Ran {
        run(self
            .outside("sh")
            .args(["-c", script])
            .env("KPROV", KPROV)
            .env("HOME", part("run"))
            .env("NO_PROXY", "*"))
    }
}

#[test]
fn doctor_names_and_fixes_each_fault_under_a_real_kubelet_and_systemd() {
    let lab = Lab::cluster();
    lab.kprov("etcd backup").exits(0);
    lab.kprov("doctor").exits(0);

    faults("lab").iter().for_each(|fault| fault.try_on(&lab));

    lab.kprov("verify").exits(0);
}
