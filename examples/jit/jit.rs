//! `jit INPUT TARGET OUT`: finalizes the kernel `saxpy` for a target that is chosen at run time.

use std::process::ExitCode;

use offload::{Input, Options, Result};

fn jit(input: &str, target: &str, out: &str) -> Result<()> {
    let program = offload::link(&[Input::file(input)?])?;
    let options = Options { kernels: vec!["saxpy".into()], ..Options::default() };
    let image = program.finalize(offload::target(target)?, &options)?;
    for kernel in image.kernels() {
        println!("{}", kernel.name);
    }
    offload::write_file(out.as_ref(), &image.data)
}

fn main() -> ExitCode {
    let [_, input, target, out] = &std::env::args().collect::<Vec<_>>()[..] else {
        eprintln!("usage: jit INPUT TARGET OUT");
        return ExitCode::from(2);
    };
    jit(input, target, out)
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
