//! The Moorline gateway and its client, on tokio.
