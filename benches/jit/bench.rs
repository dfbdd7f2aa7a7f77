//! `jit-bench INPUT ARCH MODE COUNT`: times link + finalize in process, and prints one JSON object.
//!
//! | Mode | Each call | Figures beside `count` |
//! |---|---|---|
//! | `cold` | every kernel, on a warm handle with no cache | `median_seconds`, `min_seconds`, `first_seconds` |
//! | `kernel:NAME` | the same for one kernel | the same |
//! | `hit` | every kernel, from the cache in `OFFLOAD_CACHE_DIR` or the usual one | the same |
//! | `threads` | as `cold` | `calls_per_second_1`, `calls_per_second_2`, `speedup` |
//! | `memory` | as `cold` | `rss_bytes_early` after a tenth of the calls, `rss_bytes_end` |
//!
//! bench.c and bench.py do the same through the other two interfaces.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use offload::{CacheLocation, Config, Input, Options, Session};
use serde_json::json;

fn resident_bytes() -> Result<u64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kibibytes.ok_or("no VmRSS")?.parse::<u64>()? << 10)
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, arch, mode, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: jit-bench INPUT ARCH MODE COUNT".into());
    };
    let (data, count) = (std::fs::read(path)?, count.parse::<std::num::NonZero<usize>>()?.get());
    let cache = if mode == "hit" { CacheLocation::Usual } else { CacheLocation::Off };
    let session = Session::new(Config { cache, ..Config::default() });
    let kernels = Vec::from_iter(mode.strip_prefix("kernel:").map(str::to_owned));
    let options = Options { kernels, ..Options::default() };
    let call = || -> offload::Result<f64> {
        let start = Instant::now();
        let program = session.link(&[Input::bytes("input", &data[..])])?;
        black_box(program.finalize(offload::target(arch)?, &options)?);
        drop(program);
        Ok(start.elapsed().as_secs_f64())
    };
    let repeat = |count| (0..count).try_for_each(|_| call().map(drop));
    let throughput = |threads: usize, count| -> offload::Result<f64> {
        let start = Instant::now();
        std::thread::scope(|scope| {
            let callers: Vec<_> = (0..threads).map(|_| scope.spawn(|| repeat(count))).collect();
            callers.into_iter().try_for_each(|caller| caller.join().expect("the library never panics"))
        })?;
        Ok((threads * count) as f64 / start.elapsed().as_secs_f64())
    };

    let first = call()?;
    let figures = match mode.as_str() {
        "threads" => {
            throughput(2, 3)?;
            let (one, two) = (throughput(1, count)?, throughput(2, count)?);
            json!({"count": count, "calls_per_second_1": one, "calls_per_second_2": two, "speedup": two / one})
        }
        "memory" => {
            repeat(count / 10)?;
            let early = resident_bytes()?;
            repeat(count - count / 10)?;
            json!({"count": count, "rss_bytes_early": early, "rss_bytes_end": resident_bytes()?})
        }
        _ if mode == "cold" || mode == "hit" || !options.kernels.is_empty() => {
            let mut times = (0..count).map(|_| call()).collect::<Result<Vec<_>, _>>()?;
            times.sort_by(f64::total_cmp);
            json!({"count": count, "median_seconds": times[count / 2], "min_seconds": times[0], "first_seconds": first})
        }
        _ => return Err(format!("there is no mode {mode}").into()),
    };
    println!("{figures}");
    Ok(())
}
