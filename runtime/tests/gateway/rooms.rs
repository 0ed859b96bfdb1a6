//! What a large or busy room costs.
