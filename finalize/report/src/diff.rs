//! What changed for each kernel between two builds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use crate::{Format, ImageReport, KernelReport, Property, Value, demangle};
use offload_targets::names::{printable, without_unit_hash};

/// The differences between two sets of images. `Display` gives them as text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Diff {
    /// The kernels that differ, by target and name.
    pub kernels: Vec<KernelDiff>,
    /// How many kernels are the same in both.
    pub unchanged: usize,
}

/// One kernel that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KernelDiff {
    /// The target of the image that has it; of the later image if both do.
    pub target: String,
    /// Its symbol.
    pub name: String,
    /// Its name as the source has it.
    pub demangled: String,
    /// Which sides have it.
    pub status: Status,
    /// What differs, if both do.
    pub changes: Vec<Change>,
}

/// Which sides of a diff have a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Only the later one.
    Added,
    /// Only the earlier one.
    Removed,
    /// Both.
    Changed,
}

/// One property that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Which one.
    pub property: Property,
    /// Its earlier value.
    pub before: Value,
    /// Its later value.
    pub after: Value,
}

/// Pairs kernels by target and name, and compares them.
///
/// If each side has only one target, kernels are paired by name alone, so that two targets can be compared. The hash
/// in the name of a `static` kernel is ignored. Kernels of one name are paired in their order.
pub fn diff(before: &[ImageReport], after: &[ImageReport]) -> Diff {
    fn group(image: &ImageReport) -> (&str, bool) {
        (&image.target, image.format == Format::Ptx)
    }
    let by_target = [before, after].iter().any(|side| side.iter().map(group).collect::<BTreeSet<_>>().len() > 1);
    let mut pairs = BTreeMap::<_, [Vec<(&ImageReport, &KernelReport)>; 2]>::new();
    for (side, images) in [before, after].into_iter().enumerate() {
        for (image, kernel) in images.iter().flat_map(|image| image.kernels.iter().map(move |kernel| (image, kernel))) {
            let key = (by_target.then(|| group(image)), without_unit_hash(&kernel.name));
            pairs.entry(key).or_default()[side].push((image, kernel));
        }
    }

    let mut diff = Diff::default();
    for [before, after] in pairs.into_values() {
        let (mut before, mut after) = (before.into_iter(), after.into_iter());
        loop {
            let ((image, kernel), status, changes) = match (before.next(), after.next()) {
                (Some(old), Some(new)) => (new, Status::Changed, changes(old.1, new.1)),
                (Some(old), None) => (old, Status::Removed, Vec::new()),
                (None, Some(new)) => (new, Status::Added, Vec::new()),
                (None, None) => break,
            };
            if status == Status::Changed && changes.is_empty() {
                diff.unchanged += 1;
            } else {
                let (target, name) = (image.target.clone(), kernel.name.clone());
                diff.kernels.push(KernelDiff { target, demangled: demangle(&name), name, status, changes });
            }
        }
    }
    diff
}

fn changes(before: &KernelReport, after: &KernelReport) -> Vec<Change> {
    let compare = |property: Property| Change { property, before: property.of(before), after: property.of(after) };
    Property::ALL.into_iter().map(compare).filter(|change| change.before != change.after).collect()
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for kernel in &self.kernels {
            let sign = match kernel.status {
                Status::Added => '+',
                Status::Removed => '-',
                Status::Changed => '~',
            };
            writeln!(f, "{sign} {}: {}", printable(&kernel.target), printable(&kernel.demangled))?;
            kernel.changes.iter().try_for_each(|change| writeln!(f, "    {change}"))?;
        }
        let [changed, added, removed] = [Status::Changed, Status::Added, Status::Removed]
            .map(|status| self.kernels.iter().filter(|kernel| kernel.status == status).count());
        writeln!(f, "{changed} changed, {added} added, {removed} removed, {} unchanged", self.unchanged)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { property, before, after } = self;
        match (before, after) {
            (Value::Number(old), Value::Number(new)) => {
                write!(f, "{property}: {old} -> {new} ({:+})", i128::from(*new) - i128::from(*old))
            }
            // A kernel has some twenty hidden arguments, so only those that differ are shown.
            (Value::List(old), Value::List(new)) if *property == Property::Arguments => {
                let (old, new): (BTreeSet<_>, BTreeSet<_>) = (old.iter().collect(), new.iter().collect());
                write!(f, "{property}:")?;
                old.difference(&new).try_for_each(|argument| write!(f, " -{}", printable(argument)))?;
                new.difference(&old).try_for_each(|argument| write!(f, " +{}", printable(argument)))
            }
            _ => write!(f, "{property}: {before} -> {after}"),
        }
    }
}
