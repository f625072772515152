//! After Jepsen: seeded operations, faults and slips on a cluster that a client keeps writing to.
//! Every acknowledged write must read back, but for those after a backup that was restored.

mod client;
mod inventory;
mod operator;
mod steps;

use std::panic::catch_unwind;
use std::sync::Mutex;
use std::time::Instant;

use self::operator::Operator;

const STEPS: usize = 8;

/// An even seed has three control planes, and an odd one has one. Returns how many writes it checked.
fn torture(seed: u64, count: usize) -> usize {
    let steps = steps::draw(seed, count);
    let result = catch_unwind(|| {
        let mut operator = Operator::new(if seed.is_multiple_of(2) { 3 } else { 1 });
        steps.iter().for_each(|step| operator.take(*step));
        operator.finish()
    });
    let listed: String = steps.iter().map(|step| format!("  {step:?}\n")).collect();
    result.unwrap_or_else(|_| {
        panic!("seed {seed} failed. Its steps:\n{listed}`tests/run torture {seed}` runs it again")
    })
}

#[test]
fn nothing_is_lost_on_one_control_plane() {
    torture(1, STEPS);
}

#[test]
fn nothing_is_lost_on_one_control_plane_with_other_steps() {
    torture(3, STEPS);
}

#[test]
fn nothing_is_lost_on_three_control_planes() {
    torture(2, STEPS / 2);
}

/// `$KPROV_SEEDS` has the seeds, parted by spaces.
#[test]
#[ignore = "`tests/run torture` runs it"]
fn many_seeds() {
    let seeds = std::env::var("KPROV_SEEDS").unwrap();
    let (left, failed) =
        (Mutex::new(seeds.split_whitespace().map(|seed| seed.parse().unwrap())), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            let began = Instant::now();
            match catch_unwind(|| torture(seed, STEPS)) {
                Ok(writes) => {
                    println!("seed {seed}: all {writes} writes read back, in {:.0?}", began.elapsed())
                }
                Err(_) => failed.lock().unwrap().push(seed),
            }
        }
    };
    let workers = std::thread::available_parallelism().unwrap().get() + 1;
    std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));

    assert_eq!(failed.into_inner().unwrap(), [0u64; 0], "these seeds failed");
}
