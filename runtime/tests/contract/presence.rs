//! Presence, over WebSocket and HTTP.
