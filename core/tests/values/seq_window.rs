//! A session's window agrees with a plain map of every `seq` that it ever used.

use std::collections::BTreeMap;

use moorline_core::dedup::{Outcome, SeqWindow};
use moorline_core::refusal::Refusal;
use proptest::prelude::*;
use proptest::sample::select;

/// Each refusal, in the order of its stored tag, and its code.
const REFUSALS: [(Refusal, u16); 12] = [
    (Refusal::NoChannel, 400),
    (Refusal::BadChannel, 400),
    (Refusal::NoData, 400),
    (Refusal::DataTooDeep, 400),
    (Refusal::BadHeaders, 400),
    (Refusal::BadKey, 400),
    (Refusal::RepeatedField, 400),
    (Refusal::Forbidden, 403),
    (Refusal::DataTooLarge, 413),
    (Refusal::HeadersTooLarge, 413),
    (Refusal::KeyReused, 422),
    (Refusal::StorageFull, 507),
];

/// Every `seq` used, and its refusal unless it was stored.
#[derive(Default)]
struct Ledger(BTreeMap<u64, Option<Refusal>>);

impl Ledger {
    fn next(&self) -> u64 {
        self.0.len() as u64 + 1
    }

    fn record(&mut self, refusal: Option<Refusal>) {
        self.0.insert(self.next(), refusal);
    }

    /// The contract's answer, when only the last `keep` refusals are remembered.
    fn recall(&self, seq: u64, keep: usize) -> Option<Outcome> {
        let refusals_since = self.0.range(seq..).filter(|(_, refusal)| refusal.is_some()).count();
        match self.0.get(&seq) {
            None if seq == self.next() => None,
            None => Some(Outcome::Skipped(self.next())),
            Some(_) if refusals_since > keep => Some(Outcome::Forgotten),
            Some(Some(refusal)) => Some(Outcome::Refused(*refusal)),
            Some(None) => Some(Outcome::Repeat),
        }
    }
}

#[derive(Clone, Debug)]
enum Step {
    Store(u64),
    Refuse(Refusal),
    /// A batch that was already recorded is recorded again.
    Late(u64),
    Reload,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (1..4u64).prop_map(Step::Store),
        select(&REFUSALS[..]).prop_map(|(refusal, _)| Step::Refuse(refusal)),
        (0..4u64).prop_map(Step::Late),
        Just(Step::Reload),
    ]
}

proptest! {
    #[test]
    fn the_window_agrees_with_a_plain_map(
        steps in prop::collection::vec(step(), 0..40),
        keep in prop_oneof![1..6usize, Just(1000)],
    ) {
        let (mut window, mut ledger) = (SeqWindow::default(), Ledger::default());
        for step in steps {
            match step {
                Step::Store(count) => {
                    (0..count).for_each(|_| ledger.record(None));
                    window.advance(ledger.next() - 1);
                }
                Step::Refuse(refusal) => {
                    ledger.record(Some(refusal));
                    window.refuse(refusal, keep);
                }
                Step::Late(back) => window.advance(window.last().saturating_sub(back)),
                Step::Reload => {
                    let stored = window.stored_refusals();
                    window = SeqWindow::from_stored(window.last(), &stored).unwrap();
                }
            }
            prop_assert_eq!(window.last(), ledger.next() - 1);
            for seq in (1..ledger.next() + 3).chain([u64::MAX]) {
                prop_assert_eq!(window.recall(seq), ledger.recall(seq, keep), "seq {}", seq);
            }
        }
    }
}

#[test]
fn the_stored_form_does_not_grow_with_stored_publishes_or_beyond_the_kept_refusals() {
    let mut window = SeqWindow::default();
    window.advance(1 << 40);
    assert_eq!(window.stored_refusals().len(), 8);
    (0..5000).for_each(|_| window.refuse(Refusal::Forbidden, 1000));
    assert_eq!(window.stored_refusals().len(), 8 + 9 * 1000);
}

#[test]
fn stored_tags_keep_their_meaning() {
    for (tag, (refusal, code)) in (1..).zip(REFUSALS) {
        let stored = [&2u64.to_le_bytes()[..], &5u64.to_le_bytes(), &[tag]].concat();
        let window = SeqWindow::from_stored(5, &stored).unwrap();
        let answers = [Outcome::Forgotten, Outcome::Repeat, Outcome::Refused(refusal)];
        assert_eq!([2, 3, 5].map(|seq| window.recall(seq).unwrap()), answers);
        assert_eq!(refusal.code(), code);
    }
}

#[test]
fn no_stored_bytes_mean_no_refusals() {
    let window = SeqWindow::from_stored(7, &[]).unwrap();
    assert_eq!((window.last(), window.recall(1)), (7, Some(Outcome::Repeat)));
}

#[test]
fn a_damaged_stored_form_is_refused() {
    let mut window = SeqWindow::default();
    window.refuse(Refusal::Forbidden, 10);
    let mut stored = window.stored_refusals();
    for length in (1..8).chain(9..stored.len()) {
        assert_eq!(SeqWindow::from_stored(1, &stored[..length]), None, "cut to {length}");
    }
    *stored.last_mut().unwrap() = 0;
    assert_eq!(SeqWindow::from_stored(1, &stored), None);
}
