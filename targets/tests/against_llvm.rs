//! The tables, held against LLVM's own tools and AMD's device libraries.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use offload_targets::amdgpu::{HiddenArg, Processor, TargetId, Usage};
use offload_targets::nvptx::{PtxVersion, Sm};

static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/get-llvm")).output().unwrap();
    PathBuf::from(String::from_utf8(output.stdout).unwrap().trim()).join("bin")
});

fn run(tool: &str, arguments: &str, input: &[u8]) -> Output {
    let mut command = Command::new(BIN.join(tool));
    command.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{tool} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

fn llc(arguments: &str, ir: &str) -> String {
    String::from_utf8(run("llc", arguments, ir.as_bytes()).stdout).unwrap()
}

fn names_in_help(triple: &str, wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let help = String::from_utf8(run("llc", &format!("-mtriple={triple} -mcpu=help"), b"").stderr).unwrap();
    let choices = help.lines().filter(|line| line.contains("- Select the") || line.contains("- Use PTX version"));
    choices.filter_map(|line| line.split_whitespace().next()).filter(|name| wanted(name)).map(str::to_owned).collect()
}

/// The number after each `label` in `text`.
fn numbers(text: &str, label: &str) -> Vec<u32> {
    let digits = |rest: &str| rest.trim_start().split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap();
    text.split(label).skip(1).map(digits).collect()
}

#[test]
fn the_lists_are_llvms() {
    let amd = names_in_help("amdgcn", |name| name.starts_with("gfx9") || name.starts_with("gfx1"));
    assert_eq!(amd, Processor::ALL.iter().map(|processor| processor.name.to_owned()).collect());
    assert_eq!(names_in_help("nvptx64", |name| name.starts_with("sm_")), Sm::all().map(|sm| sm.to_string()).collect());
    let versions = names_in_help("nvptx64", |name| name.starts_with("ptx"));
    assert_eq!(versions, PtxVersion::all().map(|version| format!("ptx{}", version.0)).collect());
}

#[test]
fn elf_flags_are_llvms() {
    let with_features = ["gfx90a:xnack+", "gfx90a:sramecc+:xnack-", "gfx942:sramecc-", "gfx9-generic:xnack-"];
    for id in Processor::ALL.iter().map(TargetId::from).chain(with_features.map(|id| id.parse().unwrap())) {
        let features: Vec<_> =
            id.features().map(|(name, on)| format!("{}{name}", if on { '+' } else { '-' })).collect();
        let arguments = format!(
            "-mtriple=amdgcn-amd-amdhsa -filetype=obj -mcpu={} -mattr={}",
            id.processor.name,
            features.join(",")
        );
        let object = run("llc", &arguments, b"define amdgpu_kernel void @k() { ret void }").stdout;
        let flags = u32::from_le_bytes(object[48..52].try_into().unwrap());
        assert_eq!(id.elf_flags(), flags, "{id}");
        assert_eq!(TargetId::from_elf_flags(flags), Ok(id));
    }
}

#[test]
fn the_least_ptx_version_is_the_one_llvm_picks() {
    for sm in Sm::all() {
        let ptx = llc(&format!("-mtriple=nvptx64-nvidia-cuda -mcpu={sm}"), "");
        assert!(ptx.contains(&format!(".version {}\n", sm.min_ptx_version())), "{sm}: {ptx}");
    }
}

#[test]
fn occupancy_is_llvms() {
    // The last VGPR and SGPR that the kernel uses, its LDS, and its smallest and largest work-group.
    let mut shapes = vec![(0, 0, 0, 1, 1024), (0, 0, 0, 1024, 1024), (0, 0, 0, 128, 128), (0, 0, 0, 320, 704)];
    shapes.extend([24, 40, 64, 84, 96, 130, 200, 255].map(|vgpr| (vgpr, 0, 0, 1, 64)));
    shapes.extend([57, 73, 78, 90, 99].map(|sgpr| (0, sgpr, 0, 1, 256)));
    shapes.extend(
        [(3000, 1, 64), (5461, 1, 128), (9000, 192, 192), (21800, 1, 256), (40000, 1, 1024), (65536, 64, 512)]
            .map(|(lds, min, max)| (0, 0, lds, min, max)),
    );
    let mut ir = String::new();
    for (index, (vgpr, sgpr, lds, min, max)) in shapes.iter().enumerate() {
        let touch =
            if *lds == 0 { String::new() } else { format!("store volatile i8 0, ptr addrspace(3) @lds{index}") };
        ir += &format!(
            "@lds{index} = internal addrspace(3) global [{lds} x i8] poison
             define amdgpu_kernel void @k{index}() \"amdgpu-flat-work-group-size\"=\"{min},{max}\" {{
               call void asm sideeffect \"\", \"~{{v{vgpr}}},~{{s{sgpr}}}\"()
               {touch}
               ret void
             }}\n"
        );
    }
    for processor in Processor::ALL {
        let default = processor.default_wave_size();
        for (wave_size, cu_mode) in [(default, false), (64, true)] {
            if !processor.supports_wave_size(wave_size) || (cu_mode && default == 64) {
                continue;
            }
            let features = if cu_mode { "+wavefrontsize64,+cumode" } else { "" };
            let asm = llc(&format!("-mtriple=amdgcn-amd-amdhsa -O1 -mcpu={} -mattr={features}", processor.name), &ir);
            assert_eq!(numbers(&asm, ".wavefront_size:"), vec![wave_size; shapes.len()]);
            let (vgprs, sgprs) = (numbers(&asm, ".vgpr_count:"), numbers(&asm, ".sgpr_count:"));
            let (occupancy, blocks) = (numbers(&asm, "; Occupancy:"), numbers(&asm, "; VGPRBlocks:"));
            let allocated = numbers(&asm, "; NumVGPRsForWavesPerEU:");
            for (index, &(_, _, lds, min, max)) in shapes.iter().enumerate() {
                let usage = Usage {
                    vgprs: vgprs[index],
                    sgprs: sgprs[index],
                    lds,
                    wave_size,
                    work_group_sizes: min..=max,
                    cu_mode,
                };
                assert_eq!(processor.occupancy(&usage), occupancy[index], "{}: {usage:?}", processor.name);
                let granule = processor.vgpr_encoding_granule(wave_size);
                assert_eq!(allocated[index].div_ceil(granule), blocks[index] + 1, "{}: {usage:?}", processor.name);
            }
        }
    }
}

#[test]
fn hidden_arguments_lie_where_llvm_puts_them() {
    let ir = r#"@dynamic = external addrspace(3) global [0 x i32]
        define amdgpu_kernel void @k() { store volatile i32 0, ptr addrspace(3) @dynamic  ret void }
        !llvm.printf.fmts = !{!0}
        !0 = !{!"1:0:text"}"#;
    let asm = llc("-mtriple=amdgcn-amd-amdhsa -mcpu=gfx900", ir);
    for argument in HiddenArg::ALL {
        let before = &asm[..asm.find(argument.value_kind()).unwrap()];
        assert_eq!(numbers(before, ".offset:").pop().map(u64::from), Some(argument.offset()), "{argument:?}");
        assert_eq!(numbers(before, " .size:").pop().map(u64::from), Some(argument.size()), "{argument:?}");
    }
}

#[test]
fn isa_versions_are_the_device_libraries() {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
    let bitcode = variable("OFFLOAD_SDK").unwrap_or(cache.join("offload-sdk")).join("rocm/amdgcn/bitcode");
    let mut compared = 0;
    for processor in Processor::ALL {
        let file = format!("oclc_isa_version_{}.bc", &processor.name[3..]);
        if let Ok(library) = std::fs::read(bitcode.join(file)) {
            let ir = String::from_utf8(run("llvm-dis", "-", &library).stdout).unwrap();
            assert_eq!(numbers(&ir, "constant i32"), [processor.isa_version()], "{}", processor.name);
            compared += 1;
        }
    }
    assert!(compared > 30, "the SDK is missing from {}", bitcode.display());
}
