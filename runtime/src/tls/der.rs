//! The few fields of a certificate (RFC 5280 §4.1) and an OCSP response (RFC 6960 §4.2.1) that say
//! whether they belong together, and until when. Signatures are for clients to check.

use std::time::SystemTime;

use yasna::models::TaggedDerValue as Value;
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_INTEGER, TAG_SEQUENCE, TAG_UTCTIME};
use yasna::{DERWriter, Tag};

pub(super) struct Certificate {
    serial: Vec<u8>,
    pub(super) expires: SystemTime,
}

impl Certificate {
    pub(super) fn parse(der: &[u8]) -> Option<Self> {
        let signed = within(within(values(der)?.first()?)?.first()?)?;
        let mut fields = signed.iter().skip_while(|field| field.tag() != TAG_INTEGER);
        let serial = fields.next()?.value().into();
        Some(Self { serial, expires: time(within(fields.nth(2)?)?.get(1)?)? })
    }
}

/// What an OCSP response says, for each certificate that it is about.
pub(super) struct Statuses(Vec<Status>);

struct Status {
    serial: Vec<u8>,
    next_update: Option<SystemTime>,
}

impl Statuses {
    /// There are none in a responder's refusal, which has no second field.
    pub(super) fn parse(der: &[u8]) -> Option<Self> {
        let typed = within(within(within(values(der)?.first()?)?.get(1)?)?.first()?)?;
        let signed = within(within(within(typed.get(1)?)?.first()?)?.first()?)?;
        let statuses = within(signed.iter().find(|field| field.tag() == TAG_SEQUENCE)?)?;
        statuses.iter().map(Status::parse).collect::<Option<_>>().map(Self)
    }

    /// Why they must not be stapled to `leaf`, if so. Some browsers would refuse the connection.
    pub(super) fn objection(&self, leaf: &Certificate, now: SystemTime) -> Option<&'static str> {
        match self.0.iter().find(|status| status.serial == leaf.serial) {
            None => Some("it is about another certificate"),
            Some(status) => status.next_update.filter(|&at| at <= now).map(|_| "it has expired"),
        }
    }
}

impl Status {
    fn parse(value: &Value) -> Option<Self> {
        let fields = within(value)?;
        let next_update = match fields.get(3).filter(|field| field.tag() == Tag::context(0)) {
            Some(field) => Some(time(within(field)?.first()?)?),
            None => None,
        };
        Some(Self { serial: within(fields.first()?)?.get(3)?.value().into(), next_update })
    }
}

fn within(value: &Value) -> Option<Vec<Value>> {
    values(value.value())
}

/// The values that `der` has one after another. `yasna` reads those only as a sequence's.
fn values(der: &[u8]) -> Option<Vec<Value>> {
    let wrap = |to: DERWriter<'_>| to.write_sequence(|to| to.next().write_der(der));
    let sequence = yasna::construct_der(wrap);
    yasna::parse_der(&sequence, |all| all.collect_sequence_of(|one| one.read_tagged_der())).ok()
}

fn time(value: &Value) -> Option<SystemTime> {
    let digits = str::from_utf8(value.value()).ok()?;
    let century = match value.tag() {
        TAG_GENERALIZEDTIME => "",
        TAG_UTCTIME if digits < "50" => "20",
        TAG_UTCTIME => "19",
        _ => return None,
    };
    let mut text = [century, digits].concat().into_bytes();
    text.get(13)?;
    for (at, mark) in [(12, b':'), (10, b':'), (8, b'T'), (6, b'-'), (4, b'-')] {
        text.insert(at, mark);
    }
    humantime::parse_rfc3339(str::from_utf8(&text).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    /// By `openssl req -x509`.
    const CERTIFICATE: &str = "\
        MIIBZTCCAQugAwIBAgICEjQwCgYIKoZIzj0EAwIwETEPMA0GA1UEAwwGYS50ZXN0MB4XDTI3MDEwNDA5NDUwNVoX\
        DTI3MDIwMzA5NDUwNVowETEPMA0GA1UEAwwGYS50ZXN0MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE7EJBnfzi\
        hXmGMviTQNWiLOqbg+g90BZIFTeAvPHAxmHj1hj3qat2jcy9Fkyz2ft2F3JbYtuKYMoaXg0/5bPTM6NTMFEwHQYD\
        VR0OBBYEFLS75+ghAxlEvjESWZ1orIMQZP+jMB8GA1UdIwQYMBaAFLS75+ghAxlEvjESWZ1orIMQZP+jMA8GA1Ud\
        EwEB/wQFMAMBAf8wCgYIKoZIzj0EAwIDSAAwRQIhAJVY5aTnf3jNh9wt6pobQ1Wg5MNGDmAavGael8ASQTYIAiBw\
        pkMxJubWRm76foHQ0ugHwN64zwo3zj2UoE+DehWG+g==";
    /// By `openssl ocsp`, about that certificate.
    const RESPONSE: &str = "\
        MIIBAQoBAKCB+zCB+AYJKwYBBQUHMAEBBIHqMIHnMIGNoRMwETEPMA0GA1UEAwwGYS50ZXN0GA8yMDI3MDEwNDA5\
        NDUwNVowZTBjMDswCQYFKw4DAhoFAAQUQuuwjkmkwnX9YngqJjAgeQ0zvjAEFLS75+ghAxlEvjESWZ1orIMQZP+j\
        AgISNIAAGA8yMDI3MDEwNDA5NDUwNVqgERgPMjAyNzAxMTEwOTQ1MDVaMAoGCCqGSM49BAMCA0kAMEYCIQCz0Qzr\
        gUfb0iraxD4IqUmeA8Zj7DQ3OFURRS/7TaOgGgIhAPp0PHo1YZdDWdilxQT12BBhMY/8XQtmZFPpATZmcj+G";

    #[test]
    fn a_response_is_good_until_its_next_update_and_no_part_of_one_is_a_response() {
        let at = |time| humantime::parse_rfc3339(time).unwrap();
        let leaf = Certificate::parse(&STANDARD.decode(CERTIFICATE).unwrap()).unwrap();
        assert_eq!(leaf.expires, at("2027-02-03T09:45:05Z"));
        let response = STANDARD.decode(RESPONSE).unwrap();
        let statuses = Statuses::parse(&response).unwrap();
        assert_eq!(statuses.objection(&leaf, at("2027-01-11T09:45:04Z")), None);
        assert_eq!(statuses.objection(&leaf, at("2027-01-11T09:45:05Z")), Some("it has expired"));
        assert!((0..response.len()).all(|end| Statuses::parse(&response[..end]).is_none()));
        let try_later = [0x30, 3, 0x0a, 1, 3];
        assert!(Statuses::parse(&try_later).is_none());
    }
}
