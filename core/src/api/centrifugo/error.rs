//! Centrifugo's error codes. Each message starts with Centrifugo's, and then names the cause.

use std::sync::Arc;

use serde::Serialize;

use crate::api::{Failure, Response};

#[derive(Clone, Debug, Serialize)]
pub(super) struct Error {
    code: u16,
    message: Arc<str>,
    #[serde(skip)]
    status: u16,
}

macro_rules! errors {
    ($($name:ident = $code:literal, $status:literal, $text:literal;)*) => {
        impl Error {$(
            pub(super) fn $name(cause: &str) -> Self {
                Self { code: $code, status: $status, message: format!("{}: {cause}", $text).into() }
            }
        )*}
    };
}

errors! {
    internal = 100, 500, "internal server error";
    not_found = 104, 404, "not found";
    bad_request = 107, 400, "bad request";
    not_available = 108, 400, "not available";
    unrecoverable = 112, 416, "unrecoverable position";
    conflict = 113, 409, "conflict";
}

impl Error {
    pub(super) fn under_own_status(&self) -> Response {
        Response::json(self.status, self)
    }
}

impl From<Failure> for Error {
    fn from(Failure { code, msg }: Failure) -> Self {
        match code {
            400 | 413 => Self::bad_request(&msg),
            403 | 404 => Self::not_available(&msg),
            409 | 422 => Self::conflict(&msg),
            _ => Self::internal(&msg),
        }
    }
}
