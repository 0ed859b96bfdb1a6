//! When to probe a link with a heartbeat, and when to give it up. Client and gateway share this.
//!
//! A link is probed only while something is expected of it: an answer, or more of a steady stream.
//! Any byte is a sign of life. Each wait starts when its probe is really sent, so a timer that fires
//! late costs no more than one miss.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::time::{Instant, millis};

/// Silence that says nothing about the link: a commit may take this long, and traffic with such
/// gaps is still steady. It also holds a connection to one probe a second. A gateway that cannot
/// answer probes speaks this often instead.
pub const PAUSE: Duration = Duration::from_secs(1);
/// The probes in a row that must go unanswered.
const MISSES: u8 = 3;
/// Three of these outlast a stall of 2 s and a slow round trip, and with [`PAUSE`] fit in 5 s.
const MIN_WAIT: Duration = Duration::from_millis(1200);
/// With nothing else expected there is no hurry, and a sleeping radio takes seconds to wake.
const MIN_IDLE_WAIT: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_secs(8);
/// The time between probes in [`Probing::Fixed`].
pub const FIXED_INTERVAL: Duration = Duration::from_secs(5);

/// How a link is probed, beyond the heartbeats of an idle connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probing {
    /// While something is expected of it, at a pace that follows its round trips.
    #[default]
    Adaptive,
    /// Every 5 s. It is dead when the third probe in a row has had no answer for 8 s.
    Fixed,
    /// Not at all.
    Off,
}

impl FromStr for Probing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.trim().to_ascii_lowercase() {
            "adaptive" => Ok(Self::Adaptive),
            "fixed" => Ok(Self::Fixed),
            "off" => Ok(Self::Off),
            _ => Err(r#"write "adaptive", "fixed" or "off""#),
        }
    }
}

/// What is due on a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing.
    Alive,
    /// A heartbeat, which has been counted as sent.
    Probe,
    /// Giving it up.
    Dead,
}

/// The `seq` for a heartbeat on a connection of this `age`. Its ack then tells the round trip, with
/// nothing remembered. It is never 0, which is for an ack that answers no heartbeat.
pub fn seq(age: Duration) -> u64 {
    millis(age) + 1
}

/// What the ack of `acked` tells on a connection of this `age`; see [`seq`]. One that took longer
/// than any probe is waited for was held up by something other than the link's round trip.
pub fn round_trip(age: Duration, acked: u64) -> Option<Duration> {
    let trip = seq(age).checked_sub(acked).filter(|_| acked > 0).map(Duration::from_millis);
    trip.filter(|&trip| trip <= MAX_WAIT)
}

/// What is known of a link's round trip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
pub struct RoundTrip {
    /// The mean of the last eight, in milliseconds.
    pub ms: u64,
    /// Whether heartbeats measured it. If not, it is how long the `hello` took to follow the upgrade.
    pub measured: bool,
}

/// One link's estimate and its unanswered probes, in 32 bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prober {
    trips: RoundTrips,
    activity: Activity,
    /// When the present wait began: at the last probe, or when something became expected.
    since: Instant,
    probing: Probing,
    /// Probes since the last sign of life.
    unanswered: u8,
    is_expecting: bool,
    /// Whether `trips` holds only what the handshake suggested.
    is_guess: bool,
}

impl Prober {
    /// A prober for a link that has just opened. `guess` stands in until a round trip is measured.
    pub fn new(now: Instant, probing: Probing, guess: Duration) -> Self {
        let mut prober = Self { since: now, probing, is_guess: true, ..Self::default() };
        prober.trips.push(guess.min(MAX_WAIT));
        prober
    }

    /// How it probes.
    pub fn probing(&self) -> Probing {
        self.probing
    }

    /// Its estimate.
    pub fn round_trip(&self) -> RoundTrip {
        RoundTrip { ms: self.trips.mean_and_deviation().0.round() as u64, measured: !self.is_guess }
    }

    /// Bytes arrived.
    pub fn heard(&mut self, now: Instant) {
        (self.unanswered, self.is_expecting) = (0, false);
        self.activity.advance(now);
        if self.is_steady() {
            self.expect(now);
        }
    }

    /// Something other than a heartbeat or its ack was carried.
    pub fn carried(&mut self, now: Instant) {
        self.activity.note(now);
        if self.is_steady() {
            self.expect(now);
        }
    }

    /// The peer owes us bytes, until the next that are [`heard`](Self::heard).
    pub fn expect(&mut self, now: Instant) {
        if self.probing == Probing::Adaptive && !self.is_expecting {
            self.is_expecting = true;
            if self.unanswered == 0 {
                self.since = now;
            }
        }
    }

    /// A heartbeat that was sent for another reason counts as the first probe, if none is out.
    pub fn begin(&mut self, now: Instant) {
        if self.unanswered == 0 {
            (self.since, self.unanswered) = (now, 1);
        }
    }

    /// The ack of `acked` came on a connection of this `age`; see [`round_trip`].
    pub fn acked(&mut self, age: Duration, acked: u64) {
        if let Some(trip) = round_trip(age, acked) {
            if std::mem::take(&mut self.is_guess) {
                self.trips = RoundTrips::default();
            }
            self.trips.push(trip);
        }
    }

    /// Whether there was traffic in four of the last five seconds.
    pub fn is_steady(&self) -> bool {
        self.activity.busy_seconds() >= Activity::WINDOW - 1
    }

    /// Whether there was none in any of them.
    pub fn is_idle(&self) -> bool {
        self.activity.busy_seconds() == 0
    }

    /// When to call [`judge`](Self::judge). Probing does not begin before `earliest`, by which the
    /// owner allows for whatever a probe would have to queue behind.
    pub fn deadline(&self, earliest: Instant) -> Option<Instant> {
        let wait = match (self.probing, self.unanswered) {
            (Probing::Fixed, ..MISSES) => FIXED_INTERVAL,
            (Probing::Fixed, _) => MAX_WAIT,
            (_, 0) if !self.is_expecting => return None,
            // The formula is steep: one stall among the round trips would make it half a minute.
            (_, 0) => PAUSE + self.interval().min(self.wait()),
            _ => self.wait(),
        };
        let at = self.since + wait;
        Some(if self.unanswered == 0 { at.max(earliest) } else { at })
    }

    /// Says what is due.
    pub fn judge(&mut self, now: Instant, earliest: Instant) -> Verdict {
        let Some(due) = self.deadline(earliest).filter(|&due| due <= now) else {
            return Verdict::Alive;
        };
        // After a freeze of our own the answer may be lying unread. That is forgiven only once, or
        // a process whose timers are always late would never give a link up.
        let allowed = MISSES + u8::from(now - due > PAUSE);
        if self.unanswered >= allowed {
            return Verdict::Dead;
        }
        (self.since, self.unanswered) = (now, self.unanswered + 1);
        Verdict::Probe
    }

    /// `clamp(2 × mean, 100 ms, 30 s) × (1 + 0.15 × max(0, (stddev − 20 ms) / 20 ms)) × 0.5^activity`
    fn interval(&self) -> Duration {
        let (mean, deviation) = self.trips.mean_and_deviation();
        let jitter = 1.0 + 0.15 * ((deviation - 20.0) / 20.0).max(0.0);
        span((2.0 * mean).clamp(100.0, 30_000.0) * jitter * self.activity.halving())
    }

    /// How long a probe is waited for. Slow links stall for longer, so it is six round trips.
    fn wait(&self) -> Duration {
        let least = if self.is_expecting { MIN_WAIT } else { MIN_IDLE_WAIT };
        span(6.0 * self.trips.mean_and_deviation().0).clamp(least, MAX_WAIT)
    }
}

fn span(milliseconds: f64) -> Duration {
    Duration::from_millis(milliseconds.round() as u64)
}

/// The last eight, in milliseconds, newest first. 0 is none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct RoundTrips([u16; 8]);

impl RoundTrips {
    fn push(&mut self, trip: Duration) {
        self.0.rotate_right(1);
        self.0[0] = millis(trip).clamp(1, u16::MAX.into()) as u16;
    }

    fn mean_and_deviation(&self) -> (f64, f64) {
        let trips = || self.0.iter().filter(|&&trip| trip > 0).map(|&trip| f64::from(trip));
        let count = trips().count().max(1) as f64;
        let mean = trips().sum::<f64>() / count;
        (mean, (trips().map(|trip| (trip - mean) * (trip - mean)).sum::<f64>() / count).sqrt())
    }
}

/// Which of the last five seconds had traffic. Their share is the activity score, from 0 to 1.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Activity {
    /// The low byte of the present second's number. An open link is heard from far more often than
    /// it wraps, and a wrong score costs one probe.
    second: u8,
    /// A bit for each, the present one lowest.
    seconds: u8,
}

impl Activity {
    const WINDOW: u32 = 5;

    fn advance(&mut self, now: Instant) {
        let second = (now - Instant::ORIGIN).as_secs() as u8;
        let passed = u32::from(second.wrapping_sub(self.second)).min(Self::WINDOW);
        (self.second, self.seconds) = (second, (self.seconds << passed) % (1 << Self::WINDOW));
    }

    fn note(&mut self, now: Instant) {
        self.advance(now);
        self.seconds |= 1;
    }

    fn busy_seconds(&self) -> u32 {
        self.seconds.count_ones()
    }

    /// 0.5^score. `powf` may differ between platforms, and a simulated run must not.
    fn halving(&self) -> f64 {
        [1.0, 0.870_55, 0.757_86, 0.659_75, 0.574_35, 0.5][self.busy_seconds() as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(ms: u64) -> Instant {
        Instant::ORIGIN + Duration::from_millis(ms)
    }

    fn measured(probing: Probing, trips: &[u64]) -> Prober {
        let mut prober = Prober::new(at(0), probing, Duration::from_secs(7));
        trips.iter().for_each(|&trip| prober.acked(Duration::from_millis(trip), 1));
        prober
    }

    /// The milliseconds of each probe of a silent link, and last that of the verdict.
    fn silence(mut prober: Prober, late: u64) -> Vec<u64> {
        let mut times = Vec::new();
        loop {
            let now = prober.deadline(at(0)).unwrap() + Duration::from_millis(late);
            times.push(millis(now - at(0)));
            if prober.judge(now, at(0)) == Verdict::Dead {
                return times;
            }
        }
    }

    fn expecting(trips: &[u64]) -> Prober {
        let mut prober = measured(Probing::Adaptive, trips);
        prober.expect(at(0));
        prober
    }

    #[test]
    fn the_interval_follows_the_last_eight_round_trips_and_the_activity() {
        let interval = |trips: &[u64], busy_seconds| {
            let mut prober = measured(Probing::Adaptive, trips);
            (0..busy_seconds).for_each(|second| prober.carried(at(second * 1000)));
            millis(prober.interval())
        };
        assert_eq!(
            [interval(&[1], 0), interval(&[80], 0), interval(&[60, 100], 0)],
            [100, 160, 160]
        );
        assert_eq!([0, 2, 5, 9].map(|busy| interval(&[240, 600], busy)), [1848, 1401, 924, 924]);
        assert_eq!(interval(&[&[5000][..], &[80; 8]].concat(), 0), 160);
        assert_eq!(size_of::<Prober>(), 32);
    }

    #[test]
    fn three_probes_are_each_waited_for_from_1200_ms_to_8_s() {
        assert_eq!(silence(expecting(&[80]), 0), [1160, 2360, 3560, 4760]);
        assert_eq!(silence(expecting(&[420]), 0), [1840, 4360, 6880, 9400]);
        assert_eq!(silence(expecting(&[80, 7000]), 0), [9000, 17_000, 25_000, 33_000]);
    }

    #[test]
    fn a_verdict_that_comes_late_is_put_off_for_one_more_probe() {
        assert_eq!(silence(expecting(&[80]), 1000).len(), 4);
        assert_eq!(silence(expecting(&[80]), 60_000).len(), 5);
    }

    #[test]
    fn fixed_probes_are_5_s_apart_and_the_third_has_8_s() {
        let mut prober = measured(Probing::Fixed, &[80]);
        prober.carried(at(4000));
        prober.expect(at(4000));
        assert_eq!(silence(prober, 0), [5000, 10_000, 15_000, 23_000]);
    }

    #[test]
    fn only_steady_traffic_is_missed_when_it_stops() {
        let deadline = |probing, period: usize| {
            let mut prober = measured(probing, &[80]);
            for now in (0..=12_000).step_by(period).map(at) {
                prober.heard(now);
                prober.carried(now);
            }
            prober.deadline(at(0))
        };
        assert_eq!(deadline(Probing::Adaptive, 1000), Some(at(13_080)));
        assert_eq!([deadline(Probing::Adaptive, 2000), deadline(Probing::Off, 1000)], [None; 2]);
    }

    #[test]
    fn an_ack_of_nothing_of_the_future_or_of_long_ago_is_no_round_trip() {
        let mut prober = measured(Probing::Adaptive, &[80]);
        for (age, acked) in [(5, 0), (5, 5002), (5, u64::MAX), (9, 1)] {
            prober.acked(Duration::from_secs(age), acked);
        }
        assert_eq!(prober.trips.mean_and_deviation(), (80.0, 0.0));
    }
}
