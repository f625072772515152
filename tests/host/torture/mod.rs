//! After Jepsen: seeded operations, faults and slips on a cluster that a client keeps writing to.
//! Every acknowledged write must read back, but for those after a backup that was restored.
//! Add-ons' data must stay, and with three control planes no call to the API may fail twice.

mod add_ons;
mod client;
mod inventory;
mod operator;
mod steps;
mod trouble;

use std::panic::catch_unwind;
use std::sync::Mutex;
use std::time::Instant;

use self::operator::Operator;

const STEPS: &str = "8";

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
        panic!("seed {seed} failed. Its steps:\n{listed}`tests/run torture {seed}:{count}` runs it again")
    })
}

// CI has time for the first steps of a few seeds.

#[test]
fn nothing_is_lost_in_an_upgrade_a_removal_and_a_restore_on_one_control_plane() {
    torture(3, 5);
}

#[test]
fn nothing_is_lost_in_a_restore_and_an_undone_change_on_one_control_plane() {
    torture(7, 2);
}

#[test]
fn nothing_is_lost_when_one_of_three_control_planes_dies_and_is_removed() {
    torture(4, 3);
}

/// `$KPROV_SEEDS` has the seeds, parted by spaces. `SEED:STEPS` gives one another length.
#[test]
#[ignore = "`tests/run torture` runs it"]
fn many_seeds() {
    let seeds = std::env::var("KPROV_SEEDS").unwrap();
    let (left, failed) = (Mutex::new(seeds.split_whitespace()), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            let (began, (seed, count)) = (Instant::now(), seed.split_once(':').unwrap_or((seed, STEPS)));
            match catch_unwind(|| torture(seed.parse().unwrap(), count.parse().unwrap())) {
                Ok(writes) => {
                    println!("seed {seed}: all {writes} writes read back, in {:.0?}", began.elapsed())
                }
                Err(_) => failed.lock().unwrap().push(seed),
            }
        }
    };
    let workers = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));

    assert_eq!(failed.into_inner().unwrap(), [""; 0], "these seeds failed");
}
