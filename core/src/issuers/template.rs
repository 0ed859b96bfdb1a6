//! Patterns with places for claims, such as `org:{org_id}:*`.
//!
//! Users can often choose a claim's text, so it must never reach beyond its place. A place is one
//! whole part of a name, and never the first, which is what makes an inbox or a system channel.
//! The text may hold no `*`, and no separator that any of the issuer's templates uses.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::name::{self, Pattern};
use crate::token::TokenError;
use crate::token::claims::as_text;

const SEPARATORS: [char; 3] = [':', '.', '/'];
/// The patterns that one template may make from lists.
const MAX_PATTERNS: usize = 1000;

/// A JSON object's fields, not yet read.
pub(super) type Object<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Template {
    start: String,
    /// Each claim, with the text after it.
    places: Vec<(String, String)>,
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let bad = |cause: &str| format!("the template {text:?} {cause}");
        let mut pieces = text.split('{');
        let start = pieces.next().unwrap_or_default();
        let (mut places, mut before, mut sample) = (Vec::new(), start, start.to_owned());
        for piece in pieces {
            let (claim, after) =
                piece.split_once('}').ok_or_else(|| bad("has a `{` with no `}`"))?;
            if claim.trim().is_empty() {
                return Err(bad("names no claim between `{` and `}`"));
            }
            if !before.ends_with(SEPARATORS) || !(after.is_empty() || after.starts_with(SEPARATORS))
            {
                return Err(bad(
                    "must have `:`, `.` or `/` before each claim, and one of them or the end after it",
                ));
            }
            places.push((claim.trim().to_owned(), after.to_owned()));
            (before, sample) = (after, sample + "x" + after);
        }
        if sample.contains('}') {
            return Err(bad("has a `}` with no `{`"));
        }
        Pattern::try_from(sample).map_err(|error| bad(&error.cause().to_string()))?;
        Ok(Self { start: start.into(), places })
    }
}

/// What fills the templates of one issuer for one token.
pub(super) struct Filling<'a> {
    pub claims: Object<'a>,
    /// It goes before `sub`, so that two issuers' users do not share channels.
    pub user_prefix: &'a str,
    pub separators: Vec<char>,
}

/// The separators that any of `templates` sets around claims.
pub(super) fn separators<'a>(templates: impl Iterator<Item = &'a Template> + Clone) -> Vec<char> {
    let uses = |template: &Template, separator| {
        let mut texts = template.places.iter().flat_map(|(_, after)| [&template.start, after]);
        texts.any(|text| text.contains(separator))
    };
    SEPARATORS
        .into_iter()
        .filter(|&it| templates.clone().any(|template| uses(template, it)))
        .collect()
}

impl Template {
    /// Its patterns: none if a claim is missing, and one for each entry of a claim that is a list.
    pub(super) fn fill(&self, filling: &Filling<'_>) -> Result<Vec<Pattern>, TokenError> {
        let mut texts = vec![self.start.clone()];
        for (claim, after) in &self.places {
            let bad = |cause| TokenError::Template(claim.clone(), cause);
            let values = filling.values(claim).map_err(bad)?;
            if texts.len() * values.len() > MAX_PATTERNS {
                return Err(bad(format!(
                    "it makes over {MAX_PATTERNS} patterns from one template"
                )));
            }
            let each = |text| values.iter().map(move |value| format!("{text}{value}{after}"));
            texts = texts.iter().flat_map(each).collect();
        }
        // One that has grown too long could match no channel.
        Ok(texts.into_iter().filter_map(|text| text.try_into().ok()).collect())
    }
}

impl Filling<'_> {
    fn values(&self, claim: &str) -> Result<Vec<String>, String> {
        let Some(raw) = find(&self.claims, claim) else { return Ok(Vec::new()) };
        let prefix = if claim == "sub" { self.user_prefix } else { "" };
        match serde_json::from_str::<Vec<&RawValue>>(raw.get()) {
            // One group with an odd name is no reason to keep its members out of the others.
            Ok(list) => Ok(list.into_iter().filter_map(|entry| self.value(entry).ok()).collect()),
            Err(_) if ["null", r#""""#].contains(&raw.get()) => Ok(Vec::new()),
            Err(_) => Ok(vec![format!("{prefix}{}", self.value(raw)?)]),
        }
    }

    fn value(&self, raw: &RawValue) -> Result<String, String> {
        let text = as_text(raw).ok_or("it must be a string, an integer or a list of them")?;
        name::check(&text).map_err(|cause| format!("it {cause}"))?;
        match text.chars().find(|found| self.separators.contains(found)) {
            Some(found) => {
                Err(format!("it contains `{found}`, which the templates use as a separator"))
            }
            None => Ok(text),
        }
    }
}

/// The claim of exactly this name, which may be a URL, or else the field at this dotted path.
fn find<'a>(claims: &Object<'a>, name: &str) -> Option<&'a RawValue> {
    claims.get(name).copied().or_else(|| {
        let (outer, inner) = name.rsplit_once('.')?;
        let object: Object<'a> = serde_json::from_str(find(claims, outer)?.get()).ok()?;
        object.get(inner).copied()
    })
}
