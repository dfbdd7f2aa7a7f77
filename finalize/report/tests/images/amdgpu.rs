use offload_containers::write_bundle;
use offload_report::{Error, Format, Service, Variable, read, verify_code_object};
use offload_targets::amdgpu::Processor;

use crate::{amdgpu_folder, kernel, layout, leading_number, only_image, survives_damage, target};

const KERNELS: [&str; 6] = ["_ZN2ns5scaleIfEEvPT_c", "tiled", "served", "indirect", "spilling", "few_waves"];

#[test]
fn a_code_object_shows_its_kernels() {
    let folder = amdgpu_folder("-mcpu=gfx90a -mattr=+xnack");
    let image = only_image(&folder.read("k.hsaco"));
    assert_eq!((image.target.as_str(), image.format), ("gfx90a:xnack+", Format::CodeObject));
    assert_eq!(image.variables, [Variable { name: "counter".into(), size: 12 }]);
    assert_eq!(image.imports, ["from_host"]);

    let scale = kernel(&image, KERNELS[0]);
    assert_eq!(layout(scale)[..2], [(0, 8), (8, 1)]);
    assert_eq!(scale.arguments[0].kind, "global_buffer");
    assert_eq!((scale.max_work_group_size, scale.dynamic_stack, scale.spills), (Some(64), Some(false), Some(0)));
    assert_eq!(scale.services, []);
    assert_eq!(kernel(&image, "tiled").lds, Some(20000));
    assert_eq!(kernel(&image, "served").services, [Service::Hostcall, Service::Heap]);
    assert_eq!(kernel(&image, "indirect").dynamic_stack, Some(true));
    assert!(kernel(&image, "spilling").spills > Some(0));

    let mut object = only_image(&folder.read("k.o"));
    assert!(std::mem::take(&mut object.kernels[3].calls_imports));
    assert_eq!(
        (object.format, object.kernels, object.variables),
        (Format::AmdgpuObject, image.kernels, image.variables)
    );
}

#[test]
fn llds_output_verifies_and_has_the_figures_that_llvm_prints() {
    let mut cases = [
        "gfx900",
        "gfx908",
        "gfx942",
        "gfx950",
        "gfx1010",
        "gfx1030",
        "gfx1100",
        "gfx1201",
        "gfx1250",
        "gfx11-generic",
    ]
    .map(|name| (Processor::named(name).unwrap(), ""))
    .to_vec();
    let gfx1100 = Processor::named("gfx1100").unwrap();
    cases.extend(
        ["-mattr=+wavefrontsize64,+cumode", "-O0", "--amdhsa-code-object-version=5"].map(|options| (gfx1100, options)),
    );
    for (processor, options) in cases {
        let options = format!("-mcpu={} {options}", processor.name);
        let folder = amdgpu_folder(&options);
        let image = verify_code_object(&folder.read("k.hsaco"), &target(processor.name), &KERNELS).expect(&options);
        let assembly = folder.run(&format!("llc {options} k.ll -o -"));
        for (kernel, printed) in image.kernels.iter().zip(assembly.split("; Kernel info:").skip(1)) {
            let figure = |label: &str| Some(leading_number(printed.split_once(label).unwrap().1));
            // LLVM prints formulas for a kernel with an indirect call.
            if kernel.name != "indirect" {
                assert_eq!(kernel.occupancy.map(u64::from), figure("; Occupancy:"), "{options}: {kernel:?}");
                assert_eq!(kernel.scratch, figure("; ScratchSize:"), "{options}: {kernel:?}");
                assert_eq!(kernel.code_size, figure("; codeLenInByte ="), "{options}: {kernel:?}");
            }
        }
    }
}

#[test]
fn the_wrong_kernels_or_target_do_not_verify() {
    let folder = amdgpu_folder("-mcpu=gfx942");
    let verify = |file: &str, id: &str, kernels: &[&str]| verify_code_object(&folder.read(file), &target(id), kernels);
    let message = |file, id, kernels| verify(file, id, kernels).unwrap_err().to_string();
    assert_eq!(message("k.hsaco", "gfx942", &["_Z4gonev"]), "kernel `gone()` is missing from the image");
    assert_eq!(verify("k.hsaco", "gfx942", &KERNELS[1..]), Err(Error::UnexpectedKernel(KERNELS[0].into())));
    assert_eq!(message("k.hsaco", "gfx942:xnack+", &KERNELS), "the image is for gfx942, not gfx942:xnack+");
    assert!(verify("k.o", "gfx942", &KERNELS).is_err());

    folder.write(
        "init.ll",
        br#"target triple = "amdgcn-amd-amdhsa"
        @llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 1, ptr @f, ptr null}]
        define internal void @f() { ret void }"#,
    );
    folder.run(
        "llc -mcpu=gfx942 -filetype=obj init.ll; ld.lld -shared init.o -o init; ld.lld -shared k.o init.o -o two
         for style in gnu sysv; do ld.lld -shared --hash-style=$style k.o -o $style; done
         echo '{ local: tiled.kd; };' > map; ld.lld -shared --version-script=map k.o -o hidden",
    );
    assert_eq!(verify("init", "gfx942", &[]).unwrap().kernels[0].name, "amdgcn.device.init");
    assert!(verify("gnu", "gfx942", &KERNELS).is_ok() && verify("sysv", "gfx942", &KERNELS).is_ok());
    assert!(message("two", "gfx942", &KERNELS).contains("2 metadata notes"));
    assert_eq!(only_image(&folder.read("two")).kernels.len(), KERNELS.len() + 1);
    assert!(message("hidden", "gfx942", &KERNELS).contains("no exported descriptor `tiled.kd`"));
}

#[test]
fn each_disagreement_is_found() {
    let bytes = amdgpu_folder("-mcpu=gfx942").read("k.hsaco");
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let number = elf.dynsyms.iter().position(|symbol| &elf.dynstrtab[symbol.st_name] == "spilling.kd").unwrap();
    // lld puts the first segment at address 0.
    let descriptor = elf.dynsyms.get(number).unwrap().st_value as usize;
    let info = &elf.dynamic.as_ref().unwrap().info;
    let (sysv, gnu) = (info.hash.unwrap() as usize, info.gnu_hash.unwrap() as usize);
    let text = elf.program_headers.iter().position(|segment| segment.is_executable()).unwrap();
    let stated_target = bytes.windows(6).position(|window| window == b"gfx942").unwrap();
    for (offset, replacement, problem) in [
        (descriptor, [4].as_slice(), "LDS size is 4 in the descriptor and 0 in the metadata"),
        (descriptor + 4, &[1], "scratch size"),
        (descriptor + 8, &[1], "argument size"),
        (descriptor + 17, &[0], "its descriptor leads to"),
        (descriptor + 48, &[0], "VGPRs, but its descriptor asks for 8"),
        (descriptor + 52, &[0], "scratch, which its descriptor leaves off"),
        (descriptor + 57, &[4], "wave size"),
        (descriptor + 57, &[8], "dynamic stack flag"),
        (info.symtab + 24 * number + 16, &[32], "its descriptor has 32 bytes"),
        (64 + 56 * text + 4, &[4], "not in an executable segment"),
        (sysv + 8, &[0; 40], "hash tables do not lead to"),
        (gnu + 16, &[0; 8], "hash tables do not lead to"),
        (49, &[0], "ELF flags are 0x4c"),
        (stated_target, b"gfx950", "its metadata is for gfx950"),
    ] {
        let mut broken = bytes.clone();
        broken[offset..offset + replacement.len()].copy_from_slice(replacement);
        let error = verify_code_object(&broken, &target("gfx942"), &KERNELS).expect_err(problem).to_string();
        assert!(error.contains(problem), "{problem}: {error}");
    }
}

#[test]
fn images_are_found_in_containers_and_for_older_gpus() {
    let folder = amdgpu_folder("-mcpu=gfx803");
    let (old, new) = (folder.read("k.hsaco"), amdgpu_folder("-mcpu=gfx1100").read("k.hsaco"));
    // The ids only label the entries: each image says what it is for.
    folder.write("bundle", &write_bundle(&[(target("gfx900"), &old), (target("gfx1100"), &new)]));
    folder.run(
        r#"printf '.section .hip_fatbin,"a"\n.incbin "bundle"\n' | clang -x assembler -c - -o host.o
           ld.lld -shared host.o -o lib.so; llvm-ar rc lib.a host.o k.ll; llvm-as k.ll"#,
    );
    for file in ["bundle", "lib.so", "lib.a"] {
        assert_eq!(read(&folder.read(file)).unwrap(), [only_image(&old), only_image(&new)], "{file}");
    }
    let old = only_image(&old);
    assert_eq!((old.target.as_str(), old.known_target(), old.kernels[0].occupancy), ("gfx803", None, None));

    let message = |bytes: &[u8]| read(&write_bundle(&[(target("gfx900"), bytes)])).unwrap_err().to_string();
    assert_eq!(
        message(&folder.read("k.bc")),
        "found offload bundle with LLVM bitcode for hipv4-amdgcn-amd-amdhsa--gfx900, but no code object, cubin or PTX"
    );
    assert!(message(&new[..1000]).starts_with("hipv4-amdgcn-amd-amdhsa--gfx900: damaged code object"));
    let nested = (0..offload_report::MAX_NESTING).fold(new, |inner, _| write_bundle(&[(target("gfx900"), &inner)]));
    assert!(read(&nested).is_ok() && message(&nested).ends_with("past the limit of 8 nested containers"));
}

#[test]
fn damaged_objects_are_refused_or_read() {
    let folder = amdgpu_folder("-mcpu=gfx942");
    for file in ["k.hsaco", "k.o"] {
        survives_damage(&folder.read(file), |damaged| {
            if let Ok(image) = verify_code_object(damaged, &target("gfx942"), &KERNELS) {
                assert_eq!(image.kernels.len(), KERNELS.len());
            }
        });
    }
}
