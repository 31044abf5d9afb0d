//! The primitives that cores share, replaced by loom's when it checks them.

#[cfg(loom)]
pub use loom::sync::{
    Mutex,
    atomic::{AtomicPtr, AtomicU64},
};
#[cfg(not(loom))]
pub use std::sync::{
    Mutex,
    atomic::{AtomicPtr, AtomicU64},
};

/// Lets loom report a version that is read before it is published or after it is freed.
/// Outside loom it has no size and does nothing.
#[derive(Default)]
pub struct Canary(#[cfg(loom)] loom::cell::UnsafeCell<()>);

impl Canary {
    #[inline(always)]
    pub fn read(&self) {
        #[cfg(loom)]
        self.0.with(|_| ());
    }

    #[inline(always)]
    pub fn write(&self) {
        #[cfg(loom)]
        self.0.with_mut(|_| ());
    }
}
