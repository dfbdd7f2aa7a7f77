//! Targets as people write them, and which code runs where.

use offload_targets::Target;
use offload_targets::nvptx::{PtxVersion, Sm, Usage};

fn target(text: &str) -> Target {
    text.parse().unwrap()
}

#[test]
fn every_target_survives_text_and_json() {
    for known in Target::all() {
        assert_eq!(target(&known.to_string().to_uppercase()), known);
        let json = serde_json::to_string(&known).unwrap();
        assert_eq!(json, format!("\"{known}\""));
        assert_eq!(serde_json::from_str::<Target>(&json).unwrap(), known);
    }
    assert_eq!(target(" GFX90A:XNACK+:sramecc-\r\n").to_string(), "gfx90a:sramecc-:xnack+");
}

#[test]
fn a_wrong_name_says_what_is_wrong() {
    for (text, message) in [
        ("gfx940", "did you mean `gfx942`?"),
        ("gfx11generic", "did you mean `gfx11-generic`?"),
        ("sm90", "did you mean `sm_90`?"),
        ("compute_86", "did you mean `sm_86`?"),
        ("sm_80a", "did you mean `sm_80`?"),
        ("", "targets are written like"),
        ("é", "targets are written like"),
        ("gfx1100:xnack+", "gfx1100 has no `xnack` setting"),
        ("gfx900:sramecc-", "gfx900 has no `sramecc` setting"),
        ("gfx90a:xnack", "unknown feature `xnack`"),
        ("gfx90a:xnack+:xnack-", "sets `xnack` twice"),
    ] {
        let error = text.parse::<Target>().unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn code_runs_only_where_it_is_valid() {
    for (device, code, runs) in [
        ("gfx90a:xnack+", "gfx90a", true),
        ("gfx90a", "gfx90a:xnack+", false),
        ("gfx90a:xnack-", "gfx90a:xnack+", false),
        ("gfx906:sramecc+:xnack-", "gfx9-generic:xnack-", true),
        ("gfx90a", "gfx9-generic", false),
        ("gfx1151", "gfx11-generic", true),
        ("gfx11-generic", "gfx1100", false),
        ("gfx1250", "gfx12-generic", false),
        ("sm_90", "sm_80", true),
        ("sm_80", "sm_90", false),
        ("sm_90a", "sm_90", true),
        ("sm_90", "sm_90a", false),
        ("sm_100a", "sm_90a", false),
        ("sm_103a", "sm_100f", true),
        ("sm_103f", "sm_101f", false),
        ("sm_120f", "sm_100f", false),
        ("sm_90", "gfx90a", false),
    ] {
        assert_eq!(target(device).runs(&target(code)), runs, "{code} on {device}");
    }
    let sm = |text: &str| text.parse::<Sm>().unwrap();
    assert!(sm("sm_86").runs_cubin(&sm("sm_80")));
    assert!(!sm("sm_90").runs_cubin(&sm("sm_80")));
}

#[test]
fn ptx_versions_are_written_with_or_without_the_dot() {
    assert_eq!("8.8".parse(), Ok(PtxVersion(88)));
    assert_eq!("88".parse(), Ok(PtxVersion(88)));
    assert_eq!(PtxVersion(90).to_string(), "9.0");
    for wrong in ["8", "8.", ".8", "8.10", "8.8.1", "x", ""] {
        assert!(wrong.parse::<PtxVersion>().is_err(), "{wrong}");
    }
}

#[test]
fn nvidia_occupancy_is_held_back_by_each_resource() {
    let warps = |sm: &str, registers, shared, block| {
        sm.parse::<Sm>().unwrap().occupancy(&Usage { registers, shared, block_sizes: Some((block, block)) })
    };
    assert_eq!(warps("sm_80", 32, 0, 256), Some(64));
    assert_eq!(warps("sm_80", 33, 0, 256), Some(48));
    assert_eq!(warps("sm_80", 255, 0, 256), Some(8));
    assert_eq!(warps("sm_80", 32, 48 << 10, 256), Some(24));
    assert_eq!(warps("sm_86", 16, 0, 32), Some(16));
    assert_eq!(warps("sm_35", 16, 0, 32), None);
}
