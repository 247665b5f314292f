//! A function's parameters, blocks and control flow.

use rustc_hash::FxHashMap;
use unkern_ir::{self as ir, Build, Edge, Emit, Exit, Origin, Type};

use super::fusing::Fusing;
use super::target::Target;
use super::{Lowerer, Scalars, binding, linkage};
use crate::link::{Linked, Symbol};
use crate::syntax::{Block, Function, Instruction, Name, Operand, Parsed, Position};

struct Body<'a> {
    source: &'a Function<'a>,
    indices: FxHashMap<Name<'a>, usize>,
    /// Where each block starts in the IR.
    starts: Vec<ir::Block>,
    /// Which operand each phi takes from a block, by the phi's block and its place there.
    incoming: FxHashMap<(usize, usize, Name<'a>), usize>,
    /// The file of each debug scope so far, by the scope's number.
    files: FxHashMap<&'a str, Option<ir::Symbol>>,
    saturations: Vec<Option<bool>>,
}

pub(super) fn function<'a>(
    linked: &'a Linked<'a>,
    target: &'a Target,
    symbol: &'a Symbol<'a>,
    source: &'a Function<'a>,
) -> Parsed<ir::Function> {
    let mut function = ir::Function::new(&symbol.name);
    (function.linkage, function.binding) = (linkage(source.head.binding), binding(&source.head));
    (function.is_variadic, function.is_aligned) = (source.is_variadic, !source.blocks.is_empty());
    let mut lowerer = Lowerer::new(linked, target, symbol.file, &mut function);
    lowerer.at = source.head.at;
    lowerer.fusing = Fusing::of(target, lowerer.file(), &source.head);
    lowerer.code.function().returns = lowerer.types(&source.returns)?;
    lowerer.find_variables(source);
    if source.is_kernel {
        lowerer.kernel_parameters(source)?;
    } else {
        lowerer.parameters(source)?;
    }
    lowerer.check()?;
    lowerer.blocks(source)?;
    Ok(function)
}

/// The kind of a debug record or intrinsic, such as `declare`, and the index of its first operand.
fn debug_kind<'a>(instruction: &Instruction<'a>) -> Option<(&'a str, usize)> {
    match (instruction.opcode, instruction.operands.first().map(|it| &it.operand)) {
        ("call", Some(Operand::Symbol(name))) => Some((name.strip_prefix("llvm.dbg.")?, 1)),
        (opcode, _) => Some((opcode.strip_prefix("dbg_")?, 0)),
    }
}

fn phis<'a>(block: &'a Block<'a>) -> impl Iterator<Item = &'a Instruction<'a>> {
    block
        .instructions
        .iter()
        .filter(|it| debug_kind(it).is_none())
        .take_while(|it| it.opcode == "phi")
}

impl<'a> Lowerer<'a, '_> {
    fn find_variables(&mut self, source: &'a Function<'a>) {
        for instruction in source.blocks.iter().flat_map(|block| &block.instructions) {
            let Some((kind, first)) = debug_kind(instruction) else { continue };
            let described = match &instruction.operands[first..] {
                [_, variable, _, _, place, ..] if kind == "assign" => Some((place, variable)),
                [place, variable, how, ..] if kind != "value" || self.file().is_empty(how.at) => {
                    Some((place, variable))
                }
                _ => None,
            };
            if let Some((place, variable)) = described
                && let Operand::Local(local) = place.operand
                && (kind != "value" || !self.variables.contains_key(&local))
                && let Some(name) = self.file().variable_name(variable.at)
            {
                self.variables.insert(local, name);
            }
        }
    }

    /// `function.name` for the variable that a local points to.
    pub fn variable_symbol(&mut self, local: Option<Name<'a>>) -> ir::Symbol {
        let (function, local) = (self.code.function(), local.unwrap_or(Name::Text("")));
        let name = self
            .variables
            .get(&local)
            .cloned()
            .unwrap_or_else(|| format!("{}.{local}", function.name));
        function.intern_symbol(&name)
    }

    pub fn define(&mut self, local: Name<'a>, scalars: Scalars) -> Parsed<()> {
        let name = self.variables.get(&local).and_then(|name| name.rsplit('.').next());
        if let (Some(name), &[only]) = (name, &scalars[..]) {
            let name = self.code.function().intern_symbol(name);
            self.code.function().suggest_name(only, name);
        }
        match self.values.insert(local, scalars) {
            Some(_) => Err(self.error(format_args!("`%{local}` is defined twice"))),
            None => Ok(()),
        }
    }

    fn parameters(&mut self, source: &'a Function<'a>) -> Parsed<()> {
        for parameter in &source.parameters {
            let Operand::Local(local) = parameter.operand else { continue };
            let mut types = self.types(&parameter.ty)?;
            if source.blocks.is_empty() && self.is_widened(parameter) {
                types = vec![Type::I32];
            }
            let mut scalars = self.code.add_params(self.code.appender.block, &types);
            if let (Name::Text(_), &[only], false) =
                (local, &scalars[..], self.variables.contains_key(&local))
            {
                let name = self.code.function().intern_symbol(&local.to_string());
                self.code.function().suggest_name(only, name);
            }
            if let (Some(copied), [pointer], false) =
                (&parameter.by_value, &mut scalars[..], source.blocks.is_empty())
            {
                let name = self.variable_symbol(Some(local));
                *pointer = self.code.local_copy(*pointer, name, copied.size, copied.align);
            }
            self.define(local, scalars)?;
        }
        Ok(())
    }

    fn blocks(&mut self, source: &'a Function<'a>) -> Parsed<()> {
        let mut body = Body {
            source,
            indices: FxHashMap::default(),
            starts: Vec::new(),
            incoming: FxHashMap::default(),
            files: FxHashMap::default(),
            saturations: match self.target.intrinsics {
                Some(_) => super::amdgpu::saturations(source),
                None => Vec::new(),
            },
        };
        for (index, block) in source.blocks.iter().enumerate() {
            self.at = block.instructions[0].at;
            if body.indices.insert(block.name, index).is_some() {
                return Err(
                    self.error(format_args!("the block `%{}` is defined twice", block.name))
                );
            }
            let start = if index == 0 {
                self.code.appender.block
            } else {
                self.code.function().add_block()
            };
            body.starts.push(start);
            for (number, phi) in phis(block).filter(|_| index > 0).enumerate() {
                let labels = phi.labels.iter().enumerate().rev();
                body.incoming.extend(labels.map(|(place, &from)| ((index, number, from), place)));
                self.at = phi.at;
                let types =
                    phi.ty.as_ref().map(|ty| self.types(ty)).transpose()?.unwrap_or_default();
                let carriers = phi.ty.as_ref().and_then(|ty| self.carriers(ty, &types, 4));
                let mut scalars = self.code.add_params(start, carriers.as_ref().unwrap_or(&types));
                if carriers.is_some() {
                    self.code.appender.block = start;
                    scalars = self.regroup(&scalars, &types)?;
                }
                phi.result.map(|local| self.define(local, scalars)).transpose()?;
            }
        }
        // A block comes after one that leads to it, and so after all that dominate it.
        let mut is_seen = vec![false; source.blocks.len()];
        let mut work = Vec::from_iter((!source.blocks.is_empty()).then_some(0));
        while let Some(index) = work.pop() {
            if !std::mem::replace(&mut is_seen[index], true) {
                self.block(&mut body, index)?;
                let labels =
                    source.blocks[index].instructions.last().into_iter().flat_map(|it| &it.labels);
                work.extend(labels.rev().filter_map(|label| body.indices.get(label)));
            }
        }
        Ok(())
    }

    fn origin(&mut self, body: &mut Body<'a>, location: Position) -> Option<Origin> {
        let source = self.file();
        let (line, scope) = (
            source.number_field(location, "line").filter(|&it| it > 0)?,
            source.field(location, "scope")?,
        );
        let file = body
            .files
            .entry(source.tokens.text(scope))
            .or_insert_with(|| Some(self.code.function().intern_symbol(&source.file_name(scope)?)));
        Some(Origin::Line { file: (*file)?, line })
    }

    fn block(&mut self, body: &mut Body<'a>, index: usize) -> Parsed<()> {
        let block = &body.source.blocks[index];
        self.code.appender.block = body.starts[index];
        let phi_count = if index == 0 { 0 } else { phis(block).count() };
        self.saturates = body.saturations.get(index).copied().unwrap_or(Some(false));
        let all = block.instructions.iter().enumerate();
        for (place, (at, instruction)) in all.filter(|it| debug_kind(it.1).is_none()).enumerate() {
            self.at = instruction.at;
            self.code.appender.origin =
                instruction.location.and_then(|it| self.origin(body, it)).unwrap_or_default();
            self.code.mark();
            match instruction.opcode {
                "fence" if self.is_implied(&block.instructions, at) => {}
                "call" if self.changes_mode(instruction) => {}
                "phi" if place < phi_count => {}
                "phi" => {
                    return Err(
                        self.error("a `phi` stands at the start of a block that others lead to")
                    );
                }
                "ret" | "br" | "switch" | "indirectbr" | "unreachable" => {
                    self.terminator(body, block.name, instruction)?
                }
                _ => {
                    let scalars = self.compute(instruction)?;
                    instruction.result.map(|local| self.define(local, scalars)).transpose()?;
                }
            }
            self.check()?;
        }
        Ok(())
    }

    fn edge(&mut self, body: &Body<'a>, from: Name<'a>, label: Name<'a>) -> Parsed<Edge> {
        let index = body.indices.get(&label).copied().filter(|&index| index > 0);
        let index = index
            .ok_or_else(|| self.error(format_args!("there is no block `%{label}` to go to")))?;
        let mut args = Vec::new();
        for (number, phi) in phis(&body.source.blocks[index]).enumerate() {
            let missing = || {
                self.file()
                    .tokens
                    .error(phi.at, format_args!("this `phi` has no value for `%{from}`"))
            };
            let place = *body.incoming.get(&(index, number, from)).ok_or_else(missing)?;
            let scalars = self.exact_scalars(&phi.operands[place])?;
            let types = self.code.function().types(&scalars);
            args.extend(match self.carriers(&phi.operands[place].ty, &types, 4) {
                Some(carriers) => self.regroup(&scalars, &carriers)?,
                None => scalars,
            });
        }
        Ok(Edge { target: body.starts[index], args })
    }

    fn terminator(
        &mut self,
        body: &Body<'a>,
        from: Name<'a>,
        it: &'a Instruction<'a>,
    ) -> Parsed<()> {
        let edges = it
            .labels
            .iter()
            .map(|&label| self.edge(body, from, label))
            .collect::<Parsed<Vec<Edge>>>()?;
        let exit = match (it.opcode, &it.operands[..], &edges[..]) {
            ("unreachable", ..) => Exit::Unreachable,
            ("ret", [], []) => Exit::Return(Vec::new()),
            ("ret", [value], []) => Exit::Return(self.exact_scalars(value)?.into_vec()),
            ("br", [], [only]) => Exit::Jump(only.clone()),
            ("br", [condition], [yes, no]) => {
                Exit::Branch(self.scalar(condition)?, [yes.clone(), no.clone()])
            }
            ("switch", [subject, cases @ ..], [default, edges @ ..]) => {
                let subject = self.scalar(subject)?;
                for (case, edge) in cases.iter().zip(edges) {
                    let case = self.scalar(case)?;
                    let is_it = self.compare("eq", subject, case)?;
                    self.code.branch_away(is_it, edge.clone());
                }
                Exit::Jump(default.clone())
            }
            ("indirectbr", [address], _) => {
                let address = self.scalar(address)?;
                let address = self.code.ptr_to_int(address);
                for (label, edge) in it.labels.iter().zip(edges) {
                    let ty = self.code.type_of(address);
                    let number = self.code.constant(ty, body.indices[label] as u128 + 1);
                    let is_it = self.code.eq(address, number);
                    self.code.branch_away(is_it, edge);
                }
                Exit::Unreachable
            }
            _ => return Err(self.malformed(it.opcode)),
        };
        let function = self.code.function();
        let wanted = if it.opcode == "ret" {
            &function.returns[..]
        } else {
            &[Type::BOOL][..exit.operands().len()]
        };
        if *function.types(exit.operands()) != *wanted {
            return Err(self.malformed(it.opcode));
        }
        self.code.end_block(exit);
        Ok(())
    }
}
