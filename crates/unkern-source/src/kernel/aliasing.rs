//! Finds the buffers whose guessed types would tell a compiler that they cannot overlap.
//!
//! `in` and `out` may be one buffer of floats, though all that `out` gets looks like an integer.

use unkern_ir::cfg::Cfg;
use unkern_ir::{Function, Kernel, Parameter, Space, Type, Value};

use crate::lower::Accesses;

/// A compiler takes two buffers to be apart if these differ.
#[derive(PartialEq)]
enum Class<'a> {
    Number(Type),
    Record(&'a str),
}

struct Buffer<'a> {
    value: Value,
    class: Class<'a>,
    is_guessed: bool,
}

/// `None` for one whose accesses alias all others, or that says that it overlaps none.
fn buffer(value: Value, declared: &Parameter) -> Option<Buffer<'_>> {
    (!declared.is_restrict && declared.handle().is_none()).then_some(())?;
    let (class, is_guessed) = match declared.builtin_type() {
        Some((ty, _)) if ty.is_vector() || ty.bytes() == 1 || ty == Type::F16 => return None,
        Some((ty, _)) => {
            (Class::Number(ty), declared.is_guessed || !declared.typedef_of.is_empty())
        }
        None => {
            let name = declared.type_name.strip_suffix('*')?.trim_end();
            (Class::Record(Some(name).filter(|&it| it != "void")?), declared.layout.is_none())
        }
    };
    Some(Buffer { value, class, is_guessed })
}

/// The parameters whose types must be able to alias. Of each pair at risk one will do.
pub fn loose_parameters(function: &Function, cfg: &Cfg, kernel: &Kernel) -> Vec<Value> {
    let all = function.params().iter().zip(&kernel.parameters);
    let global =
        all.filter(|it| matches!(function.ty(*it.0).space(), Some(Space::Global | Space::Generic)));
    let buffers = Vec::from_iter(global.filter_map(|(&value, declared)| buffer(value, declared)));
    let others = |own: &Buffer| Vec::from_iter(buffers.iter().filter(|it| it.class != own.class));
    let mut guessed =
        buffers.iter().filter(|it| it.is_guessed && !others(it).is_empty()).peekable();
    if guessed.peek().is_none() {
        return Vec::new();
    }
    let accesses = Accesses::of(function, cfg);
    let is_written = |it: &Buffer| {
        accesses.written.contains(&it.value)
            || accesses.passed.iter().any(|call| call.0 == it.value)
    };
    let is_at_risk = |own: &&Buffer| {
        is_written(own) || others(own).iter().any(|it| !it.is_guessed && is_written(it))
    };
    guessed.filter(is_at_risk).map(|it| it.value).collect()
}
