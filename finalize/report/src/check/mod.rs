//! Holds images to a policy.

mod junit;
mod outcome;
mod policy;

use std::cell::LazyCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wildmatch::WildMatch;

pub use self::junit::junit;
pub use self::outcome::{Outcome, Verdict, Violation};
pub use self::policy::{Forbidden, KernelRule, Policy, TargetPattern};
use crate::{Format, ImageReport, KernelReport, Property, Service, Value, demangle};
use offload_targets::names::{bare_name, without_unit_hash};

/// Holds every kernel of `images` to `policy`.
///
/// What an image cannot answer is a violation, unless the same kernel for the same target answers it in another
/// format, as a fatbin's cubin and PTX do for each other.
pub fn check(policy: &Policy, images: &[ImageReport]) -> Outcome {
    let requirements =
        policy.require.iter().map(|name| KernelRule { name: name.clone(), required: true, ..KernelRule::default() });
    let rules: Vec<_> = policy.kernel.iter().cloned().chain(requirements).map(Rule::new).collect();
    let answered = answered(images);

    let mut verdicts = Vec::new();
    // By target and rule, whether a required kernel has been seen.
    let mut required = BTreeMap::new();
    for image in images {
        let rules: Vec<_> = rules.iter().enumerate().filter(|(_, rule)| rule.covers(&image.target)).collect();
        for &(index, rule) in rules.iter().filter(|(_, rule)| rule.settings.required) {
            required.entry((&image.target, index)).or_insert((rule, false));
        }
        for kernel in &image.kernels {
            let demangled = LazyCell::new(|| [bare_name(&kernel.name), demangle(&kernel.name)]);
            let mut matching = Vec::new();
            for &(index, rule) in &rules {
                let matches = |name: &str| rule.name.matches(name);
                if matches(&kernel.name)
                    || matches(without_unit_hash(&kernel.name))
                    || demangled.iter().any(|name| matches(name))
                {
                    required.entry((&image.target, index)).and_modify(|(_, seen)| *seen = true);
                    matching.push(&rule.settings);
                }
            }
            let mut violations = violations(policy, &matching, kernel, image.format);
            violations.retain(|violation| match violation {
                Violation::Unanswerable { property, .. } if !property.is_unbounded(kernel) => {
                    !answered.contains(&(&image.target, image.format != Format::Ptx, &kernel.name, *property))
                }
                _ => true,
            });
            let (target, format) = (image.target.clone(), Some(image.format));
            verdicts.push(Verdict { target, format, kernel: kernel.name.clone(), violations });
        }
    }
    verdicts.extend(required.into_iter().map(|((target, _), (rule, seen))| Verdict {
        target: target.clone(),
        format: None,
        kernel: rule.settings.name.clone(),
        violations: if seen { Vec::new() } else { vec![Violation::Missing] },
    }));
    Outcome { verdicts }
}

struct Rule {
    name: WildMatch,
    settings: KernelRule,
}

impl Rule {
    fn new(settings: KernelRule) -> Self {
        Self { name: WildMatch::new(&settings.name), settings }
    }

    fn covers(&self, target: &str) -> bool {
        self.settings.target.as_ref().is_none_or(|pattern| pattern.covers(target))
    }
}

/// Each property that a cubin or PTX knows: by target, whether it is PTX, and kernel.
fn answered(images: &[ImageReport]) -> FxHashSet<(&String, bool, &String, Property)> {
    use Property::{DynamicStack, Lds, Occupancy, Registers, Scratch, Spills};
    let mut answered = FxHashSet::default();
    for image in images.iter().filter(|image| matches!(image.format, Format::Cubin | Format::Ptx)) {
        for kernel in &image.kernels {
            for property in [Registers, Lds, Scratch, DynamicStack, Spills, Occupancy] {
                if final_value(property, kernel, image.format).is_ok() {
                    answered.insert((&image.target, image.format == Format::Ptx, &kernel.name, property));
                }
            }
        }
    }
    answered
}

fn violations(policy: &Policy, rules: &[&KernelRule], kernel: &KernelReport, format: Format) -> Vec<Violation> {
    let latest = |setting: fn(&KernelRule) -> Option<u64>| rules.iter().rev().find_map(|rule| setting(rule));
    let budgets = [
        (Property::Registers, latest(|rule| rule.max_registers).or(policy.max_registers)),
        (Property::Lds, latest(|rule| rule.max_lds).or(policy.max_lds)),
        (Property::Scratch, latest(|rule| rule.max_scratch).or(policy.max_scratch)),
        (Property::Occupancy, latest(|rule| rule.min_occupancy).or(policy.min_occupancy)),
    ];
    let forbid = rules.iter().rev().find_map(|rule| rule.forbid.as_ref()).unwrap_or(&policy.forbid);
    let uses = forbid.iter().filter_map(|&forbidden| check_forbidden(forbidden, kernel, format));
    uses.chain(budgets.into_iter().filter_map(|(property, limit)| check_budget(property, limit?, kernel, format)))
        .collect()
}

fn check_forbidden(forbidden: Forbidden, kernel: &KernelReport, format: Format) -> Option<Violation> {
    let (property, is_used) = match forbidden {
        Forbidden::Hostcall => (Property::Services, kernel.services.contains(&Service::Hostcall)),
        Forbidden::Heap => (Property::Services, kernel.services.contains(&Service::Heap)),
        Forbidden::DynamicStack => (Property::DynamicStack, kernel.dynamic_stack == Some(true)),
        Forbidden::Spills => (Property::Spills, kernel.spills.max(kernel.scalar_spills) > Some(0)),
    };
    if is_used { Some(Violation::Uses { forbidden }) } else { final_value(property, kernel, format).err() }
}

fn check_budget(property: Property, limit: u64, kernel: &KernelReport, format: Format) -> Option<Violation> {
    match final_value(property, kernel, format) {
        Ok(Value::Number(value)) => {
            let holds = if property == Property::Occupancy { value >= limit } else { value <= limit };
            (!holds).then_some(Violation::Budget { property, value, limit })
        }
        other => other.err(),
    }
}

/// The value that a launch will see, or why it cannot be known.
fn final_value(property: Property, kernel: &KernelReport, format: Format) -> Result<Value, Violation> {
    let reason = match (property.of(kernel), format) {
        _ if kernel.calls_imports => "the kernel may call a function that is not linked yet",
        _ if property.is_unbounded(kernel) => "the kernel's stack is dynamic",
        (Value::Unknown, Format::Ptx) => "PTX does not record it; check a cubin",
        (Value::Unknown, Format::Cubin) if property == Property::DynamicStack => {
            "a cubin does not record it; check PTX"
        }
        (Value::Unknown, _) => "the image does not record it",
        (value, _) => return Ok(value),
    };
    Err(Violation::Unanswerable { property, reason })
}
