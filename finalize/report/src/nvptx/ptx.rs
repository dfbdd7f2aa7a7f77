//! PTX, read in one pass for its declarations and for which symbol uses which. Registers and stack are up to ptxas.

use offload_targets::nvptx::WARP_SIZE;
use rustc_hash::{FxHashMap, FxHashSet};

use super::call_graph::{CallGraph, INDIRECT, Marks};
use super::tokens::Tokens;
use super::{NvptxSymbols, argument, argument_size};
use crate::{Argument, Error, Format, ImageReport, KernelReport, Service, Variable};

/// The steps that summing shared memory may take for each byte of the text. Past that, sizes are left unknown.
const STEPS_PER_BYTE: usize = 4;

pub(crate) fn read_ptx(bytes: &[u8]) -> Result<ImageReport, Error> {
    Module::read(bytes).and_then(|module| module.report(bytes.len())).map_err(|problem| Format::Ptx.malformed(problem))
}

pub(super) fn symbols(bytes: &[u8]) -> Result<NvptxSymbols, String> {
    let module = Module::read(bytes)?;
    let mut found = NvptxSymbols { target: module.sm()?, ..NvptxSymbols::default() };
    for symbol in module.symbols.iter().filter(|symbol| symbol.class != Class::Shared || symbol.size > 0) {
        let list = match symbol.linkage {
            b".extern" => &mut found.undefined,
            b".common" => {
                let alignment =
                    symbol.alignment.try_into().map_err(|_| format!("`{}` is aligned too much", symbol.name))?;
                found.common.push((symbol.name.to_owned(), symbol.size, alignment));
                continue;
            }
            b".weak" if symbol.defined => &mut found.weak,
            b".visible" if symbol.defined => &mut found.strong,
            _ => continue,
        };
        list.push(symbol.name.to_owned());
    }
    Ok(found)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Class {
    #[default]
    Function,
    Kernel,
    /// A variable in global or constant memory.
    Data,
    Shared,
}

#[derive(Default)]
struct Symbol<'a> {
    name: &'a str,
    class: Class,
    /// The word before its declaration.
    linkage: &'a [u8],
    defined: bool,
    size: u64,
    alignment: u64,
    has_alloca: bool,
}

struct Module<'a> {
    tokens: Tokens<'a>,
    version: Option<&'a str>,
    target: Option<&'a str>,
    symbols: Vec<Symbol<'a>>,
    /// The symbols of the module's scope. PTX declares each before its first use.
    numbers: FxHashMap<&'a [u8], usize>,
    uses: Vec<(usize, usize)>,
    kernels: Vec<(usize, KernelReport)>,
}

impl<'a> Module<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, String> {
        let mut module = Module {
            tokens: Tokens(bytes),
            version: None,
            target: None,
            symbols: vec![Symbol::default()],
            numbers: FxHashMap::default(),
            uses: Vec::new(),
            kernels: Vec::new(),
        };
        module.parse().map(|()| module)
    }

    fn sm(&self) -> Result<String, String> {
        Ok(self.target.ok_or("it has no `.target`")?.replace("compute_", "sm_"))
    }

    fn parse(&mut self) -> Result<(), String> {
        let mut linkage = [].as_slice();
        while let Some(token) = self.tokens.next() {
            match token {
                b".version" => self.version = Some(self.name()?),
                b".target" => self.parse_target()?,
                b".entry" => self.parse_function(Class::Kernel, linkage)?,
                b".func" => self.parse_function(Class::Function, linkage)?,
                b".global" | b".const" => self.parse_variables(Class::Data, linkage, None)?,
                b".shared" => self.parse_variables(Class::Shared, linkage, None)?,
                b".alias" => self.parse_alias()?,
                _ => {}
            }
            linkage = token;
        }
        Ok(())
    }

    fn next(&mut self) -> Result<&'a [u8], String> {
        self.tokens.next().ok_or_else(|| "it ends inside a declaration".to_owned())
    }

    fn name(&mut self) -> Result<&'a str, String> {
        std::str::from_utf8(self.next()?).map_err(|_| "a name is not ASCII".to_owned())
    }

    fn parse_target(&mut self) -> Result<(), String> {
        loop {
            let name = self.name()?;
            if name.starts_with("sm_") || name.starts_with("compute_") {
                self.target = Some(name);
            }
            if !self.tokens.take_if(b",") {
                return Ok(());
            }
        }
    }

    /// Adds a symbol to the module's scope, where a definition replaces a declaration, and returns its number.
    fn declare(&mut self, symbol: Symbol<'a>) -> usize {
        let number = *self.numbers.entry(symbol.name.as_bytes()).or_insert(self.symbols.len());
        match self.symbols.get_mut(number) {
            Some(known) if symbol.defined => *known = symbol,
            Some(_) => {}
            None => self.symbols.push(symbol),
        }
        number
    }

    fn parse_alias(&mut self) -> Result<(), String> {
        let name = self.name()?;
        let linkage = self.numbers.get(name.as_bytes()).map_or(&[][..], |&prototype| self.symbols[prototype].linkage);
        let alias = self.declare(Symbol { name, linkage, defined: true, ..Symbol::default() });
        self.tokens.take_if(b",");
        let function = self.next()?;
        self.uses.extend(self.numbers.get(function).map(|&function| (alias, function)));
        Ok(())
    }

    fn parse_function(&mut self, class: Class, linkage: &'a [u8]) -> Result<(), String> {
        if self.tokens.take_if(b".attribute") {
            self.tokens.skip_parentheses();
            self.tokens.take_if(b")");
        }
        self.tokens.skip_parentheses();
        let name = self.name()?;
        let arguments = if class == Class::Kernel { self.parse_parameters()? } else { Vec::new() };
        let mut max_work_group_size = None;
        let defined = loop {
            match self.next()? {
                b".maxntid" | b".reqntid" => max_work_group_size = self.parse_block_size(),
                b".pragma" => _ = self.tokens.find(|&token| token == b";"),
                b"{" => break true,
                b";" => break false,
                _ => {}
            }
        };
        let function = self.declare(Symbol { name, class, linkage, defined, ..Symbol::default() });
        if defined && class == Class::Kernel {
            let report = KernelReport {
                name: name.to_owned(),
                argument_size: argument_size(&arguments),
                arguments,
                wave_size: WARP_SIZE,
                max_work_group_size,
                ..KernelReport::default()
            };
            self.kernels.push((function, report));
        }
        if defined { self.parse_body(function).map_err(|problem| format!("{problem}, in `{name}`")) } else { Ok(()) }
    }

    fn parse_block_size(&mut self) -> Option<u32> {
        let mut threads = self.tokens.number()?;
        while self.tokens.take_if(b",") {
            threads = threads.saturating_mul(self.tokens.number()?);
        }
        threads.try_into().ok()
    }

    fn parse_parameters(&mut self) -> Result<Vec<Argument>, String> {
        let mut arguments = Vec::new();
        if self.tokens.take_if(b"(") {
            while !self.tokens.take_if(b")") {
                let (element_size, alignment) = self.parse_type()?;
                self.name()?;
                let offset = argument_size(&arguments).checked_next_multiple_of(alignment);
                arguments.push(argument(offset.ok_or("the parameters are too large")?, self.parse_array(element_size)));
                self.tokens.take_if(b",");
            }
        }
        Ok(arguments)
    }

    /// Reads the directives before a name, and returns the size of an element and the alignment.
    fn parse_type(&mut self) -> Result<(u64, u64), String> {
        let (mut scalar_size, mut lanes, mut alignment, mut is_pointer) = (8, 1, 1, false);
        while self.tokens.peek().is_some_and(|token| token.starts_with(b".")) {
            match self.next()? {
                b".ptr" => is_pointer = true,
                // After `.ptr` it is the alignment of what the pointer points to.
                b".align" => alignment = self.tokens.number().filter(|_| !is_pointer).unwrap_or(alignment),
                b".attribute" => self.tokens.skip_parentheses(),
                b".v2" => lanes = 2,
                b".v4" => lanes = 4,
                b".b8" | b".u8" | b".s8" => scalar_size = 1,
                b".b16" | b".u16" | b".s16" | b".f16" | b".bf16" => scalar_size = 2,
                b".b32" | b".u32" | b".s32" | b".f32" | b".f16x2" | b".bf16x2" => scalar_size = 4,
                b".b128" => scalar_size = 16,
                _ => {}
            }
        }
        Ok((scalar_size * lanes, alignment.max(scalar_size * lanes)))
    }

    /// Reads the dimensions after a name, and returns the whole size.
    fn parse_array(&mut self, mut size: u64) -> u64 {
        while self.tokens.take_if(b"[") {
            size = size.saturating_mul(self.tokens.number().unwrap_or(0));
            self.tokens.take_if(b"]");
        }
        size
    }

    /// Reads a declaration of one or more variables, in `function` or else in the module.
    fn parse_variables(&mut self, class: Class, linkage: &'a [u8], function: Option<usize>) -> Result<(), String> {
        let (element_size, alignment) = self.parse_type()?;
        loop {
            let name = self.name()?;
            let size = self.parse_array(element_size);
            let variable =
                Symbol { name, class, linkage, defined: linkage != b".extern", size, alignment, has_alloca: false };
            if let Some(function) = function {
                self.uses.push((function, self.symbols.len()));
                self.symbols.push(variable);
            } else {
                self.declare(variable);
            }
            let mut depth = 0usize;
            loop {
                match self.next()? {
                    b";" => return Ok(()),
                    b"," if depth == 0 => break,
                    b"{" => depth += 1,
                    b"}" => depth = depth.saturating_sub(1),
                    token => self.note_mention(None, token),
                }
            }
        }
    }

    fn parse_body(&mut self, function: usize) -> Result<(), String> {
        let (mut depth, mut previous) = (1usize, [].as_slice());
        while depth > 0 {
            let token = self.next()?;
            match token {
                b"{" => depth += 1,
                b"}" => depth -= 1,
                b".shared" => self.parse_variables(Class::Shared, previous, Some(function))?,
                b"call" | b"call.uni" => {
                    self.tokens.skip_parentheses();
                    self.tokens.take_if(b",");
                    let callee = self.next()?;
                    self.uses.push((function, self.numbers.get(callee).copied().unwrap_or(INDIRECT)));
                }
                b"alloca.u32" | b"alloca.u64" => self.symbols[function].has_alloca = true,
                // A symbol can have the name of an instruction, but is always an operand.
                _ if matches!(previous, b"," | b"[") => self.note_mention(Some(function), token),
                _ => {}
            }
            previous = token;
        }
        Ok(())
    }

    /// Notes a token that is not the callee of a call, in `function` or else in an initializer.
    fn note_mention(&mut self, function: Option<usize>, token: &[u8]) {
        let Some(&symbol) = self.numbers.get(token) else { return };
        match self.symbols[symbol].class {
            Class::Function => self.uses.push((INDIRECT, symbol)),
            Class::Shared => self.uses.extend(function.map(|function| (function, symbol))),
            Class::Kernel | Class::Data => {}
        }
    }

    fn report(self, size: usize) -> Result<ImageReport, String> {
        let (target, symbols) = (self.sm()?, &self.symbols);
        let graph = CallGraph::new(symbols.len(), self.uses);
        let undefined =
            |number: usize, class| number != INDIRECT && !symbols[number].defined && symbols[number].class == class;
        let imports = graph.imports(|number| undefined(number, Class::Function).then(|| symbols[number].name));
        let dynamic_shared = graph.reaching(|number| undefined(number, Class::Shared));
        let static_shared = graph.reaching(|number| symbols[number].class == Class::Shared && symbols[number].defined);
        let open_stack = graph.reaching(|number| number == INDIRECT || symbols[number].has_alloca);
        let recursion = graph.reaching_recursion();

        let mut steps = size.saturating_mul(STEPS_PER_BYTE);
        let kernels = self.kernels.into_iter().map(|(kernel, report)| {
            let calls_imports = imports.unresolved.has(kernel);
            let dynamic_stack = open_stack.has(kernel) || recursion.has(kernel);
            let mut services = imports.services_of(kernel);
            services.extend(dynamic_shared.has(kernel).then_some(Service::DynamicLds));
            KernelReport {
                lds: shared_size(kernel, symbols, &graph, &static_shared, &mut steps),
                dynamic_stack: Some(dynamic_stack),
                services,
                calls_imports,
                ..report
            }
        });
        let named = || symbols.iter().skip(1).filter(|symbol| symbol.class != Class::Shared);
        let variables = named().filter(|symbol| symbol.defined && symbol.class == Class::Data);
        Ok(ImageReport {
            target,
            format: Format::Ptx,
            version: Some(self.version.ok_or("it has no `.version`")?.to_owned()),
            size: size as u64,
            kernels: kernels.collect(),
            variables: variables.map(|symbol| Variable { name: symbol.name.to_owned(), size: symbol.size }).collect(),
            imports: named().filter(|symbol| !symbol.defined).map(|symbol| symbol.name.to_owned()).collect(),
        })
    }
}

/// The shared memory that `kernel` reaches, laid out in the order of declaration. Only `relevant` symbols are visited.
fn shared_size(
    kernel: usize,
    symbols: &[Symbol],
    graph: &CallGraph,
    relevant: &Marks,
    steps: &mut usize,
) -> Option<u64> {
    let (mut reached, mut pending) = (FxHashSet::default(), vec![kernel]);
    while let Some(symbol) = pending.pop() {
        if relevant.has(symbol) && reached.insert(symbol) {
            *steps = steps.checked_sub(graph.uses(symbol).len())?;
            pending.extend(graph.uses(symbol));
        }
    }
    let mut variables: Vec<_> = reached.into_iter().filter(|&number| symbols[number].class == Class::Shared).collect();
    variables.sort_unstable();
    variables
        .into_iter()
        .map(|number| &symbols[number])
        .try_fold(0u64, |end, variable| end.checked_next_multiple_of(variable.alignment)?.checked_add(variable.size))
}
