//! What a seed stands for: a sequence of operations, each with a fault or an operator's slip.

use crate::trap::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Build,
    Edit,
    Add,
    Remove,
    Upgrade,
    SwitchEncryption,
    Renew,
    BackUp,
    Restore,
    ResetHost,
    RotateCas,
    RotateKey,
    SwitchAddOn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    None,
    /// At this remote step of the victim's.
    Midway(Fault, usize),
    DeadHost,
    FullDisk,
    /// It stays in the inventory for the next step too.
    FailingAddOn,
    FailingFlag,
    SwappedHosts,
    RenamedHost,
    MissingHost,
    WrongBackup,
    /// A colleague who has not pulled applies first.
    OldInventory,
    /// A manifest changes between `plan --out` and `apply --plan`.
    StalePlan,
    /// Only one API server runs.
    PeersDown,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub operation: Operation,
    pub trouble: Trouble,
    /// Each picks among whatever hosts, backups or edits there are by then.
    pub subject: usize,
    pub victim: usize,
}

/// From this seed on, add-ons come and go, and there are more kinds of trouble.
const WIDER: u64 = 2000;

/// SplitMix64, so that a seed means the same in every release of every crate.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn among<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn step(&mut self, operation: Operation, seed: u64) -> Step {
        use Trouble::*;
        let [kill, cut, crash] =
            [Fault::Kill, Fault::Cut, Fault::Crash].map(|fault| Midway(fault, 1 + self.below(30)));
        let anywhere = [None, kill, cut, crash, DeadHost, FullDisk, SwappedHosts, RenamedHost, MissingHost];
        let mut troubles = match operation {
            Operation::Build => vec![None, kill, cut, FailingAddOn],
            Operation::Edit | Operation::Upgrade | Operation::SwitchEncryption => {
                [&anywhere[..], &[FailingAddOn, FailingFlag, FailingFlag]].concat()
            }
            Operation::Restore => [&anywhere[..], &[kill, WrongBackup, WrongBackup]].concat(),
            _ => anywhere.into(),
        };
        if seed >= WIDER && operation != Operation::Build {
            let signal = Midway(Fault::Terminate, 1 + self.below(30));
            troubles.extend([signal, OldInventory, StalePlan, PeersDown].repeat(2));
        }
        Step { operation, trouble: self.among(&troubles), subject: self.below(60), victim: self.below(60) }
    }
}

/// The build, and `count` steps after it.
pub fn draw(seed: u64, count: usize) -> Vec<Step> {
    use Operation::*;
    let mut random = Random(seed);
    let mut steps = vec![random.step(Build, seed)];
    let mut operations =
        vec![Edit, Add, Remove, Upgrade, SwitchEncryption, Renew, BackUp, Restore, ResetHost];
    // Lower seeds keep the steps that they have always had.
    if seed >= 1000 {
        steps.push(random.step(if seed < WIDER { RotateCas } else { SwitchAddOn }, seed));
        operations.extend([RotateCas, RotateKey, RotateKey]);
    }
    if seed >= WIDER {
        operations.extend([SwitchAddOn, SwitchAddOn, Edit, RotateCas]);
    }
    while steps.len() <= count {
        let operation = random.among(&operations);
        steps.push(random.step(operation, seed));
    }
    steps
}
