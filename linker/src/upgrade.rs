//! Gives each function the target's attributes, so that LLVM inlines it and never drops it for its features.

use offload_llvm::{Attribute, Function, Module};

use crate::numerics::{DENORMAL, DENORMAL_F32};
use crate::{Linked, Numerics, Options, Source, math, vendor};

const FEATURES: &str = "target-features";

pub(crate) struct Upgrade<'a> {
    linked: &'a Linked,
    module: &'a Module,
    options: &'a Options,
    processor: Attribute,
    /// What library code takes over from the kernels, which all have the same modes.
    kernel_modes: Vec<Attribute>,
}

impl<'a> Upgrade<'a> {
    pub fn new(
        linked: &'a Linked,
        module: &'a Module,
        options: &'a Options,
        kernel: Option<Function>,
        numerics: Numerics,
    ) -> Self {
        let (context, settings) = (module.context(), &linked.settings);
        let rules = vendor::of(settings.target.vendor());
        let mut modes = kernel.map(|kernel| rules.modes(kernel)).unwrap_or_default();
        let features = modes.iter().find(|(key, _)| *key == FEATURES).map_or("", |(_, features)| features);
        modes.push((FEATURES, rules.features(settings, features)));
        let mut kernel_modes: Vec<_> = modes.iter().map(|(key, value)| context.string_attribute(key, value)).collect();
        kernel_modes
            .extend(Numerics { flush_denormals: numerics.flush_denormals, ..Numerics::default() }.attributes(context));
        let processor = context.string_attribute("target-cpu", &settings.target.processor());
        Self { linked, module, options, processor, kernel_modes }
    }

    pub fn function(&self, function: Function, source: &Source, ordinal: u32) {
        let (context, settings, summary) = (self.module.context(), &self.linked.settings, &source.summary);
        let rules = vendor::of(settings.target.vendor());
        let mut added = vec![self.processor];
        if summary.is_library {
            added.extend(&self.kernel_modes);
        } else {
            let stated = function.attributes().string(FEATURES).unwrap_or_default();
            added.push(context.string_attribute(FEATURES, &rules.features(settings, &stated)));
            added.extend(rules.note_features(&stated).map(|(key, value)| context.string_attribute(key, &value)));
            // SPIR-V loses the function attribute for this.
            let recorded = Numerics { flush_denormals: summary.numerics().flush_denormals, ..Numerics::default() };
            added.extend(self.options.numerics.or(recorded).attributes(context));
        }
        if summary.level() == Some(0) && settings.level > 0 {
            overrule_optnone(function);
        }
        let keeps = |attribute: Attribute| match attribute.as_string() {
            Some((key, _)) if summary.is_library && ["frame-pointer", DENORMAL, DENORMAL_F32].contains(&&*key) => false,
            Some((key, _)) => !rules.is_stale(&key, summary.is_library),
            None => true,
        };
        function.attributes().edit(keeps, &added);

        let has_math = source.facts(ordinal).is_some_and(|facts| !facts.implied.is_empty());
        let overrides = !summary.is_library && self.options.numerics != Numerics::default();
        for instruction in function.instructions() {
            if overrides {
                self.options.numerics.apply(instruction);
            }
            if let Some(call) = instruction.as_call() {
                call.attributes().edit(|it| it.as_string().is_none_or(|(key, _)| !rules.is_stale(&key, false)), &[]);
            }
            let replacements = if has_math { math::library_functions(summary, instruction) } else { Vec::new() };
            if !replacements.is_empty() {
                math::replace(self.module, instruction, &replacements);
            }
        }
    }
}

/// Generic code that was compiled at -O0 says so on every function, which a higher level overrules.
pub(crate) fn overrule_optnone(function: Function) {
    if function.attributes().has("optnone") {
        function.attributes().edit(|attribute| !attribute.is("optnone") && !attribute.is("noinline"), &[]);
    }
}
