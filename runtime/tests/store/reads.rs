//! Reads agree with a plain list, wherever the store keeps the messages.

use std::num::NonZeroU64;

use moorline_core::config::Config;
use moorline_core::rules::Rule;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::rig::*;

/// What a message weighs against a read's budget, besides its `data`.
fn overhead() -> usize {
    let mut rig = Rig::new();
    rig.publish("c", "");
    rig.read("c", Start::Last(1), 1, 0).run.packed.len()
}

#[derive(Clone, Debug)]
enum Step {
    /// Messages of these lengths, in one commit.
    Append(Vec<usize>),
    Upkeep,
    Crash,
    Read(Start, usize, usize),
}

fn step() -> impl Strategy<Value = Step> {
    let start = prop_oneof![
        (0..70u64).prop_map(|offset| Start::After(Position::trusted(offset))),
        (0..70u64).prop_map(Start::Last),
        prop_oneof![9 => 0..70u64, 1 => Just(u64::MAX)].prop_map(Start::Before),
    ];
    let limit = prop_oneof![0..12usize, Just(usize::MAX)];
    let bytes = prop_oneof![0..300usize, 0..60_000usize, Just(usize::MAX)];
    prop_oneof![
        4 => vec(prop_oneof![9 => 0..30usize, 1 => 0..40_000usize], 1..8).prop_map(Step::Append),
        1 => Just(Step::Upkeep),
        1 => Just(Step::Crash),
        8 => (start, limit, bytes).prop_map(|(start, limit, bytes)| Step::Read(start, limit, bytes)),
    ]
}

/// Every message ever stored, of which the newest `most` are kept.
struct Model {
    all: Vec<(Position, String)>,
    most: usize,
    overhead: usize,
}

impl Model {
    fn at(&self, offset: usize) -> Position {
        offset.checked_sub(1).map_or(Position::START, |index| self.all[index].0)
    }

    fn floor(&self) -> usize {
        self.all.len().saturating_sub(self.most)
    }

    /// How many of `messages` make a page.
    fn fit<'a>(
        &self,
        messages: impl Iterator<Item = &'a (Position, String)>,
        bytes: usize,
    ) -> usize {
        let mut total = 0;
        let fits = |(index, (_, data)): &(usize, &(Position, String))| {
            total += data.len() + self.overhead;
            *index == 0 || total <= bytes
        };
        messages.enumerate().take_while(fits).count()
    }

    /// The offsets that a page follows and ends with.
    fn read(&self, start: &Start, limit: usize, bytes: usize) -> (usize, usize) {
        let (floor, head) = (self.floor(), self.all.len());
        let after = match *start {
            Start::After(position) => (position.offset as usize).clamp(floor, head),
            Start::Last(count) => head.saturating_sub(count as usize).max(floor),
            Start::Before(offset) => {
                let last = (offset.saturating_sub(1) as usize).clamp(floor, head);
                return (
                    last - self.fit(self.all[floor..last].iter().rev().take(limit), bytes),
                    last,
                );
            }
            Start::Cursor(_) => unreachable!("no step reads from one"),
        };
        (after, after + self.fit(self.all[after..].iter().take(limit), bytes))
    }
}

proptest! {
    #[test]
    fn reads_agree_with_a_list(steps in vec(step(), 1..50), most in prop_oneof![1..30usize, Just(1000)]) {
        let mut rule = Rule::new("c".parse().unwrap());
        rule.max_messages = NonZeroU64::new(most as u64);
        let channels = vec![rule].try_into().unwrap();
        let mut rig = Rig::with(Config { channels, ..Config::default() });
        let mut model = Model { all: Vec::new(), most, overhead: overhead() };
        for step in steps {
            match step {
                Step::Append(lengths) => append(&mut rig, &mut model, &lengths),
                Step::Upkeep => rig.pass(3 * SECOND),
                Step::Crash => rig = rig.crash(SECOND),
                Step::Read(start, limit, bytes) => check(&mut rig, &model, start, limit, bytes),
            }
        }
    }
}

fn append(rig: &mut Rig, model: &mut Model, lengths: &[usize]) {
    let numbered = lengths.iter().zip(model.all.len()..);
    let texts: Vec<_> = numbered.map(|(&length, index)| format!("{index:x<length$}")).collect();
    let batch: Vec<_> = texts.iter().map(|text| ("c", &**text, None)).collect();
    for (outcome, text) in rig.append(None, &batch).into_iter().zip(texts) {
        let position = inside!(outcome, Outcome::Stored);
        assert_eq!(position.offset as usize, model.all.len() + 1);
        model.all.push((position, text));
    }
}

fn check(rig: &mut Rig, model: &Model, start: Start, limit: usize, bytes: usize) {
    let (after, last) = model.read(&start, limit, bytes);
    let has_gap = matches!(start, Start::After(asked) if asked.offset != after as u64);
    let page = rig.read("c", start, limit, bytes);
    let found: Vec<_> = page.run.messages().map(|(at, record)| (at, data_of(&record))).collect();
    assert_eq!(
        [page.floor, page.run.before, page.run.last, page.head],
        [model.floor(), after, last, model.all.len()].map(|offset| model.at(offset))
    );
    assert!(found == model.all[after..last], "other messages than {after}..{last}");
    assert_eq!(page.gap().is_some(), has_gap);
}
