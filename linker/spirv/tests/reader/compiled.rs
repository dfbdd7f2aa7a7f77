//! SPIR-V that clang 22 writes, for what depends on options or on a quirk of its backend.

use crate::{assert_contains, llvm, translate};

fn compile(source: &str, options: &[&str]) -> Vec<u8> {
    let common = "-x hip --offload-arch=amdgcnspirv --cuda-device-only -nogpuinc -nogpulib --no-gpu-bundle-output \
                  -fvisibility=default -O3 -c - -o -";
    let source = format!("#define DEVICE extern \"C\" __attribute__((device))\n{source}");
    llvm::run("/usr/bin/clang-22", &[common.split_whitespace().collect(), options.to_vec()].concat(), source.as_bytes())
}

/// The module by way of SPIR-V, and directly.
fn both_ways(source: &str, options: &[&str]) -> [String; 2] {
    let spirv = compile(source, &[options, &["-use-spirv-backend"]].concat());
    // Old attributes are upgraded when LLVM reads bitcode, but not when it reads text.
    let ours = llvm::run("llvm-as", &[], translate(&spirv).as_bytes());
    [llvm::verified(ours), llvm::verified(compile(source, &[options, &["-emit-llvm"]].concat()))]
}

#[test]
fn addresses_in_initializers_keep_their_offsets() {
    let source = "struct S { char c; float *p; short s[2]; };
           DEVICE int table[3] = {1, 2, 3};
           DEVICE S s = {1, nullptr, {2, 3}};
           DEVICE int *to_element = &table[1];
           DEVICE short *to_member = &s.s[1];
           DEVICE const char *to_text[2] = {\"hello\" + 2, &s.c + 1};
           DEVICE int use() { return *to_element + *to_member + *to_text[0]; }";
    let [ours, theirs] = both_ways(source, &[]);
    let pointers: Vec<_> = theirs.lines().filter(|line| line.starts_with("@to_")).collect();
    assert_eq!(pointers.len(), 3);
    pointers.iter().for_each(|line| assert_contains(&ours, line));
}

#[test]
fn math_options_give_the_flags_of_bitcode_that_are_not_in_doubt() {
    let source = "DEVICE float f(float a, float b) { return __builtin_sqrtf(a) / b; }
        #pragma clang fp reassociate(off) reciprocal(off)
        DEVICE float g(float a, float b) { return a / b; }";
    let facts = |module: &str, drops_doubts: bool| {
        let mut facts = Vec::new();
        for line in module.lines().filter(|line| line.contains(" fdiv ") || line.contains("= call ")) {
            let mut line = line.replace(" fast ", " reassoc nnan ninf nsz arcp contract afn ");
            if drops_doubts {
                line = line.replace(" contract", "");
                if line.contains("= call ") {
                    line = line.replace(" reassoc", "").replace(" arcp", "");
                }
            }
            if line.contains(" fdiv ") && !line.contains("arcp") {
                // Where a pragma changed the other flags, `afn` may be left out.
                line = line.replace(" afn", "");
            }
            facts.push(format!("{} {}", line.split(['=', '%']).nth(2).unwrap(), line.contains("!fpmath")));
        }
        let attributes = module.split(' ').filter(|word| word.starts_with("\"no-signed-zeros-fp-math"));
        facts.extend(attributes.map(str::to_owned));
        facts.extend(
            module.split("denormal_fpenv").skip(1).filter_map(|rest| rest.split(')').next()).map(str::to_owned),
        );
        facts
    };
    let option_sets: [&[&str]; 6] = [
        &[],
        &["-ffast-math"],
        &["-ffp-contract=off", "-g"],
        &["-ffinite-math-only"],
        &["-funsafe-math-optimizations"],
        &["-fgpu-flush-denormals-to-zero", "-fno-hip-fp32-correctly-rounded-divide-sqrt"],
    ];
    for options in option_sets {
        let [ours, theirs] = both_ways(source, options);
        assert!(facts(&theirs, true).len() >= 2);
        assert_eq!(facts(&ours, false), facts(&theirs, true), "{options:?}");
    }
}

#[test]
fn an_empty_endless_loop_stays() {
    for body in ["while (true) {}", "for (;;) {}", "do {} while (1);"] {
        let spirv = compile(&format!("DEVICE void spin(int *p) {{ *p = 1; {body} }}"), &["-use-spirv-backend"]);
        assert_contains(&llvm::optimized(translate(&spirv)), "br label");
    }
}
