//! Holding a thread's output back, so that commands which run side by side print one after the other.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub struct Captured {
    pub stdout: String,
    pub stderr: String,
}

thread_local!(static CAPTURED: RefCell<Option<Captured>> = const { RefCell::new(None) });

pub fn of<T>(work: impl FnOnce() -> T) -> (T, Captured) {
    CAPTURED.set(Some(Captured::default()));
    let result = work();
    (result, CAPTURED.take().unwrap_or_default())
}

pub(super) fn is_on() -> bool {
    CAPTURED.with_borrow(Option::is_some)
}

/// False if the text is to be printed now.
pub(super) fn takes(text: &str, stream: fn(&mut Captured) -> &mut String) -> bool {
    CAPTURED.with_borrow_mut(|captured| {
        captured.as_mut().map(|captured| stream(captured).push_str(text)).is_some()
    })
}

/// Questions cannot be held back, so they take turns at the terminal. They are asked on threads of their own.
pub(super) fn turn_to_ask() -> MutexGuard<'static, ()> {
    static TERMINAL: Mutex<()> = Mutex::new(());
    TERMINAL.lock().unwrap_or_else(PoisonError::into_inner)
}
