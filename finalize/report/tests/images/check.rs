use offload_report::{ImageReport, Policy, check, junit, read};

use crate::{amdgpu_folder, nvptx_folder};

fn policy(text: &str) -> Policy {
    toml::from_str(text).unwrap()
}

/// Each violation as `kernel: message`, sorted.
fn offences(text: &str, images: &[ImageReport]) -> Vec<String> {
    let outcome = check(&policy(text), images);
    let mut lines = Vec::new();
    for verdict in outcome.failures() {
        lines.extend(verdict.violations.iter().map(|violation| format!("{}: {violation}", verdict.kernel)));
    }
    assert_eq!(outcome.passed(), lines.is_empty());
    lines.sort();
    lines
}

#[test]
fn each_rule_finds_its_offenders() {
    let images = read(&amdgpu_folder("-mcpu=gfx942 -mattr=-xnack").read("k.hsaco")).unwrap();
    for (text, expected) in [
        ("", [].as_slice()),
        (
            "forbid = ['hostcall', 'heap', 'dynamic-stack', 'spills']",
            &[
                "indirect: uses dynamic-stack, which is forbidden",
                "served: uses heap, which is forbidden",
                "served: uses hostcall, which is forbidden",
                "spilling: uses spills, which is forbidden",
            ],
        ),
        ("max-lds = 20000\nmin-occupancy = 1", &[]),
        ("max-lds = 19999", &["tiled: LDS: 20000, above the maximum of 19999"]),
        ("min-occupancy = 2", &["tiled: occupancy: 1, below the minimum of 2"]),
        ("max-scratch = 9999", &["indirect: scratch cannot be checked: the kernel's stack is dynamic"]),
        ("require = ['ns::scale<float>', 'void ns::scale<*>(float*, char)', '_ZN2ns*', 'til?d']", &[]),
        ("require = ['tile']", &["tile: is required, but no kernel matches"]),
        ("forbid = ['heap']\n[[kernel]]\nname = 'served'\nforbid = []", &[]),
        ("max-lds = 0\n[[kernel]]\nname = '*'\nmax-lds = 1\n[[kernel]]\nname = 't*'\nmax-lds = 20000", &[]),
        ("[[kernel]]\nname = 'tiled'\ntarget = 'GFX942'\nmax-lds = 1", &["tiled: LDS: 20000, above the maximum of 1"]),
        ("[[kernel]]\nname = 'gone'\ntarget = 'sm_*'\nrequired = true", &[]),
        ("[[kernel]]\nname = 'gone'\nrequired = true", &["gone: is required, but no kernel matches"]),
    ] {
        assert_eq!(offences(text, &images), expected, "{text}");
    }
    for wrong in
        ["max-register = 1", "forbid = ['printf']", "[[kernel]]\nname = 'k'\nlds = 1", "[[kernel]]", "max-lds = -1"]
    {
        assert!(toml::from_str::<Policy>(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn what_a_format_cannot_answer_fails_unless_its_twin_answers() {
    let folder = nvptx_folder("sm_80");
    folder.run(
        "ptxas -arch sm_80 k.ptx -o k.cubin
         fatbinary -64 --create=k.fatbin --image3=kind=elf,sm=80,file=k.cubin --image3=kind=ptx,sm=80,file=k.ptx",
    );
    let offences = |text, file| offences(text, &read(&folder.read(file)).unwrap());
    let plain = "[[kernel]]\nname = 'plain'\nmax-registers = 32\nforbid = ['dynamic-stack']";
    assert_eq!(offences(plain, "k.ptx"), ["plain: registers cannot be checked: PTX does not record it; check a cubin"]);
    assert_eq!(
        offences(plain, "k.cubin"),
        ["plain: dynamic stack cannot be checked: a cubin does not record it; check PTX"]
    );
    assert_eq!(offences(plain, "k.fatbin"), [""; 0]);
    let recursive = "[[kernel]]\nname = 'recursive'\nmax-scratch = 999\nforbid = ['dynamic-stack']";
    assert_eq!(
        offences(recursive, "k.fatbin"),
        [
            "recursive: scratch cannot be checked: the kernel's stack is dynamic",
            "recursive: uses dynamic-stack, which is forbidden"
        ]
    );
}

#[test]
fn junit_keeps_names_as_text() {
    let mut images = read(&amdgpu_folder("-mcpu=gfx942").read("k.hsaco")).unwrap();
    images[0].kernels[1].name = "a\"<&]]>\n\u{1}é".into();
    let outcome = check(&policy("max-lds = 0\nrequire = ['served']"), &images);
    let expected =
        "gfx942: a\"<&]]>\\n\\u{1}é\n    LDS: 20000, above the maximum of 0\n6 kernels checked, 1 violation\n";
    assert_eq!(outcome.to_string(), expected);

    let xml = junit(&[("R&D <1>.hsaco", &outcome)]);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let suite = document.root_element().first_element_child().unwrap();
    assert_eq!(["name", "tests", "failures"].map(|key| suite.attribute(key).unwrap()), ["R&D <1>.hsaco", "7", "1"]);
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert_eq!(failure.parent().unwrap().attribute("name"), Some("a\"<&]]>\n\u{fffd}é"));
    assert_eq!(failure.text(), Some("LDS: 20000, above the maximum of 0"));
}
