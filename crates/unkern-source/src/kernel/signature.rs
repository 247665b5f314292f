//! A kernel's parameters, and the structs that they name.

use rustc_hash::FxHashMap;
use unkern_ir::{self as ir, Function, Kernel, Space, Value};

use super::KernelBackend;
use crate::lower::Lowering;
use crate::tree::{
    CType, Expr, HALF, Name, Parameter, Pointee, Pointer, Record, RecordId, Scalar, UnaryOp,
};

/// The group size that clang assumes of an OpenCL kernel that does not say.
const DEFAULT_GROUP_SIZE: u32 = 256;

/// The groups that the binary allows, to which an attribute holds a launch.
#[derive(Clone, Copy)]
pub enum GroupSize {
    Exactly([u32; 3]),
    AtMost(u32),
}

impl GroupSize {
    pub fn of(function: &Function, kernel: &Kernel) -> Option<Self> {
        let is_special =
            function.wave_size.is_some() && kernel.max_group_size != DEFAULT_GROUP_SIZE;
        kernel
            .required_size
            .map(Self::Exactly)
            .or(is_special.then_some(Self::AtMost(kernel.max_group_size)))
    }
}

/// The structs so far, by their names in the input.
type KnownRecords<'k> = FxHashMap<&'k str, Vec<RecordId>>;

impl<B: KernelBackend> Lowering<'_, B> {
    /// Names the parameters, and gives them their types.
    pub(super) fn kernel_parameters(&mut self, kernel: &Kernel) -> Vec<Parameter> {
        let (function, mut records) = (self.function, KnownRecords::default());
        let all = || function.params().iter().zip(&kernel.parameters);
        let claim = |(index, (&value, declared)): (usize, (&Value, &ir::Parameter))| {
            let known =
                Some(&*declared.name).filter(|it| !it.is_empty()).or(function.name_of(value));
            self.parameter_name(known, index)
        };
        let names: Vec<Name> = all().enumerate().map(claim).collect();
        let loose = super::aliasing::loose_parameters(function, self.cfg, kernel);
        all()
            .zip(names)
            .map(|((&value, declared), name)| {
                self.parameter(value, declared, name, loose.contains(&value), &mut records)
            })
            .collect()
    }

    fn parameter<'k>(
        &mut self,
        value: Value,
        declared: &'k ir::Parameter,
        name: Name,
        is_loose: bool,
        records: &mut KnownRecords<'k>,
    ) -> Parameter {
        let (ty, builtin) = (self.function.ty(value), declared.builtin_type());
        let expr = Expr::Parameter(name.clone());
        let named = builtin.filter(|_| !declared.typedef_of.is_empty()).map(|(ty, is_signed)| {
            let (name, number) =
                (declared.type_name.trim_end_matches('*'), Scalar::of(ty, is_signed));
            let record = self.record(name, Some(number.bytes()), declared, records);
            if let Pointee::Record(id) = record {
                self.symbols.records[id].number = Some(number);
            }
            (record, Pointee::Scalar(number))
        });
        let is_pointer = || self.function.escaping_handles().contains(&value);
        let (written, read) = match ty.space() {
            Some(_) if let Some(handle) = declared.handle().filter(|_| !is_pointer()) => {
                let ty = B::handle_type(self, handle);
                (ty, (expr, ty))
            }
            None => {
                let (scalar, lanes) =
                    (Scalar::of(ty, builtin.is_some_and(|it| it.1)), ty.lanes() as u32);
                let expr = if scalar == HALF { B::widen_halves(self, expr, lanes) } else { expr };
                (
                    CType::Stored(Pointee::with_lanes(scalar, lanes)),
                    (expr, CType::with_lanes(scalar, ty.lanes())),
                )
            }
            Some(Space::Private) => {
                let (record, inner) = named.unwrap_or_else(|| {
                    let record =
                        self.record(&declared.type_name, Some(declared.size), declared, records);
                    (record, record)
                });
                let pointer = Pointer::plain(Space::Private, inner);
                (CType::Stored(record), (expr.unary(UnaryOp::AddressOf), pointer.into()))
            }
            Some(space) => {
                let pointee =
                    match (builtin, declared.type_name.strip_suffix('*').map(str::trim_end)) {
                        (Some((ty, is_signed)), _) => {
                            Pointee::with_lanes(Scalar::of(ty, is_signed), ty.lanes() as u32)
                        }
                        (None, Some("void") | None) => Pointee::Void,
                        (None, Some(record)) => self.record(record, None, declared, records),
                    };
                if let Pointee::Record(id) = named.map_or(pointee, |it| it.0) {
                    self.symbols.records[id].may_alias |= is_loose;
                }
                let pointee = match pointee {
                    Pointee::Scalar(scalar) if is_loose => Pointee::Loose(scalar),
                    _ => pointee,
                };
                let space = if space == Space::Generic { Space::Global } else { space };
                let pointer = Pointer {
                    space,
                    pointee,
                    is_const: declared.is_const,
                    is_volatile: declared.is_volatile,
                };
                let written = Pointer { pointee: named.map_or(pointee, |it| it.0), ..pointer };
                (written.into(), (expr, pointer.into()))
            }
        };
        self.declare_type(written);
        self.bind_parameter(value, read);
        Parameter {
            name,
            ty: written,
            is_restrict: declared.is_restrict && matches!(written, CType::Pointer(_)),
        }
    }

    fn record<'k>(
        &mut self,
        type_name: &'k str,
        size: Option<u32>,
        declared: &ir::Parameter,
        known: &mut KnownRecords<'k>,
    ) -> Pointee {
        let size = size.or(declared.layout.as_ref().map(|it| it.size)).map(|it| it.max(1));
        let untagged =
            ["struct ", "union ", "enum "].iter().find_map(|tag| type_name.strip_prefix(tag));
        let original = untagged.unwrap_or(type_name);
        let (namesakes, records) = (known.entry(original).or_default(), &mut self.symbols.records);
        let agrees = |&&id: &&RecordId| records[id].size.zip(size).is_none_or(|(a, b)| a == b);
        if let Some(&id) = namesakes.iter().find(agrees) {
            records[id].size = records[id].size.or(size);
            return Pointee::Record(id);
        }
        let prefix = if B::is_builtin(original) { "the_" } else { "" };
        let wanted = if original.is_empty() { "Record" } else { original };
        let name = self.names.claim(&[prefix, wanted].concat());
        let id = records.push(Record::new(name, size));
        namesakes.extend((!original.is_empty()).then_some(id));
        declared.layout.iter().for_each(|layout| self.declare_fields(id, layout));
        Pointee::Record(id)
    }
}
