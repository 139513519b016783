//! A bounded lock-free ring between two threads, in which the newest item displaces the oldest.

use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use crossbeam_queue::ArrayQueue;

use super::clock::Stop;

/// Frames that wait between two live stages. Each one more would be a frame of latency whenever a stage is slow.
pub const LIVE: usize = 1;

struct Shared<T> {
    items: ArrayQueue<T>,
    reader: OnceLock<Thread>,
}

pub struct Sender<T>(Arc<Shared<T>>);

/// Belongs to the first thread that waits on it.
pub struct Receiver<T>(Arc<Shared<T>>);

pub fn ring<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(Shared { items: ArrayQueue::new(capacity), reader: OnceLock::new() });
    (Sender(shared.clone()), Receiver(shared))
}

impl<T> Sender<T> {
    /// Never waits. Returns how many items were displaced: 0 or 1.
    pub fn send(&self, item: T) -> u64 {
        let displaced = self.0.items.force_push(item).is_some();
        // With the fence in `receive`: either the reader sees this item, or we see the reader.
        fence(Ordering::SeqCst);
        if let Some(reader) = self.0.reader.get() {
            reader.unpark();
        }
        displaced.into()
    }
}

impl<T> Receiver<T> {
    /// The oldest item. Sleeps until there is one, but not past the deadline or a stop.
    pub fn receive(&self, deadline: Duration, stop: &Stop) -> Option<T> {
        self.0.reader.get_or_init(thread::current);
        fence(Ordering::SeqCst);
        stop.wait_for(deadline, || self.0.items.pop())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn it_keeps_the_newest_items_in_order(capacity in 1..5_usize, sends in any::<[bool; 32]>()) {
            let (sender, receiver) = ring(capacity);
            let mut model = VecDeque::new();
            for (item, send) in sends.into_iter().enumerate() {
                if send {
                    model.push_back(item);
                    let displaced = model.len() > capacity && model.pop_front().is_some();
                    prop_assert_eq!(sender.send(item), u64::from(displaced));
                } else {
                    prop_assert_eq!(receiver.receive(Duration::ZERO, &Stop::default()), model.pop_front());
                }
            }
        }

        /// The reader has no deadline, so a lost wake-up would hang.
        #[test]
        fn across_threads_every_item_is_received_or_counted(capacity in 1..4_usize, count in 1..500_u64) {
            let (sender, receiver) = ring(capacity);
            let reader = thread::spawn(move || {
                let mut received = Vec::new();
                while received.last() != Some(&count) {
                    received.extend(receiver.receive(Duration::MAX, &Stop::default()));
                }
                received
            });
            let displaced: u64 = (1..=count).map(|item| sender.send(item)).sum();
            let received = reader.join().unwrap();
            prop_assert!(received.is_sorted_by(|a, b| a < b));
            prop_assert_eq!(received.len() as u64 + displaced, count);
        }
    }

    #[test]
    fn a_stop_ends_the_wait() {
        let (stop, (_sender, receiver)) = (Stop::default(), ring::<()>(1));
        thread::scope(|scope| {
            let reader = scope.spawn(|| receiver.receive(Duration::MAX, &stop));
            stop.raise();
            reader.thread().unpark();
            assert_eq!(reader.join().unwrap(), None);
        });
    }
}
