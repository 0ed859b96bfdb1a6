//! `$events` and receipts.
