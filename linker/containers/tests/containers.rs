//! Containers that the real tools wrote, whole and damaged.

mod tools;

use std::io::Write;

use offload_containers::{Entry, Error, Kind, archive_members, device_entries, identify, select, write_bundle};
use offload_targets::Target;
use tools::{Folder, damage};

const HIP: &str = r#"
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void NAME(int *p) { *p = 1; }
"#;
// fatbinary drops the first line if it is not a comment.
const PTX: &str = "//\n.version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k()\n{\nret;\n}\n";
const CLANG: &str =
    "clang -x hip -nogpuinc -nogpulib -fPIC --offload-arch=gfx11-generic --offload-arch=gfx90a:xnack+ k.hip";

fn target(text: &str) -> Target {
    text.parse().unwrap()
}

fn summary(entries: &[Entry]) -> Vec<(usize, String, Kind)> {
    let summarise = |entry: &Entry| (entry.unit, entry.arch.clone().unwrap_or_default(), identify(&entry.data));
    let mut summary: Vec<_> = entries.iter().map(summarise).collect();
    summary.sort_by_key(|(unit, arch, _)| (*unit, arch.clone()));
    summary
}

/// What `CLANG` puts in each of `units` translation units.
fn clangs_entries(units: usize, kind: Kind) -> Vec<(usize, String, Kind)> {
    (0..units).flat_map(|unit| ["gfx11-generic", "gfx90a:xnack+"].map(|arch| (unit, arch.to_owned(), kind))).collect()
}

fn chosen(bytes: &[u8], wanted: Option<&str>) -> Result<Vec<String>, Error> {
    let entries = device_entries(bytes)?;
    let chosen = select(&entries, wanted.map(target).as_ref())?;
    Ok(chosen.iter().map(|entry| String::from_utf8_lossy(&entry.data).into_owned()).collect())
}

fn survives_damage(bytes: &[u8]) {
    damage(bytes, 300, |damaged| {
        if let Ok(entries) = device_entries(damaged) {
            let borrowed = entries.iter().filter(|entry| matches!(entry.data, std::borrow::Cow::Borrowed(_)));
            assert!(borrowed.map(|entry| entry.data.len()).sum::<usize>() <= damaged.len());
            if let Ok(chosen) = select(&entries, Some(&target("gfx1100"))) {
                assert_eq!(chosen.len(), entries.last().map_or(0, |entry| entry.unit + 1));
            }
        }
    });
}

#[test]
fn host_files_of_both_drivers_give_their_device_code() {
    let folder = Folder::with(&[("k.hip", HIP)]);
    folder.run(&format!(
        "{CLANG} -DNAME=a -c -fgpu-rdc --no-offload-new-driver -o old.o
         {CLANG} -DNAME=a -c -fgpu-rdc --offload-new-driver -o new.o
         ld.lld -r -z muldefs new.o new.o -o joined.o
         {CLANG} -DNAME=a -c --offload-new-driver -o a.o
         {CLANG} -DNAME=b -c --no-offload-new-driver --offload-compress -o b.o
         ld.lld -shared a.o b.o -o lib.so
         echo 'int x;' | clang -x c -c -m32 - -o plain.o"
    ));
    for (file, units, kind) in [
        ("old.o", 1, Kind::Bitcode),
        ("new.o", 1, Kind::Bitcode),
        ("joined.o", 2, Kind::Bitcode),
        ("b.o", 1, Kind::CodeObject),
        ("lib.so", 2, Kind::CodeObject),
        ("plain.o", 0, Kind::Unknown),
    ] {
        let bytes = folder.read(file);
        assert_eq!(identify(&bytes), Kind::HostObject);
        let entries = device_entries(&bytes).unwrap();
        assert_eq!(summary(&entries), clangs_entries(units, kind), "{file}");
        assert!(entries.iter().all(|entry| entry.triple == "amdgcn-amd-amdhsa"));
        assert_eq!(select(&entries, Some(&target("gfx1100"))).unwrap().len(), units);
        survives_damage(&bytes);
    }
}

#[test]
fn a_text_bundle_gives_what_the_bundler_gives_however_it_was_saved() {
    let folder = Folder::with(&[("k.hip", HIP)]);
    folder.run(&format!(
        "{CLANG} -DNAME=a -S -emit-llvm -fgpu-rdc --no-offload-new-driver -o k.ll
         clang-offload-bundler -unbundle -type=ll -input=k.ll -targets=hip-amdgcn-amd-amdhsa--gfx11-generic -output=one.ll"
    ));
    let [bundle, one] = ["k.ll", "one.ll"].map(|file| String::from_utf8(folder.read(file)).unwrap());
    assert_eq!(summary(&device_entries(bundle.as_bytes()).unwrap()), clangs_entries(1, Kind::Text));
    assert_eq!(chosen(bundle.as_bytes(), Some("gfx1100")).unwrap(), [one.as_str()]);
    let windows = format!("\u{feff}{}", bundle.replace('\n', "\r\n"));
    assert_eq!(chosen(windows.as_bytes(), Some("gfx1100")).unwrap(), [one.replace('\n', "\r\n")]);
    assert!(device_entries(&bundle.as_bytes()[..500]).unwrap_err().to_string().contains("has no end"));
    survives_damage(bundle.as_bytes());
}

#[test]
fn a_written_bundle_is_the_bundlers_byte_for_byte() {
    let folder = Folder::with(&[("a", "first"), ("b", "second")]);
    folder.run(
        "clang-offload-bundler -type=o -bundle-align=4096 -input=/dev/null -input=a -input=b -output=out \
         -targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-,hipv4-amdgcn-amd-amdhsa--gfx1100",
    );
    let bundle = write_bundle(&[(target("gfx90a:xnack-"), b"first"), (target("gfx1100"), b"second")]);
    assert!(bundle == folder.read("out"));
    for length in 24..bundle.len() {
        assert!(device_entries(&bundle[..length]).is_err(), "cut at {length}");
    }
    survives_damage(&bundle);
}

/// A version 1 bundle, which LLVM 22 reads but no longer writes.
fn version_1(method: u8, plain: &[u8], compressed: &[u8]) -> Vec<u8> {
    [b"CCOB\x01\0", [method, 0].as_slice(), &(plain.len() as u32).to_le_bytes(), &[0; 8], compressed].concat()
}

#[test]
fn compressed_bundles_of_every_version_are_read_in_a_row() {
    let plain = write_bundle(&[(target("gfx942"), b"code")]);
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    zlib.write_all(&plain).unwrap();
    let folder = Folder::with(&[("code", "code")]);
    folder.write("zlib", &version_1(0, &plain, &zlib.finish().unwrap()));
    folder.write("zstd", &version_1(1, &plain, &zstd::encode_all(&plain[..], 3).unwrap()));
    folder.run(
        "B='clang-offload-bundler -type=bc -targets=hipv4-amdgcn-amd-amdhsa--gfx942'
         for v in 2 3; do COMPRESSED_BUNDLE_FORMAT_VERSION=$v $B -compress -input=code -output=v$v; done
         for v in zlib zstd; do $B -unbundle -input=$v -output=back; cmp code back; done",
    );
    let bundles = ["zlib", "zstd", "v2", "v3"].map(|file| folder.read(file));
    assert_eq!(bundles.each_ref().map(|bundle| bundle[4]), [1, 1, 2, 3]);
    for padding in [0, 1, 4000] {
        let row = [bundles.join(&vec![0; padding][..]), plain.clone(), vec![0; padding]].concat();
        assert_eq!(chosen(&row, Some("gfx942")).unwrap(), ["code"; 5]);
    }
    for bundle in &bundles {
        assert!((4..bundle.len()).all(|length| device_entries(&bundle[..length]).is_err()));
        survives_damage(bundle);
    }
    let followed_by_junk = [&plain[..], b"junk"].concat();
    assert!(device_entries(&followed_by_junk).unwrap_err().to_string().contains("where a container should start"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let limit_hit = |bytes: &[u8]| match device_entries(bytes) {
        Err(Error::TooLarge { what, .. }) => what,
        other => panic!("{other:?}"),
    };
    let numbers = |values: &[u64]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
    let bundle = |values: &[u64]| [b"__CLANG_OFFLOAD_BUNDLE__", &numbers(values)[..], &[b'x'; 8000]].concat();
    assert_eq!(limit_hit(&[b"CCOB\x03\0\x01\0", &numbers(&[32, 5 << 30, 0])[..]].concat()), "decompressed bytes");
    assert_eq!(limit_hit(&bundle(&[1 << 40])), "entries");
    assert_eq!(limit_hit(&bundle(&[1, 0, 0, 5000])), "bytes in a name");
    assert!(device_entries(&bundle(&[2, 80, 8000, 0, 80, 8000, 0])).unwrap_err().to_string().contains("overlap"));
}

#[test]
fn the_best_fit_is_chosen() {
    let ids = ["amdgcnspirv", "gfx9-generic", "gfx906", "gfx906:xnack+", "gfx906:sramecc-:xnack+"];
    let mut text = String::new();
    for (index, id) in ids.iter().enumerate() {
        // With and without the triple's environment, as compilers of different ages write it.
        let whole = format!("hip-amdgcn-amd-amdhsa{}{id}", ["--", "-"][index % 2]);
        text += &format!(
            "\n; __CLANG_OFFLOAD_BUNDLE____START__ {whole}\n{id}\n; __CLANG_OFFLOAD_BUNDLE____END__ {whole}\n"
        );
    }
    for (wanted, expected) in [
        (Some("gfx906:sramecc-:xnack+"), "gfx906:sramecc-:xnack+"),
        (Some("gfx906:sramecc+:xnack+"), "gfx906:xnack+"),
        (Some("gfx906:xnack-"), "gfx906"),
        (Some("gfx900"), "gfx9-generic"),
        (Some("gfx1100"), "amdgcnspirv"),
        (None, "amdgcnspirv"),
    ] {
        assert_eq!(chosen(text.as_bytes(), wanted).unwrap(), [expected]);
    }
    assert!(chosen(text.as_bytes(), Some("sm_90")).is_err());
    assert_eq!(
        chosen(&write_bundle(&[(target("gfx942"), b""), (target("gfx1100"), b"")]), None).unwrap_err().to_string(),
        "no entry for amdgcnspirv; the entries are hipv4-amdgcn-amd-amdhsa--gfx942, hipv4-amdgcn-amd-amdhsa--gfx1100"
    );
}

#[test]
fn joined_offload_binaries_keep_every_unit() {
    let folder = Folder::with(&[("a.bc", "a"), ("b.bc", "b"), ("c.bc", "c"), ("d.bc", "d")]);
    folder.run(
        "T=triple=amdgcn-amd-amdhsa,kind=hip
         llvm-offload-binary -o 1 --image=file=a.bc,$T,arch=gfx90a:xnack+ --image=file=b.bc,$T,arch=gfx90a:xnack-
         llvm-offload-binary -o 2 --image=file=c.bc,$T,arch=gfx90a
         llvm-offload-binary -o 3 --image=file=d.bc,$T,arch=generic
         cat 1 2 3 > all",
    );
    let bytes = folder.read("all");
    assert_eq!(identify(&bytes), Kind::OffloadBinary);
    assert_eq!(chosen(&bytes, Some("gfx90a:xnack-")).unwrap(), ["b", "c", "d"]);
    survives_damage(&bytes);
}

#[test]
fn fatbins_give_their_cubins_and_ptx() {
    let folder = Folder::with(&[("k.ptx", PTX)]);
    folder.run("for sm in 80 90a 100f; do ptxas -arch sm_$sm k.ptx -o $sm.cubin; done");
    for compression in
        ["--compress=false", "--compress-all --compress-mode=speed", "--compress-all --compress-mode=size"]
    {
        folder.run(&format!(
            "fatbinary -64 {compression} --create=k.fatbin --image3=kind=ptx,sm=80,file=k.ptx \
             $(for sm in 80 90a 100f; do echo --image3=kind=elf,sm=$sm,file=$sm.cubin; done)
             printf '.section .nv_fatbin,\"a\"\\n.incbin \"k.fatbin\"\\n' | clang -x assembler -c - -o k.o
             ld.lld -shared k.o k.o -o k.so"
        ));
        let bytes = folder.read("k.fatbin");
        let entries = device_entries(&bytes).unwrap();
        let best = |sm| select(&entries, Some(&target(sm))).unwrap()[0];
        for (sm, file) in [("sm_86", "80.cubin"), ("sm_90a", "90a.cubin"), ("sm_103f", "100f.cubin")] {
            assert!(best(sm).data == folder.read(file), "{sm} {compression}");
        }
        assert_eq!((best("sm_120").id.as_str(), identify(&best("sm_120").data)), ("compute_80", Kind::Ptx));
        assert!(best("sm_120").data.trim_ascii_end().ends_with(b"}"));
        assert!(select(&entries, Some(&target("sm_75"))).is_err());
        let library = folder.read("k.so");
        assert_eq!(select(&device_entries(&library).unwrap(), Some(&target("sm_80"))).unwrap().len(), 2);
        survives_damage(&bytes);
    }
}

#[test]
fn archives_of_each_format_give_their_members() {
    let long = "a name with spaces that is too long for the header.bc";
    let folder = Folder::with(&[("a.ll", "define void @f() { ret void }"), (long, "odd")]);
    folder.run("llvm-as a.ll");
    let bitcode = folder.read("a.bc");
    for format in ["--format=gnu", "--format=bsd", "--thin"] {
        folder.run(&format!("rm -f lib.a; llvm-ar {format} rcs lib.a a.bc '{long}'"));
        let bytes = folder.read("lib.a");
        assert_eq!(identify(&bytes), Kind::Archive);
        let members = archive_members(&bytes).unwrap();
        let found: Vec<_> = members.iter().map(|member| (member.name.as_str(), member.data)).collect();
        let inside = format != "--thin";
        assert_eq!(found, [("a.bc", inside.then_some(&bitcode[..])), (long, inside.then_some(b"odd"))]);
        damage(&bytes, 300, |damaged| {
            let members = archive_members(damaged).unwrap_or_default();
            assert!(members.iter().filter_map(|member| member.data).map(<[u8]>::len).sum::<usize>() <= damaged.len());
        });
    }
}

#[test]
fn files_are_known_by_content() {
    let folder = Folder::with(&[("k.ll", "define amdgpu_kernel void @k() { ret void }")]);
    folder.run("llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx942 -filetype=obj k.ll -o k.o; ld.lld -shared k.o -o k.hsaco");
    for (file, kind) in [("k.ll", Kind::Text), ("k.o", Kind::AmdgpuObject), ("k.hsaco", Kind::CodeObject)] {
        assert_eq!(identify(&folder.read(file)), kind);
        assert_eq!(device_entries(&folder.read(file)), Err(Error::NotAContainer(kind)));
    }
    assert_eq!(identify(format!("\u{feff}// é\r\n/* a\r\n b */ {PTX}\0").as_bytes()), Kind::Ptx);
    assert_eq!(identify(b"// .version 8.0"), Kind::Text);
    assert_eq!(identify(b"\x03\x02\x23\x07\0\0\x01\0"), Kind::Spirv);
    assert_eq!(identify(b"\xff\xfe;\0 \0"), Kind::Unknown);
}
