//! What is dropped, merged and folded, and what must not be.

use offload_assemble::amdgpu::LinkOptions;

use crate::support::*;

/// A unit whose table `root` points to its first function. Each function is a name, a constant and a callee.
fn unit(root: &str, functions: &[(&str, u32, &str)]) -> Vec<u8> {
    let function = |(name, constant, callee): &(&str, u32, &str)| {
        format!(".section .text.{name},\"ax\"\n{name}: .long {constant}, {callee}@rel32@lo+4\n")
    };
    let functions_text: String = functions.iter().map(function).collect();
    assemble(&format!(".data\n.globl {root}\n{root}: .quad {}\n{functions_text}", functions[0].0))
}

fn is_folded(first: &[(&str, u32, &str)], second: &[(&str, u32, &str)]) -> bool {
    let image = link(&[&unit("a", first), &unit("b", second)]);
    image.element("a", 0) == image.element("b", 0)
}

#[test]
fn copies_fold_through_recursion() {
    let cycle = [("f", 1, "g"), ("g", 2, "h"), ("h", 2, "g")];
    assert!(is_folded(&cycle, &cycle));
    assert!(is_folded(&cycle, &[cycle[0], cycle[2], cycle[1]]));
    assert!(!is_folded(&cycle, &[("f", 1, "g"), ("g", 2, "h"), ("h", 3, "g")]));
    assert!(!is_folded(&cycle, &[("f", 1, "g"), ("g", 2, "h"), ("h", 2, "f")]));
    assert!(!is_folded(&[("f", 1, "g"), ("g", 2, "f")], &[("g", 2, "f"), ("f", 1, "g")]));
    assert_eq!(link(&[&unit("a", &cycle), &unit("b", &cycle)]).section(".text").unwrap().len(), 24);
}

#[test]
fn a_long_chain_folds() {
    let names: Vec<_> = (0..=5000).map(|number| format!("f{number}")).collect();
    let mut chain: Vec<_> = names.windows(2).map(|pair| (&pair[0][..], 1, &pair[1][..])).collect();
    chain.push(("f5000", 2, "f5000"));
    assert!(is_folded(&chain, &chain));
}

#[test]
fn what_may_have_its_address_compared_is_not_folded() {
    let retained =
        |root| assemble(&format!(".data\n.globl {root}\n{root}: .quad c\n.section .rodata.c,\"aR\"\nc: .byte 1"));
    assert_eq!(link(&[&retained("a"), &retained("b")]).addresses("c").len(), 2);
    let users = try_link(&[&unit("a", &[("f", 1, "f")]), &unit("b", &[("f", 1, "f")])], false, &LinkOptions::default());
    assert_eq!(users.unwrap().addresses("f").len(), 2);
    let variable =
        |root| assemble(&format!(".data\n.globl {root}\n{root}: .quad v\n.section .data.v,\"aw\"\nv: .quad 1"));
    assert_eq!(link(&[&variable("a"), &variable("b")]).addresses("v").len(), 2);
}

#[test]
fn unreachable_sections_go_and_retained_ones_stay() {
    let object = assemble(".section .text.dead,\"ax\"\ndead: s_endpgm\n.section .text.kept,\"axR\"\nkept: s_endpgm");
    for image in link_both_ways(&[&object]) {
        assert_eq!((image.addresses("dead").len(), image.addresses("kept").len()), (0, 1));
    }
}

#[test]
fn strings_and_constants_merge() {
    let source = |root, first| {
        format!(
            ".section .rodata.str1.1,\"aMS\",@progbits,1\n.asciz \"{first}\"\n.Ls: .asciz \"shared\"
            .section .rodata.cst8,\"aM\",@progbits,8\n.Lc: .quad 42\n.data\n.globl {root}\n{root}: .quad .Ls, .Ls+2, .Lc"
        )
    };
    for image in link_both_ways(&[&assemble(&source("a", "x")), &assemble(&source("b", "longer"))]) {
        assert_eq!(image.bytes(image.address("a"), 24), image.bytes(image.address("b"), 24));
        assert_eq!(image.bytes(image.element("b", 0), 7), b"shared\0");
        assert_eq!(image.bytes(image.element("b", 1), 5), b"ared\0");
        assert_eq!(image.word(image.element("b", 2)), 42);
    }
}

#[test]
fn prefetch_padding_is_kept_once_at_the_end() {
    let padded = |name| compile_with("-O1", &format!("define amdgpu_kernel void @{name}() {{ ret void }}"));
    let image = link(&[&padded("a"), &padded("b"), &unit("c", &[("f", 1, "f")])]);
    let text = image.section(".text").unwrap();
    let padding = text.rchunks(4).take_while(|word| *word == 0xbf80_0000_u32.to_le_bytes()).count();
    assert!(padding >= 256 && text.len() - 4 * padding < 512, "{padding} words of {} bytes", text.len());
}

#[test]
fn debug_info_describes_the_linked_code() {
    let object = |name: &str, flags: &str| {
        let source = format!(
            "__attribute__((noinline)) static int copy(int x) {{ return x * x; }}
            __attribute__((visibility(\"hidden\"))) int {name}_dead(int x) {{ return x; }}
            __attribute__((visibility(\"protected\"))) int {name}(int x) {{ return copy(x) + 1; }}"
        );
        let command = "clang --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O1 -ffunction-sections -c -o -";
        tool(&format!("{command} {flags} -x c"), &[source.as_bytes()])
    };
    let objects = [object("first", "-gdwarf-5 -gz=zlib"), object("second", "-gdwarf-4 -gz=zstd")];
    let image = link(&[&objects[0], &objects[1]]);
    tool("llvm-dwarfdump --verify", &[&image.0]);
    for name in ["first", "second", "copy"] {
        let found = tool(&format!("llvm-dwarfdump --lookup={}", image.address(name) - BASE), &[&image.0]);
        assert!(String::from_utf8(found).unwrap().contains(&format!("(\"{name}\")")), "{name}");
    }
    assert_eq!(image.section(".debug_str").unwrap().split(|&byte| byte == 0).filter(|text| text == b"copy").count(), 1);

    let options = LinkOptions { strip_debug: true, ..LinkOptions::default() };
    assert_eq!(try_link(&[&objects[0]], true, &options).unwrap().section(".debug_info"), None);
}
