//! Tokens that work for longer than the window.
