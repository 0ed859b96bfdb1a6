//! Core's small values, each judged alone against a plain model or an outside implementation.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test, in helpers too")]

mod doctor;
mod framing;
mod issuers;
mod marks;
mod pages;
mod proxies;
mod resume;
mod rules;
mod seq_window;
mod streams;
mod tokens;
mod upgrade;
