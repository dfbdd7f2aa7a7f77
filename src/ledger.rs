//! Remembers which image of a Program holds each mutable variable, so that no second one does.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use offload_finalize::Image;
use offload_linker::{Options, Result};
use offload_targets::Target;

use crate::Request;

#[derive(Default)]
pub(crate) struct Ledger(Mutex<Vec<Holder>>);

/// An image with mutable variables, and the request that it was made for.
struct Holder {
    target: Target,
    options: Options,
    image: Arc<Image>,
}

impl Holder {
    fn serves(&self, request: &Request) -> bool {
        let has = |name: &String| self.image.kernels().iter().any(|kernel| kernel.name == *name);
        let but_for_kernels = Options { kernels: request.options.kernels.clone(), ..self.options.clone() };
        (self.target, self.image.format) == (request.target, request.format)
            && but_for_kernels == *request.options
            && request.options.kernels.iter().all(|name| has(name) || self.options.kernels.contains(name))
    }
}

impl Ledger {
    fn holders(&self) -> MutexGuard<'_, Vec<Holder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An earlier image that has the kernels, or else a new one. `build` is given the variables to import.
    pub fn serve(&self, request: &Request, build: impl Fn(&BTreeSet<String>) -> Result<Image>) -> Result<Arc<Image>> {
        let earlier = |holders: &[Holder]| holders.iter().find(|it| it.serves(request)).map(|it| it.image.clone());
        let mut imports = BTreeSet::new();
        loop {
            if let Some(image) = earlier(&self.holders()) {
                return Ok(image);
            }
            // Built without the lock, so another thread may have claimed a variable by the time that it is done.
            let image = Arc::new(build(&imports)?);
            let mut holders = self.holders();
            let held = holders.iter().filter(|it| it.target == request.target).flat_map(|it| &it.image.state);
            let held: BTreeSet<_> = held.collect();
            let taken: Vec<_> = image.state.iter().filter(|name| held.contains(name)).cloned().collect();
            if taken.is_empty() {
                let holder = Holder { target: request.target, options: request.options.clone(), image: image.clone() };
                holders.extend((!image.state.is_empty()).then_some(holder));
                return Ok(image);
            }
            imports.extend(taken);
        }
    }
}
