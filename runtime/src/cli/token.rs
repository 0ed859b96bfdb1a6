//! `moorline token`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use moorline::core::name::{self, Pattern};
use moorline::core::time::WallTime;
use moorline::{Claims, DataDir, Settings, fresh_claims};

#[derive(clap::Args)]
#[command(after_help = "\
A PATTERN is a channel's name, `*`, or a prefix that ends in `:`, `.`, `/` or `$` and then `*`.

Example:
  moorline token --user alice --subscribe 'room:*' --publish room:1")]
pub(super) struct Token {
    /// The user, who may always subscribe to the inbox user:<USER>
    #[arg(long, value_parser = user)]
    user: String,
    /// Allow reading these channels (may be repeated)
    #[arg(long, value_name = "PATTERN")]
    subscribe: Vec<Pattern>,
    /// Allow publishing and signals on these channels (may be repeated)
    #[arg(long, value_name = "PATTERN")]
    publish: Vec<Pattern>,
    /// Allow only signals on these channels (may be repeated)
    #[arg(long, value_name = "PATTERN")]
    signal: Vec<Pattern>,
    /// How long the session's rights last, such as 15m or 7d [default: 24h]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expires_in: Option<Duration>,
}

impl Token {
    pub(super) fn run(self, settings: Settings) -> Result<()> {
        let key = DataDir::new(&settings.data_dir).secret(settings.secret)?;
        let texts = |patterns: &[Pattern]| patterns.iter().map(|p| p.as_str().into()).collect();
        let fresh = fresh_claims(&self.user);
        let claims = Claims {
            exp: self.expires_in.map(|span| fresh.iat.saturating_add_unsigned(span.as_secs())),
            subscribe: texts(&self.subscribe),
            publish: texts(&self.publish),
            signal: texts(&self.signal),
            ..fresh
        };
        let token = key.sign(&claims);
        let issued = WallTime(claims.iat as u64 * 1000);
        key.verify(&token, issued, &settings.config.tokens)
            .context("the gateway would refuse it")?;
        Ok(writeln!(std::io::stdout(), "{token}")?)
    }
}

pub(super) fn user(text: &str) -> Result<String, String> {
    name::check_user(text).map(|()| text.into()).map_err(|cause| format!("the name {cause}"))
}
