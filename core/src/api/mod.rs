//! The HTTP API without HTTP: each request checked and turned into a [`Call`], and its
//! [`Response`]. The adapter routes, authenticates and moves bytes.
//!
//! Each topic has a file, with its constructors of [`Call`] and the shapes of its answers.

pub mod centrifugo;
mod connections;
mod erase;
mod input;
mod members;
mod patience;
mod playground;
mod presence;
mod publish;
mod read;
mod receipt;
mod response;
pub mod schema;
mod stats;
mod users;

use std::time::Duration;

pub use connections::{Connection, Connections};
pub use erase::{EraseQuery, OwnerQuery};
pub use members::{ChannelMember, Members, MembersQuery, Terms};
pub use patience::{Patience, Wait};
pub use playground::{Player, PlayerQuery, PlayerToken};
pub use presence::{Presence, PresenceQuery};
pub(crate) use publish::push_entry;
pub use publish::{BatchResult, Receipt};
pub(crate) use read::DEFAULT_LIMIT;
pub use read::ReadQuery;
pub use receipt::{Acknowledgement, ReceiptQuery};
pub use response::{Failure, Response};
pub use stats::{Latency, NodeStats, Stats, Totals, WebhookStats};

use crate::name::Name;
use crate::store::receipt::Inquiry;
use crate::store::{Read, Reply, Request};

/// A checked request, for [`Gateway::handle_call`](crate::gateway::Gateway::handle_call).
#[derive(Clone, Debug)]
pub struct Call(pub(crate) Work);

#[derive(Clone, Debug)]
pub(crate) enum Work {
    /// One request, whose reply makes the answer.
    Ask(Request, Respond),
    /// A read that may wait this long for a message.
    Read(Read, Duration),
    /// A look for a receipt that may wait this long for one.
    Receipt(Inquiry, Duration),
    Revoke(Name),
}

/// Makes the answer from the store's reply. A reply that it does not know is a failure: 503.
pub(crate) type Respond = fn(Reply) -> Option<Response>;

impl Call {
    fn ask(request: Request, respond: Respond) -> Self {
        Self(Work::Ask(request, respond))
    }
}
