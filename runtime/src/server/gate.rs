//! Holds back one kind of work for a takeover, and tells when none of it is under way.

use tokio::sync::watch;

#[derive(Clone, Debug)]
pub(super) struct Gate {
    is_open: watch::Sender<bool>,
    passes: watch::Sender<()>,
}

/// Held by each piece of work that has gone through a [`Gate`].
#[derive(Clone, Debug)]
pub(super) struct Pass {
    _counted: watch::Receiver<()>,
}

impl Gate {
    pub(super) fn closed() -> Self {
        Self { is_open: watch::Sender::new(false), passes: watch::Sender::new(()) }
    }

    pub(super) fn open(&self) {
        self.is_open.send_replace(true);
    }

    /// Closes it, and resolves when the last pass is gone.
    pub(super) async fn clear(&self) {
        self.is_open.send_replace(false);
        self.passes.closed().await;
    }

    pub(super) fn is_open(&self) -> bool {
        *self.is_open.borrow()
    }

    /// Resolves when it is `open`, or when it is not.
    pub(super) async fn becomes(&self, open: bool) {
        _ = self.is_open.subscribe().wait_for(|&is_open| is_open == open).await;
    }

    /// Resolves when it is next opened or closed, counted from this call.
    pub(super) fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let mut is_open = self.is_open.subscribe();
        async move { _ = is_open.changed().await }
    }

    pub(super) async fn enter(&self) -> Pass {
        loop {
            self.becomes(true).await;
            // Counted before the second look, so that `clear` cannot miss it.
            let pass = Pass { _counted: self.passes.subscribe() };
            if self.is_open() {
                return pass;
            }
        }
    }
}
