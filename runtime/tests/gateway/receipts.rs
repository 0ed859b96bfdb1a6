//! Waiting for one message's receipt.
