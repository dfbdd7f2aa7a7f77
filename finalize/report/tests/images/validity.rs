//! The check of PTX agrees with ptxas.

use offload_report::{Error, verify_ptx};
use offload_targets::nvptx::{PtxVersion, Sm};

use crate::target;
use crate::tools::Folder;

/// Asserts that ptxas and the check both take the code, or both refuse it.
fn assert_verdict(sm: Sm, version: PtxVersion, code: &str, is_valid: bool) {
    let ptx = format!(".version {version}\n.target {sm}\n.address_size 64\n{code}\n");
    let folder = Folder::with(&[("k.ptx", &ptx)]);
    let log = folder.run(&format!("ptxas -c -O0 -arch {sm} k.ptx -o k.cubin && echo taken || true"));
    assert_eq!(log.contains("taken"), is_valid, "{ptx}{log}");
    match verify_ptx(ptx.as_bytes(), &target(&sm.to_string()), &["k"]) {
        Ok(_) => assert!(is_valid, "{ptx}{log}"),
        Err(error) => assert!(!is_valid && matches!(error, Error::InvalidPtx { .. }), "{ptx}{error}"),
    }
}

#[test]
fn names_are_declared_first_and_defined_once() {
    let valid = [
        ".visible .global .u32 a; .extern .global .u32 a; .entry k { ret; }",
        ".extern .global .u32 a; .extern .global .u32 a; .entry k { ret; }",
        ".func f(); .global .u64 a = f, c; .global .u64 b[2] = {generic(a), 0}; .entry k { call f; } .func f() { ret; }",
        ".func f() { ret; } .func g(); .alias g, f; .entry k { call g; }",
        ".entry k { L: { L: bra L; } { bra M; } M: ret; }",
        ".entry k { { .reg .u32 t; } { .reg.u32 t; } .reg .u32 t<13>; mov.u32 t12, WARP_SZ; }",
        ".entry k { .reg .v2 .u32 v; .reg .pred p, q; setp .eq .u32 p|q, v.x, v .y; @!p ret; }",
        ".entry k(.param .u64 a) .maxntid 1, 1, 1 { .reg .u64 r; ld.param.u64 r, [a+0]; ld .shared::cta.u64 r, [r]; }",
        ".entry k { .reg .u64 r; P: .callprototype _ (); call r, P; T: .branchtargets A; brx.idx 0, T; A: ret; }",
        "#line 3 \"a.c\"\n.entry k { .loc 1 2 3\n A: .pragma \"nounroll\"; bra A; } .file 1 \"a.c\"",
        ".file 1 \"a\"\n.entry k {\n.loc 1 1 1\n.loc 1 2 3, function_name L, inlined_at 1 1 1\nret; } \
         .section .debug_str { L: .b8 0 }",
        ".global .texref t = { filter_mode = nearest }; .entry k { ret; }",
    ];
    let invalid = [
        ".global .u32 a; .global .u32 a; .entry k { ret; }",
        ".global .u32 f; .func f() { ret; } .entry k { ret; }",
        ".weak .func f() { ret; } .weak .func f() { ret; } .entry k { ret; }",
        ".visible .func f() { ret; } .extern .func f(); .entry k { call f; }",
        ".extern .func f(); .visible .func f() { ret; } .entry k { call f; }",
        ".func f(); .entry k { call f; }",
        ".entry k { call f; } .func f() { ret; }",
        ".entry k { st.global.u32 [a], 1; } .global .u32 a;",
        ".global .u64 a = f; .func f() { ret; } .entry k { ret; }",
        ".global .u64 a = generic(a); .entry k { ret; }",
        ".entry k { L: ret; L: ret; }",
        ".entry k { bra L; { L: ret; } }",
        ".entry k { .reg .u32 t; .reg .u32 t; }",
        ".entry k { .reg .u32 %t<3>; .reg .u32 %t<3>; }",
        ".entry k { mov.u32 t, 1; .reg .u32 t; }",
        ".entry k { @p ret; }",
        ".func f() { .shared .u32 s; } .entry k { st.shared.u32 [s], 1; }",
        ".file 1 \"a\"\n.file 1 \"b\"\n.entry k { ret; }",
    ];
    for (cases, is_valid) in [(&valid[..], true), (&invalid[..], false)] {
        for code in cases {
            assert_verdict("sm_80".parse().unwrap(), PtxVersion(80), code, is_valid);
        }
    }
}

/// The first version and the first sm that have each instruction, of those that ptxas still knows.
const INSTRUCTIONS: &[(u32, &str, &str)] = &[
    (60, "sm_50", "shfl.sync.up.b32 r, r, 1, 0, -1"),
    (60, "sm_50", "vote.sync.all.pred p, p, -1"),
    (60, "sm_70", "match.any.sync.b32 r, r, -1"),
    (60, "sm_70", "fence.sc.gpu"),
    (62, "sm_50", "activemask.b32 r"),
    (62, "sm_70", "nanosleep.u32 r"),
    (64, "sm_70", "mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {r,r,r,r}, {r,r}, {r,r}, {r,r,r,r}"),
    (65, "sm_75", "ldmatrix.sync.aligned.m8n8.x1.b16 {r}, [d]"),
    (70, "sm_75", "tanh.approx.f32 r, r"),
    (70, "sm_80", "cp.async.commit_group"),
    (70, "sm_80", "mbarrier.init.b64 [d], 1"),
    (70, "sm_80", "redux.sync.add.u32 r, r, -1"),
    (73, "sm_52", "alloca.u64 d, 8"),
    (73, "sm_52", "stacksave.u64 d"),
    (74, "sm_80", "applypriority.L2::evict_normal [d], 128"),
    (74, "sm_80", "createpolicy.fractional.L2::evict_last.b64 d"),
    (74, "sm_80", "discard.L2 [d], 128"),
    (74, "sm_70", "ld.global.L1::evict_first.u32 r, [d]"),
    (74, "sm_70", "ld.global.L1::evict_last.u32 r, [d]"),
    (74, "sm_70", "ld.global.L1::no_allocate.u32 r, [d]"),
    (74, "sm_75", "ld.global.L2::64B.u32 r, [d]"),
    (74, "sm_75", "ld.global.L2::128B.u32 r, [d]"),
    (74, "sm_80", "ld.global.L2::256B.u32 r, [d]"),
    (74, "sm_80", "ld.global.L2::cache_hint.u32 r, [d], d"),
    (76, "sm_70", "bmsk.clamp.b32 r, r, r"),
    (76, "sm_70", "szext.clamp.s32 r, r, r"),
    (77, "sm_70", "cvta.param.u64 d, d"),
    (78, "sm_75", "movmatrix.sync.aligned.m8n8.trans.b16 r, r"),
    (78, "sm_90", "stmatrix.sync.aligned.m8n8.x1.b16 [d], {r}"),
    (78, "sm_90", "barrier.cluster.arrive"),
    (78, "sm_90", "griddepcontrol.wait"),
    (78, "sm_50", "ld.shared::cta.u32 r, [d]"),
    (78, "sm_90", "ld.shared::cluster.u32 r, [d]"),
    (80, "sm_90", "cp.async.bulk.commit_group"),
    (80, "sm_90", "elect.sync r|p, -1"),
    (80, "sm_90a", "setmaxnreg.dec.sync.aligned.u32 64"),
    (80, "sm_90a", "wgmma.fence.sync.aligned"),
    (80, "sm_90", "add.s16x2 r, r, r"),
    (80, "sm_90", "min.u16x2 r, r, r"),
    (81, "sm_90", "multimem.st.b32 [d], r"),
    (82, "sm_70", "ld.mmio.relaxed.sys.u32 r, [d]"),
    (83, "sm_70", "{ .reg .b128 q; mov.b128 q, {d, d}; } ret"),
    (83, "sm_90a", "tensormap.replace.tile.rank.b1024.b32 [d], r"),
    (86, "sm_100a", "tcgen05.fence::before_thread_sync"),
    (86, "sm_100", "add.f32x2 d, d, d"),
    (88, "sm_100", "st.global.v8.b32 [d], {r,r,r,r,r,r,r,r}"),
    (88, "sm_100", "st.global.v8.f32 [d], {r,r,r,r,r,r,r,r}"),
];

#[test]
fn instructions_need_their_version_and_their_sm() {
    for &(version, sm, instruction) in INSTRUCTIONS {
        let code = format!(".entry k {{ .reg .pred p; .reg .b32 r; .reg .b64 d; {instruction}; }}");
        let (version, sm) = (PtxVersion(version), sm.parse::<Sm>().unwrap());
        assert_verdict(sm, version, &code, true);
        if let Some(older) = PtxVersion::all().filter(|&older| older < version && older >= sm.min_ptx_version()).max() {
            assert_verdict(sm, older, &code, false);
        }
        let is_older = |older: &Sm| (50..sm.number()).contains(&older.number()) && older.min_ptx_version().0 <= 88;
        if let Some(older) = Sm::all().filter(is_older).max() {
            assert_verdict(older, PtxVersion(88), &code, false);
        }
    }
}

#[test]
fn directives_need_their_version() {
    let sm = "sm_70".parse().unwrap();
    for (without, with, code) in [
        (62, 63, ".func f() { ret; } .func g(); .alias g, f; .entry k { call g; }"),
        (63, 64, ".func f() .noreturn { trap; } .entry k { call f; }"),
        (64, 63, ".entry k { .reg .b32 r; shfl.up.b32 r, r, 1, 0; }"),
        (65, 70, ".entry k { ret; } .section .debug_str { L: .b8 0 }"),
        (74, 75, ".entry k { ret; } .section .debug_str { L: .b8 0 M: .b32 M-L }"),
    ] {
        assert_verdict(sm, PtxVersion(with), code, true);
        assert_verdict(sm, PtxVersion(without), code, false);
    }
}
