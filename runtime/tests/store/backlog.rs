//! A webhook's backlog: what is listed, what is kept, and when a cursor moves.

use moorline_core::config::Config;
use moorline_core::store::backlog::*;
use moorline_core::webhook::Webhook;

use crate::rig::*;

pub(crate) fn hooked(patterns: &[&str]) -> Config {
    let patterns = patterns.iter().map(|text| text.parse().unwrap()).collect();
    let (url, secret) = (String::from("http://backend/"), format!("whsec_{}", "A".repeat(32)));
    let webhook = Webhook::new("hook", patterns, url.try_into().unwrap(), secret.parse().unwrap());
    Config { webhooks: vec![webhook].try_into().unwrap(), ..Config::default() }
}

pub(crate) fn after(turn: &str, limit: usize) -> Fetch {
    Fetch { among: Among::Clear(turn.into()), busy: Vec::new(), batches: 1, limit, bytes: 1 << 20 }
}

pub(crate) fn steps(batch: &Fetched) -> Vec<Step> {
    let pages = batch.pages.iter().cloned();
    pages.map(|(channel, page)| Step { channel, from: page.asked, to: page.run.last }).collect()
}

/// Each batch as its channels, one letter for each message.
fn shapes(batches: &[Fetched]) -> Vec<String> {
    let shape =
        |it: &Fetched| it.pages.iter().map(|(name, page)| name.repeat(page.run.count())).collect();
    batches.iter().map(shape).collect()
}

impl Rig {
    fn backlog(&mut self, ask: Ask) -> Reply {
        self.ask(Request::Backlog("hook".into(), ask.into()))
    }

    pub(crate) fn fetch(&mut self, fetch: Fetch) -> Vec<Fetched> {
        inside!(inside!(self.backlog(Ask::Fetch(fetch)), Reply::Backlog), Told::Fetched)
    }

    /// Moves the cursors with one message for `out`, and says whether that was done.
    pub(crate) fn advance(&mut self, steps: Vec<Step>) -> bool {
        let append = inside!(self.batch(None, &[("out", "reply", None)]), Request::Append);
        matches!(self.backlog(Ask::Advance(steps, append)), Reply::Backlog(Told::Advanced(_)))
    }

    pub(crate) fn lag(&mut self) -> [u64; 3] {
        let lag = inside!(inside!(self.backlog(Ask::Lag), Reply::Backlog), Told::Lag);
        [lag.messages, lag.channels, lag.set_back]
    }

    /// One message for each letter, in the channel of that name.
    fn spell(&mut self, letters: &str) {
        letters.chars().for_each(|letter| _ = self.publish(&letter.to_string(), "x"));
    }
}

#[test]
fn channels_take_turns_within_the_limits_and_busy_ones_are_left_out() {
    let mut rig = Rig::with(hooked(&["*"]));
    rig.spell("aaabccd");
    assert_eq!(shapes(&rig.fetch(after("b", 9))), ["ccdaaab"]);
    assert_eq!(shapes(&rig.fetch(Fetch { batches: 9, ..after("", 2) })), ["aa", "bc", "d"]);
    assert_eq!(shapes(&rig.fetch(Fetch { batches: 2, bytes: 1, ..after("", 9) })), ["a", "b"]);
    assert_eq!(
        shapes(&rig.fetch(Fetch { busy: vec!["a".into(), "d".into()], ..after("", 9) })),
        ["bcc"]
    );
}

#[test]
fn cursors_move_all_together_with_their_messages_and_only_once() {
    let mut rig = Rig::with(hooked(&["a", "b"]));
    rig.spell("aab");
    let (all, first) = (steps(&rig.fetch(after("", 9))[0]), steps(&rig.fetch(after("", 1))[0]));
    assert!(rig.advance(first.clone()));
    assert!(!rig.advance(first) && !rig.advance(all));
    // For long enough that a dead node's lease on the webhook is over.
    let mut rig = rig.crash(10 * SECOND);
    assert_eq!((rig.lag(), rig.kept("out").len()), ([2, 2, 0], 1));

    let rest = steps(&rig.fetch(after("", 9))[0]);
    rig.allow_writes(false);
    assert!(!rig.advance(rest.clone()));
    rig.allow_writes(true);
    assert!(rig.advance(rest));
    assert_eq!((rig.lag(), rig.kept("out").len()), ([0, 0, 0], 2));
}

#[test]
fn a_cursor_does_not_move_over_messages_of_another_log() {
    let [mut old, mut new] = [(); 2].map(|()| Rig::with(hooked(&["a"])));
    old.spell("a");
    new.pass(SECOND);
    new.spell("a");
    assert!(!new.advance(steps(&old.fetch(after("", 9))[0])));
}

#[test]
fn what_is_set_back_rests_and_then_comes_alone_with_the_fewest_failures_first() {
    let mut rig = Rig::with(hooked(&["a", "b", "c", "d"]));
    rig.spell("abbcd");
    let all = steps(&rig.fetch(after("", 9))[0]);
    rig.backlog(Ask::SetBack(all[..1].into(), Setback { failures: 5, width: 1 }, SECOND));
    rig.backlog(Ask::SetBack(all[1..3].into(), Setback { failures: 1, width: 2 }, 2 * SECOND));
    let retry = || Fetch { among: Among::SetBack, batches: 9, ..after("", 9) };
    assert_eq!((shapes(&rig.fetch(after("", 9))), rig.lag()), (vec!["d".into()], [5, 4, 3]));
    assert!(rig.fetch(retry()).is_empty());
    rig.pass(SECOND);
    assert_eq!(shapes(&rig.fetch(retry())), ["a"]);
    rig.pass(SECOND);
    assert_eq!(shapes(&rig.fetch(retry())), ["bb", "c", "a"]);
}

#[test]
fn a_backlog_outlasts_any_retention_until_its_pattern_or_its_webhook_goes() {
    let mut rig = Rig::with(hooked(&["a", "b"]));
    rig.spell("aabc");
    rig.pass(40 * DAY);
    let kept = |rig: &mut Rig| ["a", "b", "c"].map(|channel| rig.kept(channel).len());
    assert_eq!(kept(&mut rig), [2, 1, 0]);

    let mut rig = rig.reconfigured(hooked(&["a", "c"]));
    assert_eq!((kept(&mut rig), rig.lag()), ([2, 0, 0], [2, 1, 0]));

    // Once the channel is forgotten, a new one of that name starts afresh.
    let mut rig = rig.reconfigured(Config::default());
    rig.pass(DAY);
    let mut rig = rig.reconfigured(hooked(&["a"]));
    assert_eq!((kept(&mut rig), rig.lag()), ([0, 0, 0], [0, 0, 0]));
}
