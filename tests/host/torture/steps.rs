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
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub operation: Operation,
    pub trouble: Trouble,
    /// Each picks among whatever hosts, backups or edits there are by then.
    pub subject: usize,
    pub victim: usize,
}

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

    fn step(&mut self, operation: Operation) -> Step {
        use Trouble::*;
        let [kill, cut, crash] =
            [Fault::Kill, Fault::Cut, Fault::Crash].map(|fault| Midway(fault, 1 + self.below(30)));
        let anywhere = [None, kill, cut, crash, DeadHost, FullDisk, SwappedHosts, RenamedHost, MissingHost];
        let troubles = match operation {
            Operation::Build => vec![None, kill, cut, FailingAddOn],
            Operation::Edit | Operation::Upgrade | Operation::SwitchEncryption => {
                [&anywhere[..], &[FailingAddOn, FailingFlag, FailingFlag]].concat()
            }
            Operation::Restore => [&anywhere[..], &[kill, WrongBackup, WrongBackup]].concat(),
            _ => anywhere.into(),
        };
        Step { operation, trouble: self.among(&troubles), subject: self.below(60), victim: self.below(60) }
    }
}

/// The build, and `count` steps after it.
pub fn draw(seed: u64, count: usize) -> Vec<Step> {
    use Operation::*;
    let mut random = Random(seed);
    let mut steps = vec![random.step(Build)];
    let mut operations =
        vec![Edit, Add, Remove, Upgrade, SwitchEncryption, Renew, BackUp, Restore, ResetHost];
    // Seeds below 1000 keep the steps that they have always had.
    if seed >= 1000 {
        steps.push(random.step(RotateCas));
        operations.extend([RotateCas, RotateKey, RotateKey]);
    }
    while steps.len() <= count {
        let operation = random.among(&operations);
        steps.push(random.step(operation));
    }
    steps
}
