//! An open connection's heartbeats: those of an idle one, the probes of one that has promised to
//! answer them promptly, and those that tell a zombie from a quiet listener.
//!
//! A client that has promised nothing is closed only for its silence, or as a zombie.

use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conn::{Active, Conn, ConnId, Phase, State};
use super::{Deadline, Gateway};
use crate::heartbeat::{self, FIXED_INTERVAL, PAUSE, Prober, Probing, RoundTrip, Verdict};
use crate::time::Instant;
use crate::wire::inbound::{Command, Hello};
use crate::wire::outbound::Outbound;

/// What one byte takes at 64 kbit/s. Output that the stream has taken may still be in the buffers
/// of the kernel and of proxies, ahead of any probe, and is given this long to leave them.
const BYTE_TIME: Duration = Duration::from_micros(125);
/// With fewer connections than this, a shard's heartbeats are no storm even if they come together.
const CROWD: usize = 100;
/// Heartbeats that are due within one such step share a wake-up.
const GRID: Duration = Duration::from_millis(100);
/// A wake-up costs as much as twenty heartbeats. So a crowd's steps are a half or a fifth of a
/// second, if one then has no more than about so many.
const PER_STEP: usize = 300;

/// It is part of a connection's snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Pulse {
    /// When we last sent a heartbeat.
    probed: Instant,
    /// When its application last sent anything, or `zombie` last changed.
    stirred: Instant,
    /// Only for a client whose `hello` asked for more than idle heartbeats.
    watch: Option<Box<Watch>>,
    zombie: Zombie,
    /// It came with a crowd, and has had no heartbeat yet.
    is_in_step: bool,
}

/// How far a connection is on its way to being closed, whose socket lives while its application
/// says nothing. Each step takes a third of `timeouts.zombie`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Zombie {
    #[default]
    No,
    Probed,
    Marked,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Watch {
    prober: Prober,
    /// When all that we have written should have arrived.
    drained: Instant,
    /// Since when its traffic has been coming with nothing going back.
    hushed: Option<Instant>,
    /// It probes us, so it must hear from us while its probes are held up.
    probes: bool,
    /// The input in hand has had more than heartbeats and their acks.
    has_traffic: bool,
}

impl Pulse {
    pub(super) fn is_zombie(&self) -> bool {
        self.zombie == Zombie::Marked
    }

    pub(super) fn round_trip(&self) -> Option<RoundTrip> {
        self.watch.as_ref().map(|watch| watch.prober.round_trip())
    }

    /// The stream took `count` bytes. No allowance needs to be longer than the `silence` that
    /// closes any connection.
    pub(super) fn wrote(&mut self, now: Instant, count: usize, silence: Duration) {
        if let Some(watch) = &mut self.watch {
            let crossing = BYTE_TIME * u32::try_from(count).unwrap_or(u32::MAX);
            watch.drained = (watch.drained.max(now) + crossing).min(now + silence);
            watch.hushed = None;
        }
    }
}

impl Gateway {
    /// The `hello` answers our upgrade, so its delay is a first guess at the round trip.
    pub(super) fn start_pulse(&mut self, id: ConnId, hello: &Hello<'_>) {
        let (now, is_in_step) = (self.now.mono, self.conns.iter().len() > CROWD);
        let probing = if hello.prompt { self.config.timeouts.probing } else { Probing::Off };
        let conn = &mut self.conns[id];
        let watch = (probing != Probing::Off || hello.probes).then(|| {
            Box::new(Watch {
                prober: Prober::new(now, probing, now - conn.since),
                drained: now,
                hushed: None,
                probes: hello.probes,
                has_traffic: false,
            })
        });
        conn.pulse = Pulse { probed: now, stirred: now, watch, zombie: Zombie::No, is_in_step };
    }

    /// The application has sent a message. This is on every message's path, and sets no timer.
    pub(super) fn note_message(&mut self, id: ConnId, command: Option<&Command<'_>>) {
        if let Some(&Command::HeartbeatAck(seq)) = command {
            self.measure_round_trip(id, seq);
        }
        let Conn { pulse, since, .. } = &mut self.conns[id];
        (pulse.stirred, pulse.zombie) = (self.now.mono, Zombie::No);
        let Some(watch) = &mut pulse.watch else { return };
        match command {
            Some(&Command::HeartbeatAck(seq)) => watch.prober.acked(self.now.mono - *since, seq),
            Some(Command::Heartbeat(_)) => {}
            _ => watch.has_traffic = true,
        }
    }

    /// Bytes have been read, and served as far as they can be.
    pub(super) fn note_input(&mut self, id: ConnId) {
        let now = self.now.mono;
        let Some(Conn { state, pulse, output, armed, beneath, .. }) = self.conns.get_mut(id) else {
            return;
        };
        let State::Active(Active { decoder, phase: Phase::Open(_), .. }) = state else { return };
        let is_partial = decoder.buffered() > 0 || *beneath > 0;
        if is_partial {
            (pulse.stirred, pulse.zombie) = (now, Zombie::No);
        }
        let Some(watch) = &mut pulse.watch else { return };
        watch.prober.heard(now);
        let mut owes_a_sign = false;
        if mem::take(&mut watch.has_traffic) || is_partial {
            let hushed = watch.hushed.filter(|_| !watch.prober.is_idle()).unwrap_or(now);
            // Its probes may be queued behind this traffic, for as long as a slow link makes them.
            owes_a_sign = watch.probes && now - hushed >= PAUSE && output.len() == 0;
            watch.hushed = Some(hushed);
            watch.prober.carried(now);
        }
        if is_partial {
            watch.prober.expect(now);
        }
        // The timer is moved only to ring earlier, which under steady traffic is once a pause.
        if watch.prober.deadline(watch.drained).is_some_and(|at| at < *armed) {
            self.arm(id);
        }
        if owes_a_sign {
            self.send_heartbeat(id);
        }
    }

    /// The client has been sent something that it must answer.
    pub(super) fn expect_answer(&mut self, id: ConnId) {
        if let Some(watch) = &mut self.conns[id].pulse.watch {
            watch.prober.expect(self.now.mono);
            self.arm(id);
        }
    }

    /// When the connection is due a heartbeat that is no probe.
    pub(super) fn heartbeat_at(&self, id: ConnId) -> Instant {
        let (conn, timeouts) = (&self.conns[id], &self.config.timeouts);
        let (pulse, period, serial) = (&conn.pulse, timeouts.heartbeat, id.serial());
        let (since, quiet) = match pulse.watch.as_deref() {
            // The client's own heartbeats go unanswered, so ours come often enough to stand in.
            Some(watch @ Watch { probes: true, .. }) if conn.is_parked() => {
                (watch.hushed.unwrap_or(conn.heard), PAUSE.min(period))
            }
            _ if conn.is_parked() => (conn.heard, period / 12),
            // A link that is never silent would otherwise never be measured.
            Some(watch) if watch.prober.is_steady() => (pulse.probed, period),
            // From 4 s to 24.5 s of 30, before the client's own at 25 s. Its answer puts that one
            // off, so clients that connected together are out of step from then on.
            _ if pulse.is_in_step => (conn.heard, period / 300 * (40 + serial % 205)),
            // From 7/8 of the period to nearly all of it, so that a client's own comes first.
            _ => (conn.heard, period / 512 * (448 + serial % 60)),
        };
        // One that can be probed has its heartbeats as probes.
        let is_fixed = timeouts.probing == Probing::Fixed
            && pulse.watch.as_ref().is_none_or(|watch| watch.prober.probing() == Probing::Off);
        let quiet = if is_fixed { quiet.min(FIXED_INTERVAL) } else { quiet };
        let count = self.conns.iter().len();
        let fits = |&steps: &u32| count > CROWD && steps as usize * count <= 300 * PER_STEP;
        let steps = [5, 2].into_iter().find(fits).filter(|_| !conn.is_parked()).unwrap_or(1);
        (since.max(pulse.probed) + quiet).floor(GRID.min(period / 300) * steps)
    }

    /// The earlier of the deadlines that hold only while we are reading.
    pub(super) fn probe_at(&self, id: ConnId) -> (Instant, Deadline) {
        let (conn, timeouts) = (&self.conns[id], &self.config.timeouts);
        let step = timeouts.zombie.max(timeouts.silence) / 3;
        let zombie = (conn.pulse.stirred + step, Deadline::Zombie);
        // No probe gets past output that is stuck, which has a deadline of its own.
        let watch = conn.pulse.watch.as_ref().filter(|_| conn.output.stalled_since().is_none());
        let probe = watch.and_then(|watch| watch.prober.deadline(watch.drained));
        probe.map_or(zombie, |at| zombie.min((at, Deadline::Probe)))
    }

    /// Probes the connection, or says that too many probes have gone unanswered.
    pub(super) fn probe(&mut self, id: ConnId) -> Verdict {
        let watch = self.conns[id].pulse.watch.as_mut().expect("it gave the deadline");
        let verdict = watch.prober.judge(self.now.mono, watch.drained);
        match verdict {
            Verdict::Alive => {}
            Verdict::Probe => self.send_heartbeat(id),
            Verdict::Dead => self.counters.dead_links += 1,
        }
        verdict
    }

    /// Takes a silent application one step further, and says whether that was the last.
    pub(super) fn suspect(&mut self, id: ConnId) -> Verdict {
        let pulse = &mut self.conns[id].pulse;
        pulse.stirred = self.now.mono;
        match pulse.zombie {
            Zombie::No => pulse.zombie = Zombie::Probed,
            Zombie::Probed => {
                pulse.zombie = Zombie::Marked;
                self.counters.zombies_marked += 1;
            }
            Zombie::Marked => {
                pulse.zombie = Zombie::No;
                self.counters.zombies_closed += 1;
                return Verdict::Dead;
            }
        }
        self.send_heartbeat(id);
        Verdict::Probe
    }

    pub(super) fn send_heartbeat(&mut self, id: ConnId) {
        let Conn { pulse, since, .. } = &mut self.conns[id];
        (pulse.probed, pulse.is_in_step) = (self.now.mono, false);
        let seq = heartbeat::seq(self.now.mono - *since);
        self.counters.heartbeats += 1;
        self.send(id, &Outbound::Heartbeat { seq });
    }
}
