//! What is written to `$events`, and when.
