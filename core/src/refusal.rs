//! The reasons for which a publish is refused.

/// Declares each refusal once, with its stored tag, its code and its text.
macro_rules! refusals {
    ($($name:ident = $tag:literal, $code:literal, $text:literal;)*) => {
        /// Why a publish was refused. A store keeps the tag, so that a repeat of the `seq` gets the
        /// same answer; tags are part of the stored format and never change their meaning.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        #[repr(u8)]
        pub enum Refusal {
            $(#[doc = $text] #[error($text)] $name = $tag,)*
        }

        impl Refusal {
            /// The code of the `error` frame, or the HTTP status.
            pub fn code(self) -> u16 {
                match self {
                    $(Self::$name => $code,)*
                }
            }

            pub(crate) fn from_tag(tag: u8) -> Option<Self> {
                match tag {
                    $($tag => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

refusals! {
    NoChannel = 1, 400, "`channel` is missing or is not a string";
    BadChannel = 2, 400, "a channel name is 1 to 255 bytes, with no control character and no `*`";
    NoData = 3, 400, "`data` is missing";
    DataTooDeep = 4, 400, "`data` is nested too deeply";
    BadHeaders = 5, 400, "`headers` must be an object whose values are strings";
    BadKey = 6, 400, "the idempotency key is empty, or is given twice with different values";
    RepeatedField = 7, 400, "a field is given twice";
    Forbidden = 8, 403, "neither the token nor a membership allows publishing to this channel";
    DataTooLarge = 9, 413, "`data` is larger than this channel allows";
    HeadersTooLarge = 10, 413, "`headers` is larger than the limit";
    KeyReused = 11, 422, "this idempotency key was already used with other `data`";
    StorageFull = 12, 507, "the gateway's storage is full";
    OverQuota = 13, 429, "this user has published as much as their quota allows for now";
}
