//! Changing the secret and the API key.
