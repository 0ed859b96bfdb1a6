//! The words in which logs, spans and metrics tell a connection's life. Operators' queries depend
//! on them, and `docs/monitoring.md` lists them.

use super::{Cause, Deadline, Stage, Transition};

/// RFC 6455's code for a connection that ended with no close frame.
const ABNORMAL: u16 = 1006;

impl Stage {
    /// Those in which a connection exists.
    pub const LIVE: [Self; 4] = [Self::Idle, Self::Upgrading, Self::Active, Self::Draining];

    /// Its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Upgrading => "upgrading",
            Self::Active => "active",
            Self::Draining => "draining",
            Self::Closed => "closed",
        }
    }
}

/// Names each cause once, so that the list of those that end a connection cannot miss one.
macro_rules! causes {
    ($($name:literal: $cause:pat,)* ; $($other_name:literal: $other:pat,)*) => {
        impl Cause {
            /// The names of those that can end a connection's service.
            pub const ENDINGS: &[&str] = &[$($name,)*];

            /// Its name.
            pub fn name(self) -> &'static str {
                match self {
                    $($cause => $name,)*
                    $($other => $other_name,)*
                }
            }
        }
    };
}

causes! {
    "http": Self::Answered,
    "protocol_error": Self::PeerFault,
    "denied": Self::Denied,
    "store_away": Self::StoreAway,
    "no_keys": Self::NoKeys,
    "overload": Self::Overload,
    "bye": Self::Bye,
    "peer_closed": Self::PeerClosed,
    "hangup": Self::Hangup,
    "shutdown": Self::Shutdown,
    "moved": Self::Moved,
    "request_timeout": Self::Timeout(Deadline::Request),
    "hello_timeout": Self::Timeout(Deadline::Hello),
    "stalled": Self::Timeout(Deadline::Stall),
    "silent": Self::Timeout(Deadline::Silence | Deadline::Heartbeat),
    "dead_link": Self::Timeout(Deadline::Probe),
    "zombie": Self::Timeout(Deadline::Zombie),
    "rights_ended": Self::Timeout(Deadline::Rights),
    ;
    "request": Self::Request,
    "upgraded": Self::Upgraded,
    "close_timeout": Self::Timeout(Deadline::Close),
}

impl Transition {
    /// What kind of step it is.
    pub fn event_type(&self) -> &'static str {
        match (self.from, self.to) {
            (_, Stage::Idle | Stage::Upgrading) => "upgrade_start",
            (_, Stage::Active) => "upgrade_success",
            _ if self.cause == Cause::Moved => "close_graceful",
            _ if self.is_plain_http() => "close_initiated",
            (Stage::Idle | Stage::Upgrading, _) => "upgrade_failed",
            (_, Stage::Draining) => "close_initiated",
            (Stage::Draining, _) if self.cause == Cause::Hangup => "close_graceful",
            _ => "close_force",
        }
    }

    /// The HTTP status or close code if it tells of a failure, and else 0.
    pub fn error_code(&self) -> u16 {
        match self.code {
            None if self.from == Stage::Active && self.cause != Cause::Moved => ABNORMAL,
            None | Some(..400 | 1000 | 1001) => 0,
            Some(code) => code,
        }
    }

    /// Whether the connection is served no longer. This holds for one transition of each.
    pub fn is_ending(&self) -> bool {
        self.from <= Stage::Active && self.to > Stage::Active
    }

    /// Whether it answers a request that asked for no upgrade, such as a health check.
    pub fn is_plain_http(&self) -> bool {
        self.cause == Cause::Answered && self.error_code() == 0
    }
}
