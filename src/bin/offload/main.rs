//! The `offload` program.

mod args;
mod build;
mod check;
mod console;
mod info;
mod inspect;
mod link;
mod watch;
mod why;

use std::process::ExitCode;

use clap::Parser;
use offload::Settings;

use crate::args::{Cli, Command};
use crate::console::{Failure, Outcome};

fn main() -> ExitCode {
    offload_llvm::crash::report_and_exit();
    run(Cli::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Outcome {
    let settings = || Settings::named_or_nearest(cli.config.as_deref()).map_err(Failure::call);
    match &cli.command {
        Command::Link(args) | Command::Finalize(args) => link::run(args, &settings()?),
        Command::Inspect(args) => inspect::run(args),
        Command::Why(args) => why::run(args, &settings()?),
        Command::Check(args) => check::run(args, &settings()?),
        Command::Targets { json } => info::targets(*json),
        Command::Cache { action, cache_dir } => info::cache(*action, cache_dir.clone(), &settings()?),
        Command::Completions { shell } => info::completions(*shell),
    }
}
