//! What the console is made of: figures, a user's sessions, the playground, and the files.
