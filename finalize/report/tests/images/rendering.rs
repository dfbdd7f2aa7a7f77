use offload_report::{Argument, Detail, Format, ImageReport, KernelReport, Service, Variable, demangle, diff, table};
use serde_json::json;

fn image() -> ImageReport {
    let kernel = KernelReport {
        name: "_ZL4fillPf.intern.18adbda9".into(),
        arguments: vec![Argument { offset: 0, size: 8, kind: "global_buffer".into() }],
        argument_size: 8,
        registers: Some(20),
        lds: Some(1024),
        scratch: Some(16),
        dynamic_stack: Some(true),
        wave_size: 64,
        services: vec![Service::Hostcall, Service::DynamicLds],
        ..KernelReport::default()
    };
    ImageReport {
        target: "gfx942".into(),
        format: Format::CodeObject,
        version: Some("6".into()),
        size: 4096,
        kernels: vec![kernel],
        variables: vec![Variable { name: "_ZN2ns1xE".into(), size: 4 }],
        imports: vec!["y".into()],
    }
}

#[test]
fn names_are_demangled() {
    for (symbol, name) in [
        ("_ZN2ns5scaleIfEEvPT_c", "void ns::scale<float>(float*, char)"),
        ("_ZL4fillPf.intern.18adbda9", "fill(float*)"),
        ("_ZL4fillPf__intern__18adbda9", "fill(float*)"),
        ("_ZL5count.static.18adbda9", "count"),
        ("_ZN4core3ptr4read17h0123456789abcdefE", "core::ptr::read"),
        ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ("f", "f"),
        ("_Z", "_Z"),
        ("my__static__", "my__static__"),
    ] {
        assert_eq!(demangle(symbol), name);
    }
    // Each parameter holds the one before it twice.
    let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
    let doubling = digits.fold("_Z1f1aIiiE".to_owned(), |symbol, digit| format!("{symbol}S_IS{digit}_S{digit}_E"));
    assert_eq!(demangle(&doubling), doubling);
}

#[test]
fn the_json_shape_is_stable_and_reports_survive_storage() {
    let expected = json!({
        "target": "gfx942", "format": "code-object", "version": "6", "size": 4096,
        "kernels": [{
            "name": "_ZL4fillPf.intern.18adbda9", "demangled": "fill(float*)",
            "arguments": [{"offset": 0, "size": 8, "kind": "global_buffer"}], "argument_size": 8,
            "registers": 20, "accumulation_registers": null, "scalar_registers": null,
            "lds": 1024, "scratch": 16, "dynamic_stack": true, "spills": null, "scalar_spills": null,
            "code_size": null, "wave_size": 64, "max_work_group_size": null, "occupancy": null,
            "services": ["hostcall", "dynamic-lds"], "calls_imports": false,
        }],
        "variables": [{"name": "_ZN2ns1xE", "size": 4}], "imports": ["y"],
    });
    assert_eq!(serde_json::to_value(image()).unwrap(), expected);
    assert_eq!(serde_json::from_value::<ImageReport>(expected).unwrap(), image());
    assert_eq!(postcard::from_bytes::<ImageReport>(&postcard::to_stdvec(&image()).unwrap()).unwrap(), image());
}

#[test]
fn the_table_has_the_columns_that_the_image_can_fill() {
    let summary = "\
gfx942: code object v6, 4096 bytes, 1 kernel
  VGPRS   LDS     SCRATCH  SERVICES              KERNEL
     20  1024  16+dynamic  hostcall,dynamic-lds  fill(float*)
";
    let details = "      symbol: _ZL4fillPf.intern.18adbda9
      wave size: 64, dynamic stack: yes, argument size: 8
      offset    0, size   8: global_buffer
  variable ns::x, 4 bytes
  import y
";
    assert_eq!(table(&[image(), image()], Detail::Summary), [summary, "\n", summary].concat());
    assert_eq!(table(&[image()], Detail::Verbose), [summary, details].concat());
}

#[test]
fn a_diff_pairs_kernels_across_builds() {
    let named = |name: &str| KernelReport { name: name.into(), ..KernelReport::default() };
    let (mut before, mut after) = (image(), image());
    after.kernels[0].name = "_ZL4fillPf.intern.77".into();
    after.kernels[0].registers = Some(16);
    after.kernels[0].services.clear();
    after.kernels[0].arguments[0].size = 4;
    before.kernels.extend([named("same"), named("old")]);
    after.kernels.extend([named("new"), named("same")]);
    let found = diff(&[before], &[after]);
    let expected = "\
~ gfx942: fill(float*)
    registers: 20 -> 16 (-4)
    services: hostcall,dynamic-lds -> none
    arguments: -global_buffer@0+8 +global_buffer@0+4
+ gfx942: new
- gfx942: old
1 changed, 1 added, 1 removed, 1 unchanged
";
    assert_eq!(found.to_string(), expected);
    let json = serde_json::to_value(&found).unwrap();
    assert_eq!(json["kernels"][0]["changes"][0], json!({"property": "registers", "before": 20, "after": 16}));

    let other = || ImageReport { target: "gfx1100".into(), ..image() };
    assert_eq!(diff(&[image()], &[other()]).kernels, []);
    assert!(diff(&[image()], &[other(), image()]).to_string().starts_with("+ gfx1100: fill"));
}
