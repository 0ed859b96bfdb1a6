//! Who is shown in a room, and when.
