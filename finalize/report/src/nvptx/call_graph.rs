//! What each kernel reaches. A question is answered for all kernels at once, by walking back from its cause.

use crate::Service;

/// Stands for whatever an indirect call may reach. Neither an ELF file nor the PTX reader has a symbol 0.
pub(super) const INDIRECT: usize = 0;

/// The functions that the CUDA driver supplies.
const DRIVER_FUNCTIONS: [(&str, Service); 4] = [
    ("malloc", Service::Heap),
    ("free", Service::Heap),
    ("vprintf", Service::Printf),
    ("__assertfail", Service::Assert),
];

/// Symbols by number, and which uses which.
pub(super) struct CallGraph {
    uses: Vec<Vec<usize>>,
    users: Vec<Vec<usize>>,
}

/// For each symbol, whether something holds.
pub(super) struct Marks(Vec<bool>);

impl Marks {
    pub fn has(&self, symbol: usize) -> bool {
        self.0.get(symbol) == Some(&true)
    }
}

/// What follows from the functions that an image leaves undefined.
pub(super) struct Imports {
    services: [(Service, Marks); 3],
    /// The symbols that reach one which the driver does not supply.
    pub unresolved: Marks,
}

impl Imports {
    pub fn services_of(&self, kernel: usize) -> Vec<Service> {
        self.services.iter().filter(|(_, users)| users.has(kernel)).map(|(service, _)| *service).collect()
    }
}

impl CallGraph {
    /// Edges with an end outside `0..symbols` are left out, so every stored number is a valid index.
    pub fn new(symbols: usize, mut edges: Vec<(usize, usize)>) -> Self {
        edges.sort_unstable();
        edges.dedup();
        let mut graph = Self { uses: vec![Vec::new(); symbols], users: vec![Vec::new(); symbols] };
        for (user, used) in edges.into_iter().filter(|&(user, used)| user.max(used) < symbols) {
            graph.uses[user].push(used);
            graph.users[used].push(user);
        }
        graph
    }

    pub fn uses(&self, symbol: usize) -> &[usize] {
        self.uses.get(symbol).map_or(&[], Vec::as_slice)
    }

    /// The symbols that are a cause, or reach one.
    pub fn reaching(&self, is_cause: impl Fn(usize) -> bool) -> Marks {
        let mut marks = vec![false; self.users.len()];
        let mut pending: Vec<_> = (0..marks.len()).filter(|&symbol| is_cause(symbol)).collect();
        while let Some(symbol) = pending.pop() {
            if !std::mem::replace(&mut marks[symbol], true) {
                pending.extend(&self.users[symbol]);
            }
        }
        Marks(marks)
    }

    /// The symbols that reach a cycle: those that remain when leaves are removed until there are none.
    pub fn reaching_recursion(&self) -> Marks {
        let mut remaining: Vec<_> = self.uses.iter().map(Vec::len).collect();
        let mut leaves: Vec<_> = (0..remaining.len()).filter(|&symbol| remaining[symbol] == 0).collect();
        while let Some(leaf) = leaves.pop() {
            for &user in &self.users[leaf] {
                remaining[user] -= 1;
                leaves.extend((remaining[user] == 0).then_some(user));
            }
        }
        Marks(remaining.into_iter().map(|uses| uses > 0).collect())
    }

    /// `undefined_function` gives a symbol's name if it is one.
    pub fn imports<'a>(&self, undefined_function: impl Fn(usize) -> Option<&'a str>) -> Imports {
        let service_of = |symbol| {
            let name = undefined_function(symbol)?;
            Some(DRIVER_FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, service)| *service))
        };
        let users_of = |service| self.reaching(|symbol| service_of(symbol) == Some(service));
        let services =
            [Service::Heap, Service::Printf, Service::Assert].map(|service| (service, users_of(Some(service))));
        Imports { services, unresolved: users_of(None) }
    }
}
