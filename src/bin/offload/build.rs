//! What `link` and `why` share: from flags and settings to a Program and its targets.

use std::mem::ManuallyDrop;

use offload::{Input, Program, Session, Settings, Target, Vendor};

use crate::args::Build;
use crate::console::{Failure, Outcome};

impl Build {
    pub fn read_inputs(&self) -> Outcome<Vec<Input>> {
        Ok(offload::Error::gather(self.inputs.iter().map(Input::file))?)
    }

    /// The Program is never dropped: freeing LLVM's state takes longer than a small link.
    pub fn program(&self, inputs: &[Input], settings: &Settings) -> Outcome<ManuallyDrop<Program>> {
        Ok(ManuallyDrop::new(Session::new(self.surroundings.config(settings)).link_lazily(inputs)?))
    }

    /// Whether `--arch` asks for a portable Program.
    pub fn is_portable(&self) -> Outcome<bool> {
        let portable = self.arch.iter().filter(|arch| arch.0.is_none()).count();
        if portable > 0 && portable < self.arch.len() {
            return Err(Failure::call("--arch amdgcnspirv writes a portable Program, which has no other target"));
        }
        Ok(portable > 0)
    }

    /// Those of `--arch`, else of the settings, else of the inputs. `vendor` is the one that the output must be for.
    pub fn targets(&self, program: &Program, settings: &Settings, vendor: Option<Vendor>) -> Outcome<Vec<Target>> {
        let mut targets: Vec<_> = self.arch.iter().filter_map(|arch| arch.0).collect();
        if let Some((first, other)) = of_both_vendors(&targets) {
            return Err(Failure::Call(format!(
                "{first} and {other} cannot share an output; link once for each vendor"
            )));
        }
        if targets.is_empty() {
            targets = settings.targets().to_vec();
        }
        // A project may list the GPUs of both vendors, though one link is for one of them.
        if let Some((first, other)) = of_both_vendors(&targets) {
            let suits = |target: &Target| program.kernels(Some(*target)).is_ok();
            let vendor = vendor.or_else(|| targets.iter().copied().find(suits).map(|it| it.vendor()));
            targets.retain(|it| it.vendor() == if vendor == Some(other.vendor()) { other } else { first }.vendor());
        }
        if targets.is_empty() {
            targets = program.targets()?;
        }
        let mut seen = std::collections::BTreeSet::new();
        targets.retain(|target| seen.insert(*target));
        Ok(targets)
    }
}

fn of_both_vendors(targets: &[Target]) -> Option<(Target, Target)> {
    let first = *targets.first()?;
    targets.iter().find(|it| it.vendor() != first.vendor()).map(|other| (first, *other))
}

pub fn no_target(inputs: &[Input]) -> Failure {
    let name = if let [only] = inputs { format!("{} names", only.name()) } else { "the inputs name".into() };
    Failure::Call(format!(
        "{name} no GPU; give one with --arch, such as --arch gfx942, or set `targets` in offload.toml\n  \
         --arch amdgcnspirv keeps generic code portable, and `offload targets` lists the others"
    ))
}
