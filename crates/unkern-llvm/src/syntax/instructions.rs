//! The blocks of a function, and their instructions.

use super::tokens::Token;
use super::types::TypeKind;
use super::{Block, Instruction, Name, Parsed, Parser};

const TERMINATORS: [&str; 5] = ["ret", "br", "switch", "indirectbr", "unreachable"];
const EXCEPTIONS: [&str; 8] = [
    "invoke",
    "landingpad",
    "resume",
    "catchswitch",
    "catchpad",
    "catchret",
    "cleanuppad",
    "cleanupret",
];

impl<'a> Parser<'a> {
    /// The name that the text gives, or else the next number.
    pub fn defined_name(&mut self, kind: Token) -> Parsed<Name<'a>> {
        let name =
            if self.kind() == kind { self.name(kind)? } else { Name::Number(self.next_number) };
        if let Name::Number(number) = name {
            self.next_number = number.wrapping_add(1);
        }
        Ok(name)
    }

    /// Reads up to and including the function's closing brace.
    pub fn blocks(&mut self) -> Parsed<Vec<Block<'a>>> {
        let mut blocks = Vec::new();
        while blocks.is_empty() || !self.eat("}") {
            if self.eat("uselistorder") {
                while self.is_on_line() {
                    self.skip();
                }
                continue;
            }
            let mut block =
                Block { name: self.defined_name(Token::Label)?, instructions: Vec::new() };
            while block.instructions.last().is_none_or(|last| !TERMINATORS.contains(&last.opcode)) {
                block.instructions.push(self.instruction()?);
            }
            blocks.push(block);
        }
        Ok(blocks)
    }

    fn instruction(&mut self) -> Parsed<Instruction<'a>> {
        let mut it = Instruction::default();
        if self.kind() == Token::Hash {
            (it.at, it.opcode) = (self.at, self.take(Token::Hash, "a debug record")?);
            self.expect("(")?;
            it.operands = self.list(")", Self::typed)?;
            return Ok(it);
        }
        if self.kind() == Token::Local {
            it.result = Some(self.defined_name(Token::Local)?);
            self.expect("=")?;
        }
        _ = self.eat("tail") || self.eat("musttail") || self.eat("notail");
        (it.at, it.opcode) = (self.at, self.take(Token::Word, "an instruction")?);
        self.flags(&mut it);
        match it.opcode {
            "fence" | "unreachable" => {}
            "ret" if self.text() == "void" && self.tokens.text(self.at + 1) != "(" => self.skip(),
            "phi" => self.phi(&mut it)?,
            "call" => self.call(&mut it)?,
            "callbr" => return Err(self.tokens.error(it.at, "`asm goto` is not supported")),
            _ if EXCEPTIONS.contains(&it.opcode) => {
                let cause = "exceptions are not supported; compile with -fno-exceptions";
                return Err(self.tokens.error(it.at, cause));
            }
            _ => self.operands(&mut it)?,
        }
        while self.eat(",") {
            if self.eat("align") {
                it.align = Some(self.alignment()?);
            } else if let Some(space) = self.address_space()? {
                it.address_space = space;
            } else {
                let is_location =
                    self.take(Token::Metadata, "an attachment such as `!dbg`")? == "dbg";
                let node = self.operand(self.pointer(0))?.at;
                it.location = is_location.then_some(node).or(it.location);
            }
        }
        Ok(it)
    }

    pub fn expression(&mut self) -> Parsed<Instruction<'a>> {
        let mut it = Instruction {
            at: self.at,
            opcode: self.take(Token::Word, "an opcode")?,
            ..Instruction::default()
        };
        while self.kind() == Token::Word {
            let flag = self.take(Token::Word, "a flag")?;
            if flag == "inrange" {
                self.skip();
            }
            it.flags.push(flag);
        }
        self.expect("(")?;
        self.operands(&mut it)?;
        self.expect(")").map(|()| it)
    }

    fn flags(&mut self, it: &mut Instruction<'a>) {
        while self.is_on_line()
            && !self.is_at_type()
            && (matches!(self.kind(), Token::Word | Token::Quoted) || self.text() == "=")
        {
            if self.text() == "syncscope" {
                it.scope = self.tokens.bare(self.at + 2);
            }
            it.flags.push(self.text());
            self.skip_attribute();
        }
    }

    fn label(&mut self) -> Parsed<Name<'a>> {
        self.expect("label")?;
        self.name(Token::Local)
    }

    /// Passes a comma, unless an alignment or an attachment follows it.
    fn has_more(&mut self) -> bool {
        let next = self.at + 1;
        let ends = self.tokens.kind(next) == Token::Metadata
            || matches!(self.tokens.text(next), "align" | "addrspace");
        !ends && self.eat(",")
    }

    fn operands(&mut self, it: &mut Instruction<'a>) -> Parsed<()> {
        if matches!(it.opcode, "alloca" | "load" | "getelementptr") {
            it.ty = Some(self.ty()?);
            if !self.has_more() {
                return Ok(());
            }
        }
        loop {
            self.eat("inrange");
            match (it.opcode, &it.operands[..]) {
                _ if self.text() == "label" => it.labels.push(self.label()?),
                ("va_arg", [_]) => it.ty = Some(self.ty()?),
                ("extractvalue", [_]) | ("insertvalue", [_, _]) => it.indices.push(self.number()?),
                ("indirectbr", [_]) => {
                    self.expect("[")?;
                    it.labels = self.list("]", Self::label)?;
                }
                (_, [first]) if self.is_at_bare_operand(it.opcode) => {
                    it.operands.push(self.operand(first.ty.clone())?)
                }
                _ => it.operands.push(self.typed()?),
            }
            if self.eat("to") {
                it.ty = Some(self.ty()?);
            }
            if matches!(it.opcode, "load" | "store" | "cmpxchg" | "atomicrmw") {
                self.flags(it);
            }
            if !self.has_more() {
                break;
            }
        }
        if it.opcode == "switch" {
            self.expect("[")?;
            while !self.eat("]") {
                it.operands.push(self.typed()?);
                self.expect(",")?;
                it.labels.push(self.label()?);
            }
        }
        Ok(())
    }

    /// Whether the second operand shares the type of the first. In a constant it has its own.
    fn is_at_bare_operand(&self, opcode: &str) -> bool {
        let has_two_types = matches!(
            opcode,
            "store"
                | "select"
                | "getelementptr"
                | "cmpxchg"
                | "atomicrmw"
                | "insertvalue"
                | "extractelement"
                | "insertelement"
                | "shufflevector"
        );
        self.depth == 0 && !has_two_types
    }

    fn phi(&mut self, it: &mut Instruction<'a>) -> Parsed<()> {
        let ty = it.ty.insert(self.ty()?).clone();
        while (it.operands.is_empty() && self.text() == "[") || self.has_more() {
            self.expect("[")?;
            it.operands.push(self.operand(ty.clone())?);
            self.expect(",")?;
            it.labels.push(self.name(Token::Local)?);
            self.expect("]")?;
        }
        Ok(())
    }

    fn call(&mut self, it: &mut Instruction<'a>) -> Parsed<()> {
        let ty = it.ty.insert(self.ty()?).clone();
        let returns = if let TypeKind::Function { returns, .. } = &ty.kind { returns } else { &ty };
        if it.result.is_none() && !matches!(returns.kind, TypeKind::Void) {
            it.result = Some(self.defined_name(Token::Local)?);
        }
        it.operands.push(self.operand(self.pointer(0))?);
        self.expect("(")?;
        it.operands.extend(self.list(")", Self::typed)?);
        while self.is_on_line() && self.text() != "," {
            self.skip();
        }
        Ok(())
    }
}
