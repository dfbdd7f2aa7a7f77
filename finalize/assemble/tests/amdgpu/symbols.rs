//! Resolution and relocation.

use offload_assemble::amdgpu::{self, LinkOptions, Object, Symbols};

use crate::support::*;

#[test]
fn strong_beats_common_beats_weak() {
    let a = assemble(".data\n.weak x, y, z\nx: .quad 1\ny: .quad 2\nz: .quad 3\n.comm big, 8, 8");
    let b = assemble(".comm x, 8, 8\n.comm y, 8, 8\n.comm big, 64, 256\n.data\n.weak z\nz: .quad 4");
    let c = assemble(".data\n.globl x\nx: .quad 5");
    let images = link_both_ways(&[&a, &b, &c]);
    for image in &images {
        assert_eq!(["x", "y", "z"].map(|name| image.element(name, 0)), [5, 0, 3]);
        assert_eq!(image.address("big") % 256, 0);
        assert_eq!(image.bytes(image.address("big"), 64), [0; 64]);
    }
    assert_eq!(images[0].exports(), images[1].exports());
}

#[test]
fn the_first_comdat_group_wins_and_the_strictest_visibility_holds() {
    let group =
        |value| format!(".section .data.v,\"awG\",@progbits,v,comdat\n.globl v, p\nv: .quad {value}\np: .quad v\n");
    let (a, b) = (assemble(&group(1)), assemble(&(group(2) + ".hidden v\n.protected p")));
    let images = link_both_ways(&[&a, &b]);
    for image in &images {
        assert_eq!(image.word(image.element("p", 0)), 1);
    }
    assert_eq!(images[0].exports(), images[1].exports());
}

#[test]
fn every_relocation_reaches_its_target() {
    let a = assemble(
        ".globl code, pointers\n.weak missing
        code: .long near@rel32@lo+0, near@rel32@hi+4, far@gotpcrel32@lo+0, far@gotpcrel32@hi+4
              .long missing@gotpcrel, near-.
              .quad near@rel64
              s_branch next
        .section .text.next,\"ax\"
        next: s_endpgm
        .data
        pointers: .quad near+8, far, missing, fixed",
    );
    let b = assemble(
        ".globl near, far, fixed\n.hidden near, fixed\n.set fixed, 0x123456789a
        .rodata\nnear: .quad 1, 2\n.data\nfar: .quad 3",
    );
    for image in link_both_ways(&[&a, &b]) {
        let [code, near, far, next] = ["code", "near", "far", "next"].map(|name| image.address(name));
        let relative32 = |at: u64| at.wrapping_add_signed((image.word(at) as i32).into());
        assert_eq!(code.wrapping_add(image.element("code", 0)), near);
        assert_eq!(image.word((code + 8).wrapping_add(image.element("code", 1))), far);
        assert_eq!(image.word(relative32(code + 16)), 0);
        assert_eq!(relative32(code + 20), near);
        assert_eq!((code + 24).wrapping_add(image.element("code", 3)), near);
        assert_eq!(code + 36 + 4 * u64::from(image.bytes(code + 32, 1)[0]), next);
        assert_eq!([0, 1, 2, 3].map(|index| image.element("pointers", index)), [near + 8, far, 0, 0x12_3456_789a]);
    }
}

#[test]
fn an_absolute_symbol_is_split_into_halves() {
    let user = assemble(".globl code\ncode: .long fixed@abs32@lo, fixed@abs32@hi");
    let image = link(&[&user, &assemble(".globl fixed\n.set fixed, 0x123456789a")]);
    assert_eq!(image.element("code", 0), 0x12_3456_789a);
}

#[test]
fn constructors_are_in_priority_order_between_their_bounds() {
    let entry = |suffix, value| format!(".section .init_array{suffix},\"aw\",@init_array\n.quad {value}\n");
    let a = assemble(&(entry("", 4) + &entry(".1000", 3) + &entry(".200", 1)));
    let bounds = ".data\n.globl bounds\nbounds: .quad __init_array_start, __init_array_end, __fini_array_start, __fini_array_end";
    let b = assemble(&(entry(".200", 2) + bounds));
    for image in link_both_ways(&[&a, &b]) {
        let addresses = (image.element("bounds", 0)..image.element("bounds", 1)).step_by(8);
        assert_eq!(addresses.map(|address| image.word(address)).collect::<Vec<_>>(), [1, 2, 3, 4]);
        assert_eq!(image.element("bounds", 2), image.element("bounds", 3));
    }
}

#[test]
fn a_custom_section_is_kept_for_code_that_walks_it() {
    let a = assemble(".section table,\"a\"\n.quad 7\n.data\n.globl bounds\nbounds: .quad __start_table, __stop_table");
    let image = link(&[&a, &assemble(".section table,\"a\"\n.quad 8")]);
    let (start, stop) = (image.element("bounds", 0), image.element("bounds", 1));
    assert_eq!((image.word(start), image.word(start + 8), stop - start), (7, 8, 16));
}

#[test]
fn only_reachable_references_need_a_definition() {
    let user = |name| {
        assemble(&format!(".section .data.dead,\"aw\"\n.quad unused\n.data\n.globl {name}\n{name}: .quad gone+8"))
    };
    let (a, b) = (user("a"), user("b"));
    assert_eq!(link_error(&[&a, &b]), "undefined symbol gone, needed by a.o, b.o");
    assert_eq!(link_error(&[&b, &a, &b]), "duplicate symbol b, defined in a.o and in c.o");

    let listed = LinkOptions { imports: ["gone".into(), "unused".into()].into(), ..LinkOptions::default() };
    for options in [listed, LinkOptions { allow_undefined: true, ..LinkOptions::default() }] {
        let image = try_link(&[&a], true, &options).unwrap();
        let elf = image.elf();
        let [relocation] = elf.dynrelas.to_vec()[..] else { panic!("one relocation") };
        let symbol = elf.dynsyms.get(relocation.r_sym).unwrap();
        assert_eq!((&elf.dynstrtab[symbol.st_name], symbol.st_shndx, relocation.r_addend), ("gone", 0, Some(8)));
        assert_eq!(elf.dynsyms.len(), 3);
    }
}

#[test]
fn an_address_that_the_loader_cannot_fix_is_an_error() {
    for (source, expected) in [
        (".rodata\nx: .quad x", "a.o: R_AMDGPU_ABS64 against x in .rodata: the loader cannot write"),
        (".data\nx: .long x", "a.o: R_AMDGPU_ABS32 against x in .data: an address needs 64 bits"),
        ("x: s_branch y\n.section .text.y,\"ax\"\n.zero 200000\ny:", "it is out of range"),
    ] {
        let error = link_error(&[&assemble(&format!(".globl x\n{source}"))]);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn both_hash_tables_find_every_export() {
    use object::read::elf::{FileHeader, VersionTable};
    let names: Vec<_> = (0..300).map(|number| format!("v{number}")).collect();
    let source: String = names.iter().map(|name| format!(".globl {name}\n{name}: .quad outside\n")).collect();
    let options = LinkOptions { allow_undefined: true, ..LinkOptions::default() };
    let image = try_link(&[&assemble(&format!(".data\n{source}"))], true, &options).unwrap();

    let (data, endian) = (&image.0[..], object::LittleEndian);
    let sections = object::elf::FileHeader64::parse(data).unwrap().sections(endian, data).unwrap();
    let symbols = sections.symbols(endian, data, object::elf::SHT_DYNSYM).unwrap();
    let (hash, gnu_hash) =
        (sections.hash(endian, data).unwrap().unwrap().0, sections.gnu_hash(endian, data).unwrap().unwrap().0);
    let versions = VersionTable::default();
    for name in names.iter().map(String::as_bytes) {
        assert!(hash.find(endian, name, object::elf::hash(name), None, &symbols, &versions).is_some());
        assert!(gnu_hash.find(endian, name, object::elf::gnu_hash(name), None, &symbols, &versions).is_some());
    }
}

#[test]
fn lists_global_names() {
    let bytes = assemble(".data\n.globl s\n.weak w, maybe\n.comm c, 4\nlocal:\ns:\nw: .quad needed, maybe");
    let list = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    assert_eq!(
        amdgpu::symbols(&Object { name: "a.o", bytes: &bytes, is_unit: false }).unwrap(),
        Symbols {
            strong: list(&["s"]),
            weak: list(&["w"]),
            common: vec![("c".into(), 4, 1)],
            undefined: list(&["needed"]),
            weak_undefined: list(&["maybe"]),
            ..Symbols::default()
        }
    );
}
