//! The target and the merged note.

use offload_assemble::amdgpu::LinkOptions;
use offload_targets::amdgpu::HiddenArg;
use rmpv::Value;

use crate::support::*;

fn kernel(linkage: &str, name: &str, arguments: &str) -> String {
    format!("define {linkage} amdgpu_kernel void @{name}({arguments}) {{ ret void }}\n")
}

fn with_formats(formats: &[&str]) -> Vec<u8> {
    let nodes: Vec<_> = (0..formats.len()).map(|number| format!("!{number}")).collect();
    let texts: String =
        nodes.iter().zip(formats).map(|(node, format)| format!("{node} = !{{!\"{format}\"}}\n")).collect();
    compile(&format!("!llvm.printf.fmts = !{{{}}}\n{texts}", nodes.join(",")))
}

fn optional_arguments(kernel: &Value) -> Vec<(HiddenArg, u64)> {
    let arguments = kernel[".args"].as_array().unwrap();
    assert!(arguments.is_sorted_by_key(|argument| argument[".offset"].as_u64()));
    let optional =
        |arg: &Value| Some((HiddenArg::from_value_kind(arg[".value_kind"].as_str()?)?, arg[".offset"].as_u64()?));
    arguments.iter().filter_map(optional).collect()
}

#[test]
fn one_note_describes_the_kernels_that_won() {
    let a = compile(&(kernel("weak", "shared", "i8 %a") + &kernel("", "first", "")));
    let b = compile(&kernel("", "shared", "i16 %b"));
    let images = link_both_ways(&[&a, &b]);
    let kernels = images[0].kernels();
    let names: Vec<_> = kernels.iter().filter_map(|kernel| kernel[".name"].as_str()).collect();
    assert_eq!(names, ["first", "shared"]);
    assert_eq!(kernels[1][".args"][0][".size"], 2.into());
    assert_eq!(images[0].exports(), images[1].exports());
    for image in &images {
        assert_eq!(image.address("shared.kd").wrapping_add(image.element("shared.kd", 2)), image.address("shared"));
        assert_eq!(image.address("shared") % 256, 0);
    }
}

#[test]
fn hidden_arguments_become_exactly_the_list() {
    let object = compile(&(kernel("", "k", "ptr %p, i32 %n") + &kernel("", "other", "")));
    let before = link(&[&object]).kernels();
    let arguments = |names: &[&str]| names.iter().map(|name| HiddenArg::from_value_kind(name).unwrap()).collect();
    let wanted: Vec<_> = arguments(&["hidden_dynamic_lds_size", "hidden_printf_buffer"]);
    let options = LinkOptions { hidden_args: [("k".into(), wanted.clone())].into(), ..LinkOptions::default() };
    let after = try_link(&[&object], true, &options).unwrap().kernels();
    assert_eq!(optional_arguments(&after[0]), [(wanted[1], 16 + 72), (wanted[0], 16 + 120)]);
    assert_eq!(after[1], before[1]);

    let bare = compile("define amdgpu_kernel void @k() \"amdgpu-no-implicitarg-ptr\" { ret void }");
    let error = try_link(&[&bare], true, &options).err().unwrap().to_string();
    assert_eq!(error, "a.o: kernel k needs hidden_dynamic_lds_size, but was compiled without implicit arguments");
}

#[test]
fn printf_formats_are_united_unless_they_clash() {
    let a = with_formats(&["1:0:one", "0:0:ab,x"]);
    let united = link(&[&a, &with_formats(&["1:0:one", "2:0:two", "0:0:cd,y"])]).metadata();
    assert_eq!(united["amdhsa.printf"].to_string(), r#"["1:0:one", "0:0:ab,x", "2:0:two", "0:0:cd,y"]"#);
    let error = link_error(&[&a, &with_formats(&["1:0:uno"])]);
    assert_eq!(error, r#"printf format 1 is "1:0:one" in a.o, but "1:0:uno" in b.o"#);
}

#[test]
fn unknown_keys_survive() {
    let custom =
        assemble(".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels: []\nvendor.key: 7\n.end_amdgpu_metadata");
    let metadata = link(&[&compile(&kernel("", "k", "")), &custom]).metadata();
    assert_eq!(metadata["vendor.key"], 7.into());
    assert_eq!(metadata["amdhsa.version"].to_string(), "[1, 2]");
}

#[test]
fn targets_unite_or_clash() {
    let any = compile(&kernel("", "k", ""));
    let [on, off] = ["+xnack", "-xnack"].map(|feature| assemble_with(&format!("-mcpu=gfx942 -mattr={feature}"), ""));
    let image = link(&[&any, &on]);
    assert_eq!(image.elf().header.e_flags, Image(on.clone()).elf().header.e_flags);
    assert_eq!(image.metadata()["amdhsa.target"].as_str(), Some("amdgcn-amd-amdhsa--gfx942:xnack+"));

    assert_eq!(link_error(&[&any, &on, &off]), "b.o is for gfx942:xnack+, but c.o is for gfx942:xnack-");
    assert_eq!(link_error(&[&any, &assemble_with("-mcpu=gfx1100", "")]), "a.o is for gfx942, but b.o is for gfx1100");
    let v5 = assemble(".amdhsa_code_object_version 5");
    assert_eq!(link_error(&[&any, &v5]), "a.o has code object version 6, but b.o has version 5");
}
