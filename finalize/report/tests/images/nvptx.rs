use offload_report::{Error, Format, Service, Variable, read, verify_cubin, verify_ptx};

use crate::{kernel, layout, leading_number, nvptx_folder, only_image, survives_damage, target};

const KERNELS: [&str; 7] = ["plain", "large", "tiled", "served", "recursive", "indirect", "spilling"];

#[test]
fn ptx_shows_what_each_kernel_reaches() {
    let ptx = nvptx_folder("sm_80").read("k.ptx");
    let image = verify_ptx(&ptx, &target("sm_80"), &KERNELS).unwrap();
    assert_eq!((image.format, image.version.as_deref()), (Format::Ptx, Some("8.8")));
    assert_eq!(image.variables[0], Variable { name: "counter".into(), size: 12 });
    assert_eq!(image.imports, ["vprintf", "malloc"]);
    assert_eq!(layout(kernel(&image, "plain")), [(0, 1), (8, 8), (16, 4), (32, 24)]);
    assert_eq!(kernel(&image, "plain").max_work_group_size, Some(256));
    for (name, shared, dynamic_stack, services) in [
        ("plain", 0, false, [].as_slice()),
        ("tiled", 20016, false, &[]),
        ("served", 0, false, &[Service::Heap, Service::Printf]),
        ("recursive", 20000, true, &[]),
        ("indirect", 0, true, &[Service::Printf]),
    ] {
        let kernel = kernel(&image, name);
        assert_eq!(
            (kernel.lds, kernel.dynamic_stack, &*kernel.services),
            (Some(shared), Some(dynamic_stack), services),
            "{name}"
        );
        assert_eq!((kernel.registers, kernel.calls_imports), (None, false));
    }

    let windows = format!("\u{feff}{}", String::from_utf8(ptx.clone()).unwrap().replace('\n', "\r\n"));
    assert_eq!(only_image(windows.as_bytes()).kernels, image.kernels);
    assert_eq!(verify_ptx(&ptx, &target("sm_80"), &["print"]), Err(Error::MissingKernel("print".into())));
    assert!(matches!(verify_ptx(&ptx, &target("sm_90"), &KERNELS), Err(Error::WrongTarget { .. })));
    assert!(read(&ptx[..ptx.len() - 60]).unwrap_err().to_string().ends_with("in `spilling`"));
}

#[test]
fn ptx_written_by_hand_is_read_as_ptxas_reads_it() {
    let folder = nvptx_folder("sm_80");
    let ptx = r#"/* .entry no() { */ .version 8.0
        .target sm_80, texmode_independent
        .address_size 64
        .file 1 "C:\a { .entry // b\"
        .extern .func elsewhere();
        .extern .shared .align 8 .b8 sized_at_launch[];
        .visible .global .v2 .u16 a[2][0x3], b = {1, 2};
        .visible .entry k(.param.u16 x, .param.u64 .ptr.global.align 256 p, .param.align 4 .b8 s[010])
        .pragma "nounroll";
        { .reg.u64 r; mov.u64 r, sized_at_launch; alloca.u64 r, r; call elsewhere; ret; } // }
        .visible .entry empty { ret; }"#;
    folder.write("k.ptx", ptx.as_bytes());
    folder.run("ptxas -c -arch sm_80 k.ptx -o k.cubin");
    let (image, cubin) = (only_image(ptx.as_bytes()), only_image(&folder.read("k.cubin")));
    assert_eq!((image.kernels.len(), &image.variables), (2, &cubin.variables));
    let (k, compiled) = (kernel(&image, "k"), kernel(&cubin, "k"));
    assert_eq!(k.arguments, compiled.arguments);
    assert_eq!((&*k.services, k.dynamic_stack), ([Service::DynamicLds].as_slice(), Some(true)));
    assert!(k.calls_imports && compiled.calls_imports && !kernel(&image, "empty").calls_imports);
}

#[test]
fn a_cubin_has_the_figures_that_ptxas_prints() {
    for sm in ["sm_75", "sm_80", "sm_90a", "sm_100f", "sm_120a"] {
        let folder = nvptx_folder(sm);
        let log = folder.run(&format!("ptxas -v -arch {sm} k.ptx -o k.cubin"));
        let image = verify_cubin(&folder.read("k.cubin"), &target(sm), &KERNELS).unwrap();
        let ptx = only_image(&folder.read("k.ptx"));
        assert_eq!(only_image(&folder.read("k.cubin")).target, sm.trim_end_matches('f'));
        assert_eq!(image.variables, ptx.variables);
        for printed in log.split("Compiling entry function '").skip(1) {
            let name = printed.split_once('\'').unwrap().0;
            let before = |label: &str| {
                printed.split_once(label).map_or(0, |(text, _)| leading_number(text.rsplit(' ').next().unwrap()))
            };
            let (found, source) = (kernel(&image, name), kernel(&ptx, name));
            assert_eq!(found.registers.map(u64::from), Some(before(" registers")), "{sm} {name}");
            assert_eq!(found.lds, Some(before(" bytes smem")), "{sm} {name}");
            let stack = before(" bytes stack frame").max(before(" bytes cumulative stack size"));
            assert_eq!(found.scratch, Some(stack), "{sm} {name}");
            assert_eq!(found.spills.map(|spills| spills > 0), Some(before(" bytes spill stores") > 0), "{sm} {name}");
            assert_eq!((&found.arguments, &found.services), (&source.arguments, &source.services), "{sm} {name}");
            assert_eq!(found.max_work_group_size, source.max_work_group_size);
        }
        assert!(kernel(&image, "spilling").spills > Some(0));
        assert!(kernel(&image, "tiled").occupancy < kernel(&image, "plain").occupancy);
    }
}

#[test]
fn a_cubin_from_nvlink_has_what_its_callees_need() {
    let folder = nvptx_folder("sm_90");
    folder.run("ptxas -c -arch sm_90 k.ptx -o k.cubin; nvlink -arch sm_90 k.cubin -o linked.cubin");
    let [relocatable, linked] = ["k.cubin", "linked.cubin"].map(|file| only_image(&folder.read(file)));
    assert_eq!((kernel(&relocatable, "recursive").lds, kernel(&relocatable, "recursive").registers), (None, None));
    let recursive = kernel(&linked, "recursive");
    assert_eq!((recursive.lds, recursive.scratch, recursive.dynamic_stack), (Some(20000), None, Some(true)));
    assert_eq!(kernel(&linked, "served").services, [Service::Heap, Service::Printf]);
    assert_eq!(kernel(&linked, "indirect").services, [Service::Printf]);
    assert_eq!(kernel(&linked, "plain").services, []);
}

#[test]
fn damaged_images_are_refused_or_read() {
    let folder = nvptx_folder("sm_90");
    folder.run("ptxas -arch sm_90 k.ptx -o k.cubin");
    for (file, verify) in [("k.ptx", verify_ptx as fn(&[u8], &_, &[&str]) -> _), ("k.cubin", verify_cubin)] {
        survives_damage(&folder.read(file), |damaged| {
            if let Ok(image) = verify(damaged, &target("sm_90"), &KERNELS) {
                assert_eq!(image.kernels.len(), KERNELS.len());
            }
        });
    }
}
