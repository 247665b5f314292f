//! Declares the locals that are members of one struct, as they must keep their distances.

use std::collections::BTreeMap;

use unkern_ir::{Op, Space, Value};

use crate::write::ctype::{Pointee, Pointer, UCHAR};
use crate::write::data::Object;
use crate::write::infer::{Accesses, element_in_c};
use crate::write::{Dialect, Writer};

/// The values that point to a member, by its offset and its size.
type Members = BTreeMap<(u32, u32), Vec<Value>>;

impl Writer<'_> {
    pub(in crate::write) fn declare_members(&mut self, accesses: &Accesses) {
        let function = self.function;
        let mut structs: BTreeMap<Value, Members> = BTreeMap::new();
        for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
            if let Op::Member { offset, bytes } = data.op {
                structs
                    .entry(data.args[0])
                    .or_default()
                    .entry((offset, bytes))
                    .or_default()
                    .push(data.results[0]);
            }
        }
        for (whole, members) in structs {
            let is_apart = members
                .keys()
                .zip(members.keys().skip(1))
                .all(|(a, b)| u64::from(a.0) + u64::from(a.1) <= b.0.into());
            if let Some((Op::Allocate { align, .. }, &[size])) =
                self.inlined(whole).filter(|_| is_apart)
                && let Some(size) = function.as_constant(size).and_then(|it| u32::try_from(it).ok())
                && members.keys().all(|it| it.0.checked_add(it.1).is_some_and(|end| end <= size))
            {
                self.declare_struct(whole, &members, [size, align], accesses);
            }
        }
    }

    fn declare_struct(
        &mut self,
        whole: Value,
        members: &Members,
        [size, align]: [u32; 2],
        accesses: &Accesses,
    ) {
        let (name, mut lines, mut end, mut widest) =
            (self.names.claim("frame"), String::new(), 0, 1);
        let padding = |start: u32, end: u32| match end - start {
            0 => String::new(),
            bytes => format!("        uint8_t unused{start}[{bytes}];\n"),
        };
        for (&(offset, bytes), values) in members {
            let fits = |ty: &unkern_ir::Type| (offset | bytes | align).is_multiple_of(ty.bytes());
            let accessed = values.iter().find_map(|&it| accesses.commonest(it)).filter(fits);
            let pointee = accessed.map_or(Pointee::Scalar(UCHAR), |it| element_in_c(it, true));
            let (pointer, element) =
                (Pointer::plain(Space::Generic, pointee), accessed.map_or(1, |it| it.bytes()));
            let own = format!("{}{offset}", if bytes == element { "slot" } else { "array" });
            let object = Object::new(own, pointer, element, bytes.into(), 1, "");
            lines +=
                &format!("{}        {};\n", padding(end, offset), object.declarator(Dialect::C));
            (end, widest) = (offset + bytes, widest.max(element.min(4)));
            for &value in values {
                self.pointers[value] = Some(pointer);
                self.objects.insert(
                    value,
                    Object { name: format!("{name}.{}", object.name), ..object.clone() },
                );
            }
        }
        let aligned = if align > widest { format!("_Alignas({align}) ") } else { String::new() };
        self.own_arrays +=
            &format!("    {aligned}struct {{\n{lines}{}    }} {name};\n", padding(end, size));
        let pointer = Pointer::plain(Space::Generic, Pointee::Void);
        self.objects.insert(whole, Object { name, pointer, length: None, align: None });
    }
}
