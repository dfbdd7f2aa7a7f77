//! What this release's bitcode can hold, so that an error can point at what a newer one has added.
//!
//! `tests/test_too_new.py` holds the numbers against `LLVMBitCodes.h`.

use crate::Error;

/// The id of the block of metadata.
pub const METADATA_BLOCK: u64 = 15;

/// Blocks: the id, what the records are, and their highest code.
pub const BLOCKS: [(u64, &str, u64); 4] =
    [(11, "constant", 36), (12, "instruction", 66), (METADATA_BLOCK, "metadata", 49), (17, "type", 27)];

/// The codes of the nodes of debug info that have a fixed number of operands, which grows from release to release.
pub const DEBUG_RECORDS: [(u64, &str); 12] = [
    (7, "DILocation"),
    (15, "DIBasicType"),
    (17, "DIDerivedType"),
    (18, "DICompositeType"),
    (19, "DISubroutineType"),
    (20, "DICompileUnit"),
    (21, "DISubprogram"),
    (22, "DILexicalBlock"),
    (27, "DIGlobalVariable"),
    (28, "DILocalVariable"),
    (31, "DIImportedEntity"),
    (40, "DILabel"),
];

/// A module with one of each, which shows how many operands this release writes.
pub const DEBUG_SAMPLE: &str = r#"
!sample = !{!1, !2, !3, !4, !5, !6, !7, !8, !9, !10, !11, !12}
!0 = !DIFile(filename: "a", directory: "")
!1 = !DILocation(scope: !7)
!2 = !DIBasicType()
!3 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !2)
!4 = !DICompositeType(tag: DW_TAG_structure_type)
!5 = !DISubroutineType(types: !{})
!6 = distinct !DICompileUnit(language: DW_LANG_C, file: !0)
!7 = distinct !DISubprogram(type: !5, unit: !6)
!8 = !DILexicalBlock(scope: !7)
!9 = !DIGlobalVariable(name: "a")
!10 = !DILocalVariable(scope: !7)
!11 = !DIImportedEntity(tag: DW_TAG_imported_module, scope: !7)
!12 = !DILabel(scope: !7, name: "a", file: !0, line: 1)
"#;

/// The line, from 1, at which [`crate::Context::parse_text`] gave up.
pub fn failed_line(error: &Error) -> Option<usize> {
    error.0.strip_prefix("line ")?.split_once(':')?.0.parse().ok()
}
