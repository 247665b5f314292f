//! Data that several kernels may share, or that holds addresses.
//!
//! Each kernel must declare it alike, so that a file with several has it once.

use unkern_ir::{Global, Space};

use super::Writer;
use super::ctype::{Scalar, UINT, ULONG};
use crate::tree::print::fill;

impl Writer<'_> {
    /// The type of a global's elements, if it is such data.
    pub(super) fn linked_element(&self, name: &str) -> Option<Scalar> {
        let global = self.module.global(name)?;
        let mut links = self.module.globals.iter().flat_map(|other| &other.links);
        let is_shared = global.space != Space::Constant || links.any(|link| link.target == name);
        if global.links.is_empty() { is_shared.then_some(UINT) } else { Some(ULONG) }
    }

    /// OpenCL C has no pointers to functions. All calls are direct, so a number serves.
    pub(super) fn function_number(&self, name: &str) -> Option<usize> {
        self.module.functions.iter().position(|function| function.name == name).map(|it| it + 1)
    }

    /// Declares it, once, and gives its name.
    pub(super) fn linked_global(&mut self, global: &Global) -> Option<String> {
        if let Some((_, name)) = self.linked.iter().find(|(own, _)| *own == global.name) {
            let is_declared = self.declarations.iter().any(|known| known.name == *name);
            return is_declared.then(|| name.clone());
        }
        let element = self.linked_element(&global.name)?;
        let (name, size) =
            (self.names.claim(&format!("module_{}", global.name)), element.bytes() as usize);
        self.linked.push((global.name.clone(), name.clone()));
        let used = global.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let number =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let items = global.bytes[..used].chunks(size).map(number);
        let mut items: Vec<String> = items
            .map(|it| if it < 1 << 16 { it.to_string() } else { format!("{it:#x}") })
            .collect();
        for link in &global.links {
            let address = match self.module.global(&link.target) {
                Some(target) if target.name == global.name => Some(name.clone()),
                Some(target) => self.linked_global(target),
                None => None,
            };
            let address = address.map(|start| format!("(ulong){start} + {}", link.addend));
            let address = address.or_else(|| Some(self.function_number(&link.target)?.to_string()));
            match address.filter(|_| link.offset % 8 == 0) {
                Some(address) => {
                    let index = link.offset as usize / 8;
                    items.resize(items.len().max(index + 1), "0".to_owned());
                    items[index] = address;
                }
                None => self.gap("its data holds an address that the source leaves out"),
            }
        }
        items.resize(items.len().max(1), "0".to_owned());
        let space = if global.space == Space::Constant { "__constant" } else { "__global" };
        let length = global.size.div_ceil(size as u64).max(1);
        let head =
            format!("{space} {element} {name}[{length}] __attribute__((aligned(16))) = {{\n    ");
        self.declare(&name, || fill(&head, &items, "\n};\n", 4));
        Some(name)
    }
}
