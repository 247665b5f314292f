//! Writes modules as text, and control-flow graphs as DOT.

use std::fmt::{self, Display, Formatter, Write};

use super::immediates::show_op;
use super::literal::show_constant;
use super::{MAGIC, VERSION};
use crate::cfg::reverse_postorder;
use crate::{
    Binding, Block, Def, Edge, Exit, FieldContent, FloatMode, Function, Global, Inst, Kernel,
    Keyword, Linkage, Module, Origin, Space, Value, Variable,
};

/// A string between quotes, in printable ASCII.
pub fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => c.escape_unicode().to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn commas<T>(items: &[T], show: impl FnMut(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (target, stage) = (quoted(&self.target), quoted(&self.stage));
        let typed = match (self.is_typed, self.has_plain_words) {
            (true, true) => "typed words\n",
            (true, false) => "typed\n",
            (false, _) => "",
        };
        write!(f, "{MAGIC} {VERSION}\ntarget {target}\nstage {stage}\n{typed}pointers")?;
        for (space, bits) in Space::ALL.iter().zip(self.pointers.0) {
            write!(f, " {} {bits}", space.name())?;
        }
        writeln!(f)?;
        self.requires.iter().try_for_each(|it| writeln!(f, "requires {}", it.name()))?;
        self.globals.iter().try_for_each(|global| write!(f, "\n{global}"))?;
        self.functions.iter().try_for_each(|function| write!(f, "\n{function}"))
    }
}

impl Display for Binding {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let traits = [(self.is_weak, "weak"), (self.is_thread_local, "thread_local")];
        traits.iter().filter(|it| it.0).try_for_each(|(_, word)| write!(f, " {word}"))?;
        self.alias_of.iter().try_for_each(|name| write!(f, " alias {}", quoted(name)))
    }
}

impl Display for Global {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { name, space, align, size, .. } = self;
        write!(f, "global {} {} size {size} align {align}", quoted(name), space.name())?;
        let Variable { linkage, binding, is_unnamed_addr, name, section, group, element } =
            &self.variable;
        if *linkage != Linkage::Exported {
            write!(f, " {}", linkage.name())?;
        }
        write!(f, "{binding}")?;
        if *is_unnamed_addr {
            write!(f, " unnamed_addr")?;
        }
        for (label, text) in [("declared", name), ("section", section), ("in", group)] {
            if !text.is_empty() {
                write!(f, " {label} {}", quoted(text))?;
            }
        }
        element.iter().try_for_each(|element| write!(f, " of {element}"))?;
        writeln!(f, " {{")?;
        for line in self.bytes.chunks(32) {
            write!(f, "    bytes \"")?;
            line.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
            writeln!(f, "\"")?;
        }
        for link in &self.links {
            writeln!(f, "    link {} {} {}", link.offset, quoted(&link.target), link.addend)?;
        }
        writeln!(f, "}}")
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { max_group_size, local_bytes, private_bytes, .. } = self;
        writeln!(
            f,
            "    kernel group {max_group_size} local {local_bytes} private {private_bytes}"
        )?;
        self.dynamic_local.iter().try_for_each(|start| writeln!(f, "    dynamic {start}"))?;
        if let Some([x, y, z]) = self.required_size {
            writeln!(f, "    required {x} {y} {z}")?;
        }
        if let Some(it) = &self.declared {
            writeln!(f, "    declared {} {}", quoted(&it.identifier), quoted(&it.signature))?;
        }
        self.requires.iter().try_for_each(|it| writeln!(f, "    requires {}", it.name()))?;
        for p in &self.parameters {
            write!(f, "    param {} {}", quoted(&p.name), quoted(&p.type_name))?;
            if !p.typedef_of.is_empty() {
                write!(f, " is {}", quoted(&p.typedef_of))?;
            }
            f.write_str(if p.is_guessed { " guessed" } else { "" })?;
            write!(f, " size {}", p.size)?;
            let qualifiers =
                [(p.is_const, "const"), (p.is_restrict, "restrict"), (p.is_volatile, "volatile")];
            qualifiers
                .iter()
                .filter(|(is_set, _)| *is_set)
                .try_for_each(|(_, word)| write!(f, " {word}"))?;
            if let Some(layout) = &p.layout {
                write!(f, " struct size {}", layout.size)?;
                for (offset, member) in &layout.members {
                    let (name, type_name) = (quoted(&member.name), quoted(&member.type_name));
                    write!(f, "\n        member {offset} {name} {type_name}")?;
                }
            }
            writeln!(f)?;
        }
        for table in &self.tables {
            writeln!(f, "    table {} size {}", quoted(&table.name), table.size)?;
            for field in &table.fields {
                write!(f, "        field {} size {} ", field.offset, field.size)?;
                match &field.content {
                    FieldContent::Parameter(index) => writeln!(f, "param {index}"),
                    FieldContent::Query(what, dimension) => {
                        writeln!(f, "query {} {dimension}", what.name())
                    }
                    FieldContent::Aperture(space) => writeln!(f, "aperture {}", space.name()),
                    FieldContent::Constant(bits) => writeln!(f, "constant {bits}"),
                    FieldContent::Unknown(name) => writeln!(f, "unknown {}", quoted(name)),
                }?;
            }
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "func {}", quoted(&self.name))?;
        if !self.returns.is_empty() {
            write!(f, " -> ({})", commas(&self.returns, ToString::to_string))?;
        }
        if self.linkage != Linkage::Exported {
            write!(f, " {}", self.linkage.name())?;
        }
        write!(f, "{}", self.binding)?;
        let traits = [(self.is_variadic, "variadic"), (self.is_aligned, "aligned")];
        traits.iter().filter(|it| it.0).try_for_each(|(_, word)| write!(f, " {word}"))?;
        writeln!(f, " {{")?;
        if let Some(hook) = self.hook {
            writeln!(f, "    hook {} {}", hook.phase.name(), hook.priority)?;
        }
        if let Some(declared) = &self.signature {
            writeln!(
                f,
                "    source {} {}",
                quoted(&declared.identifier),
                quoted(&declared.signature)
            )?;
        }
        if let Some(lanes) = self.wave_size {
            writeln!(f, "    wave {lanes}")?;
        }
        if self.floats != FloatMode::default() {
            let FloatMode { rounding, single, other } = self.floats;
            writeln!(f, "    floats {} {} {}", rounding.name(), single.name(), other.name())?;
        }
        self.kernel.iter().try_for_each(|kernel| write!(f, "{kernel}"))?;
        self.gaps.iter().try_for_each(|gap| writeln!(f, "    gap {}", quoted(gap)))?;
        reverse_postorder(self).into_iter().try_for_each(|block| self.write_block(block, f))?;
        writeln!(f, "}}")
    }
}

impl Function {
    /// A value as an operand: its number, or the constant itself.
    pub fn show_value(&self, value: Value) -> String {
        match self.def(value) {
            Def::Constant(bits) => show_constant(self.ty(value), bits),
            Def::Undefined => format!("undefined_{}", self.ty(value)),
            Def::Parameter(_) | Def::Result(..) => value.to_string(),
        }
    }

    /// An instruction as one line of text.
    pub fn show_inst(&self, inst: Inst) -> String {
        let data = &self.insts[inst];
        let mut args = &data.args[..];
        for &(ty, bits) in data.op.info().defaults.iter().rev() {
            match args {
                [rest @ .., last]
                    if self.ty(*last) == ty && self.as_constant(*last) == Some(bits) =>
                {
                    args = rest
                }
                _ => break,
            }
        }
        let equals = if data.results.is_empty() { "" } else { " = " };
        let (results, op) = (self.show_typed(&data.results), show_op(data.op, self));
        let line = format!("{results}{equals}{op} {}", self.show_values(args));
        line.trim_end().to_owned() + &self.show_origin(data.origin)
    }

    fn show_values(&self, values: &[Value]) -> String {
        commas(values, |&value| self.show_value(value))
    }

    fn show_typed(&self, values: &[Value]) -> String {
        commas(values, |&value| match self.name_of(value) {
            Some(name) => format!("{value} {}: {}", quoted(name), self.ty(value)),
            None => format!("{value}: {}", self.ty(value)),
        })
    }

    fn show_origin(&self, origin: Origin) -> String {
        match origin {
            Origin::Unknown => String::new(),
            Origin::Address(address) => format!(" @{address:#x}"),
            Origin::Line { file, line } => format!(" @{}:{line}", quoted(self.symbol(file))),
        }
    }

    fn show_target(block: Block, list: String) -> String {
        if list.is_empty() { block.to_string() } else { format!("{block}({list})") }
    }

    /// A block's label and parameters, as one line of text.
    pub fn show_head(&self, block: Block) -> String {
        Self::show_target(block, self.show_typed(&self.blocks[block].params)) + ":"
    }

    /// How a block ends, as one line of text.
    pub fn show_exit(&self, block: Block) -> String {
        let edge = |edge: &Edge| Self::show_target(edge.target, self.show_values(&edge.args));
        let data = &self.blocks[block];
        let exit = match &data.exit {
            Exit::Jump(only) => format!("jump {}", edge(only)),
            Exit::Branch(condition, edges) => {
                format!("branch {}, {}", self.show_value(*condition), commas(edges, edge))
            }
            Exit::Return(values) => format!("return {}", self.show_values(values)),
            Exit::Unreachable => "unreachable".to_owned(),
        };
        exit.trim_end().to_owned() + &self.show_origin(data.exit_origin)
    }

    fn write_block(&self, block: Block, out: &mut dyn Write) -> fmt::Result {
        writeln!(out, "{}", self.show_head(block))?;
        let insts = &self.blocks[block].insts;
        insts.iter().try_for_each(|&inst| writeln!(out, "    {}", self.show_inst(inst)))?;
        writeln!(out, "    {}", self.show_exit(block))
    }
}

/// A function's control-flow graph in Graphviz's DOT language.
pub fn dot(function: &Function) -> String {
    let escaped =
        |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let name = quoted(&function.name);
    let mut graph = format!("digraph \"{}\" {{\n", escaped(&name[1..name.len() - 1]));
    graph += "    node [shape=box, fontname=monospace];\n";
    for block in reverse_postorder(function) {
        let mut text = String::new();
        function.write_block(block, &mut text).expect("a string takes any text");
        graph += &format!("    {block} [label=\"{}\"];\n", escaped(&text).replace('\n', "\\l"));
        let edges = function.blocks[block].exit.edges();
        for (edge, label) in edges.iter().zip([" [label=true]", " [label=false]"]) {
            graph += &format!(
                "    {block} -> {}{};\n",
                edge.target,
                if edges.len() == 2 { label } else { "" }
            );
        }
    }
    graph + "}\n"
}
