//! Moorline's load generator. It checks what it measures: a run in which a message was lost,
//! doubled or reordered fails and prints no figures.
//!
//! A [`workload`] says what clients do and [`check`]s what they see. A [`protocol`] puts that into
//! one server's words, [`net`] moves the bytes, [`target`] starts or finds the server, [`measure`]
//! takes the figures and [`report`] prints them. [`compare`] runs workloads on other servers too.

mod check;
mod cli;
mod cluster;
mod compare;
mod growth;
mod measure;
mod net;
mod payload;
mod protocol;
mod report;
mod target;
mod workload;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use clap::Parser;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::cli::{Cli, Job};
use crate::net::Fleet;
use crate::protocol::Moorline;
use crate::report::Report;
use crate::target::Target;
use crate::workload::Setup;

fn main() -> ExitCode {
    match run(&Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("moorline-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &Cli) -> Result<()> {
    if let Job::Floor { crowd } = cli.job {
        return compare::floor::serve(crowd);
    }
    if let Job::Generator = cli.job {
        return cluster::generator::serve();
    }
    // A signal ends the run as an error does, so the server is stopped and its data removed.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let setup = Setup { server: &cli.target, timeout: cli.timeout, interrupted: &interrupted };
    let workload = match &cli.job {
        Job::Load(workload) => workload,
        Job::Redis(options) => return print(cli, &workload::redis::run(options, &setup)?),
        Job::Webhook(options) => return print(cli, &workload::webhook::run(options, &setup)?),
        Job::Takeover(options) => return print(cli, &workload::takeover::run(options, &setup)?),
        Job::Http(options) => return print(cli, &workload::http::run(options, &setup)?),
        Job::Clients(options) => return print(cli, &workload::clients::run(options, &setup)?),
        Job::Aging(options) => return print(cli, &workload::aging::run(options, &setup)?),
        Job::Compare(options) => {
            let comparison = compare::run(options, &cli.target, cli.timeout, &interrupted)?;
            print(cli, &comparison)?;
            return comparison.conclude();
        }
        Job::Cluster(options) => {
            return print(cli, &cluster::run(options, &cli.target, cli.timeout, &interrupted)?);
        }
        Job::Floor { .. } | Job::Generator => unreachable!("it was served above"),
        Job::Growth(options) => {
            return print(cli, &growth::run(options, &cli.target, cli.timeout, &interrupted)?);
        }
    };
    target::allow_sockets(workload.connections())?;
    let target = Target::new(&cli.target, cli.timeout)?;
    let protocol = Moorline::new(target.key.clone())?.with_inboxes(workload.first_inbox());
    let mut fleet = Fleet::new(target.endpoint.clone(), protocol, cli.timeout, interrupted)?;
    let outcome = workload.run(&mut fleet, target.process);
    let report = Report {
        outcome: outcome.inspect_err(|_| target.show_log())?,
        settings: workload,
        placement: &target.placement,
    };
    print(cli, &report)
}

fn print(cli: &Cli, report: &(impl serde::Serialize + std::fmt::Display)) -> Result<()> {
    let text = if cli.json { serde_json::to_string(report)? + "\n" } else { report.to_string() };
    Ok(io::stdout().write_all(text.as_bytes())?)
}
