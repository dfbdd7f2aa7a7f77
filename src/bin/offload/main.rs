//! The `offload` program.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use offload::{CacheLocation, Config, Emit, Input, LibraryPaths, Observer, Options, Request, Result, Session};

/// Links GPU bitcode with device libraries, and finalizes it for a GPU
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Link inputs, and finalize them for each --arch
    Link(Link),
    /// Finalize a saved Program, generic bitcode, SPIR-V or a bundle for each --arch
    Finalize(Link),
}

#[derive(Args)]
struct Link {
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    #[arg(short)]
    output: PathBuf,
    #[arg(long)]
    arch: Vec<String>,
    #[arg(long)]
    emit: Option<Emit>,
    #[arg(long)]
    kernel: Vec<String>,
    #[arg(short = 'O')]
    level: Option<u8>,
    #[arg(short)]
    jobs: Option<std::num::NonZero<usize>>,
    #[arg(long)]
    rocm_path: Option<PathBuf>,
    #[arg(long)]
    cuda_path: Option<PathBuf>,
    #[arg(long)]
    no_cache: bool,
    #[arg(long)]
    save_temps: bool,
    #[arg(long)]
    time: bool,
}

struct Times;

impl Observer for Times {
    fn phase(&self, name: &'static str, took: std::time::Duration) {
        eprintln!("{name}: {took:.1?}");
    }

    fn units_planned(&self, count: usize) {
        eprintln!("{count} units");
    }
}

fn link(args: &Link) -> Result<()> {
    let paths = LibraryPaths { rocm: args.rocm_path.clone(), cuda: args.cuda_path.clone() };
    let cache = if args.no_cache { CacheLocation::Off } else { CacheLocation::Usual };
    let session = Session::new(Config { paths, cache, threads: args.jobs, ..Config::default() });
    let program = session.link_lazily(&args.inputs.iter().map(Input::file).collect::<Result<Vec<_>>>()?)?;
    let options = Options { level: args.level, kernels: args.kernel.clone(), ..Options::default() };
    if args.arch == ["amdgcnspirv"] {
        return offload::write_file(&args.output, &program.save(None, &options)?);
    }
    let mut targets = args.arch.iter().map(|id| offload::target(id)).collect::<Result<Vec<_>>>()?;
    if targets.is_empty() {
        targets = program.targets()?;
    }
    let temporaries = args.save_temps.then_some(&*args.output);
    let observer: &dyn Observer = if args.time { &Times } else { &() };
    let requests: Vec<_> =
        targets.iter().map(|&it| Request { temporaries, observer, ..Request::new(it, &options) }).collect();
    let output = program.output(args.emit.unwrap_or(Emit::for_output(&args.output, &targets)), &requests)?;
    output.images.iter().flat_map(|image| &image.warnings).for_each(|warning| eprintln!("warning: {warning}"));
    // Freeing LLVM's state takes longer than a small link.
    std::mem::forget((session, program));
    offload::write_file(&args.output, output.data())
}

fn main() -> ExitCode {
    offload_llvm::crash::report_and_exit();
    let (Command::Link(args) | Command::Finalize(args)) = Cli::parse().command;
    match link(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
