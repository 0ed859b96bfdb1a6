//! The flags that give the ports TLS.

use std::path::PathBuf;

use anyhow::{Result, bail};
use moorline::Settings;
use moorline::tls::TlsFiles;

#[derive(clap::Args)]
#[command(next_help_heading = "TLS (changed files are taken as it runs)")]
pub(super) struct Tls {
    /// The client port's certificate and its intermediates, in PEM
    #[arg(long, env = "MOORLINE_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "MOORLINE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// An OCSP response to staple to it, in DER
    #[arg(long, env = "MOORLINE_TLS_OCSP", value_name = "FILE")]
    tls_ocsp: Option<PathBuf>,
    /// The HTTP API's certificate and its intermediates, in PEM
    #[arg(long, env = "MOORLINE_API_TLS_CERT", value_name = "FILE")]
    api_tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "MOORLINE_API_TLS_KEY", value_name = "FILE")]
    api_tls_key: Option<PathBuf>,
    /// An OCSP response to staple to it, in DER
    #[arg(long, env = "MOORLINE_API_TLS_OCSP", value_name = "FILE")]
    api_tls_ocsp: Option<PathBuf>,
}

impl Tls {
    pub(super) fn apply(self, settings: &mut Settings) -> Result<()> {
        let clients = [self.tls_cert, self.tls_key, self.tls_ocsp];
        settings.tls = over(settings.tls.take(), clients, "--tls")?;
        let api = [self.api_tls_cert, self.api_tls_key, self.api_tls_ocsp];
        settings.api_tls = over(settings.api_tls.take(), api, "--api-tls")?;
        Ok(())
    }
}

fn over(
    file: Option<TlsFiles>,
    flags: [Option<PathBuf>; 3],
    prefix: &str,
) -> Result<Option<TlsFiles>> {
    Ok(Some(match (file, flags) {
        (None, [None, None, None]) => return Ok(None),
        (None, [Some(cert), Some(key), ocsp]) => TlsFiles { cert, key, ocsp },
        (None, _) => bail!("TLS takes both {prefix}-cert and {prefix}-key"),
        (Some(file), [cert, key, ocsp]) => TlsFiles {
            cert: cert.unwrap_or(file.cert),
            key: key.unwrap_or(file.key),
            ocsp: ocsp.or(file.ocsp),
        },
    }))
}
