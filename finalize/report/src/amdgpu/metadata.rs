//! The MessagePack note that describes the kernels to the runtime.

use offload_targets::amdgpu::{HiddenArg, TRIPLE};
use rmpv::ValueRef;

use super::DESCRIPTOR_SUFFIX;
use crate::{Argument, KernelReport, Service};

/// Far more than the five levels that the format has.
const MAX_DEPTH: usize = 64;

pub(super) struct Metadata<'a> {
    target: Option<&'a str>,
    pub kernels: Vec<Kernel<'a>>,
}

pub(super) struct Kernel<'a> {
    /// All that the metadata alone can tell.
    pub report: KernelReport,
    pub descriptor_symbol: &'a str,
    pub required_work_group_size: Option<u32>,
    pub cu_mode: bool,
}

impl<'a> Metadata<'a> {
    pub fn parse(mut note: &'a [u8]) -> Result<Self, String> {
        let root = rmpv::decode::read_value_ref_with_max_depth(&mut note, MAX_DEPTH);
        let root = root.map_err(|error| format!("the metadata is not MessagePack: {error}"))?;
        let root = Map::of(&root)?;
        let kernels = root.required("amdhsa.kernels", array)?.iter().map(|kernel| Kernel::parse(Map::of(kernel)?));
        Ok(Self { target: root.optional("amdhsa.target", text)?, kernels: kernels.collect::<Result<_, _>>()? })
    }

    pub fn target_id(&self) -> Option<&'a str> {
        Some(self.target?.strip_prefix(TRIPLE)?.strip_prefix('-')?.split_once('-')?.1)
    }
}

impl<'a> Kernel<'a> {
    fn parse(map: Map<'_, 'a>) -> Result<Self, String> {
        let arguments = map.optional(".args", array)?.unwrap_or_default().iter().map(|value| argument(Map::of(value)?));
        let arguments: Vec<_> = arguments.collect::<Result<_, _>>()?;
        let hidden = arguments.iter().filter_map(|argument| HiddenArg::from_value_kind(&argument.kind));
        let mut services: Vec<_> = hidden.map(service).collect();
        services.sort();
        let report = KernelReport {
            name: map.required(".name", text)?.to_owned(),
            arguments,
            argument_size: map.required(".kernarg_segment_size", ValueRef::as_u64)?,
            registers: Some(map.required(".vgpr_count", count)?),
            accumulation_registers: map.optional(".agpr_count", count)?,
            scalar_registers: Some(map.required(".sgpr_count", count)?),
            lds: Some(map.required(".group_segment_fixed_size", ValueRef::as_u64)?),
            scratch: Some(map.required(".private_segment_fixed_size", ValueRef::as_u64)?),
            dynamic_stack: map.optional(".uses_dynamic_stack", flag)?,
            spills: map.optional(".vgpr_spill_count", count)?,
            scalar_spills: map.optional(".sgpr_spill_count", count)?,
            wave_size: map.required(".wavefront_size", count)?,
            max_work_group_size: map.optional(".max_flat_workgroup_size", count)?,
            services,
            ..KernelReport::default()
        };
        let product =
            |sizes: &ValueRef| array(sizes)?.iter().try_fold(1, |all: u32, size| all.checked_mul(count(size)?));
        Ok(Self {
            report,
            descriptor_symbol: map.required(".symbol", text)?,
            required_work_group_size: map.optional(".reqd_workgroup_size", product)?.filter(|&size| size != 0),
            cu_mode: map.optional(".workgroup_processor_mode", flag)? == Some(false),
        })
    }

    pub fn code_symbol(&self) -> &'a str {
        self.descriptor_symbol.strip_suffix(DESCRIPTOR_SUFFIX).unwrap_or(self.descriptor_symbol)
    }
}

fn argument(map: Map) -> Result<Argument, String> {
    Ok(Argument {
        offset: map.required(".offset", ValueRef::as_u64)?,
        size: map.required(".size", ValueRef::as_u64)?,
        kind: map.required(".value_kind", text)?.to_owned(),
    })
}

fn service(argument: HiddenArg) -> Service {
    match argument {
        HiddenArg::PrintfBuffer => Service::Printf,
        HiddenArg::HostcallBuffer => Service::Hostcall,
        HiddenArg::MultigridSyncArg => Service::MultigridSync,
        HiddenArg::HeapV1 => Service::Heap,
        HiddenArg::DefaultQueue => Service::DefaultQueue,
        HiddenArg::CompletionAction => Service::CompletionAction,
        HiddenArg::DynamicLdsSize => Service::DynamicLds,
        HiddenArg::QueuePtr => Service::Queue,
    }
}

#[derive(Clone, Copy)]
struct Map<'v, 'a>(&'v [(ValueRef<'a>, ValueRef<'a>)]);

impl<'v, 'a> Map<'v, 'a> {
    fn of(value: &'v ValueRef<'a>) -> Result<Self, String> {
        match value {
            ValueRef::Map(fields) => Ok(Self(fields)),
            _ => Err("the metadata has another value where a map belongs".to_owned()),
        }
    }

    fn optional<T>(self, key: &str, convert: impl Fn(&'v ValueRef<'a>) -> Option<T>) -> Result<Option<T>, String> {
        let field = self.0.iter().find(|(name, _)| text(name) == Some(key));
        field.map(|(_, value)| convert(value).ok_or_else(|| format!("the metadata has a wrong `{key}`"))).transpose()
    }

    fn required<T>(self, key: &str, convert: impl Fn(&'v ValueRef<'a>) -> Option<T>) -> Result<T, String> {
        self.optional(key, convert)?.ok_or_else(|| format!("the metadata lacks `{key}`"))
    }
}

fn text<'a>(value: &ValueRef<'a>) -> Option<&'a str> {
    if let ValueRef::String(text) = value { text.into_str() } else { None }
}

fn array<'v, 'a>(value: &'v ValueRef<'a>) -> Option<&'v [ValueRef<'a>]> {
    if let ValueRef::Array(items) = value { Some(items) } else { None }
}

fn count(value: &ValueRef) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// LLVM writes some flags as numbers.
fn flag(value: &ValueRef) -> Option<bool> {
    if let ValueRef::Boolean(flag) = value { Some(*flag) } else { value.as_u64().map(|number| number != 0) }
}
