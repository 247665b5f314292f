//! Sends each vector ALU instruction to its family, and lifts comparisons.

use unkern_ir::{Build, Type, Value};

use super::arithmetic::Format;
use super::facts::Note;
use super::lifter::Lifter;
use super::operands::{Operands, number};
use super::routine::Step;
use super::variable::{EXEC, M0};
use crate::{Field, Generation, Instruction};

impl Lifter<'_> {
    pub fn vector_alu(&mut self, step: &Step) -> Option<()> {
        let indexing = step.indexing?;
        if indexing != 0 {
            let m0 = self.get(M0);
            let index = self.and_with(m0, 0xff);
            self.operands.indices = [1, 2, 4, 8].map(|bit| (indexing & bit != 0).then_some(index));
        }
        let Some(halves) = step.instruction.halves() else {
            return self.vector_operation(&step.instruction, step.note);
        };
        halves.iter().try_for_each(|half| {
            self.operands = Operands::default();
            self.vector_operation(half, Note::Plain)
        })
    }

    fn vector_operation(&mut self, instruction: &Instruction, note: Note) -> Option<()> {
        let name = instruction.operation().strip_prefix("v_")?;
        let name = name.strip_suffix("_pseudo").unwrap_or(name);
        let name = name.strip_suffix("_op_sel").unwrap_or(name);
        let (family, rest) = name.split_once('_').unwrap_or((name, ""));
        let result = match family {
            "nop" | "pipeflush" | "clrexcp" => return Some(()),
            // The forms with an `s` differ only in raising an exception on NaN.
            "cmp" | "cmpx" | "cmps" | "cmpsx" => {
                return self.vector_compare(instruction, rest, family.ends_with('x'));
            }
            "readlane" | "readfirstlane" | "writelane" | "swap" | "permlane16" | "permlanex16"
            | "permlane" | "permlane32" | "permlane64" => {
                return self.lane_operation(instruction, name);
            }
            "mov" if let Some(lifted) = self.move_with_dpp(instruction) => lifted,
            "mfma" | "wmma" | "smfmac" | "swmmac" => return self.matrix(instruction, family, rest),
            "qsad" | "mqsad" => return self.quad_differences(instruction, name),
            "cvt" if rest.contains("sr_") => return self.convert_stochastic(instruction, rest),
            "cvt" if rest.starts_with("scale") => return self.convert_scaled(instruction, rest),
            "cvt" if rest.ends_with("p8") || rest.ends_with("f8") => {
                self.convert_bytes(instruction, rest)?
            }
            "cvt"
                if let Some((kind @ ("fp8" | "bf8"), from)) =
                    rest.strip_prefix("pk_").and_then(|it| it.split_once('_')) =>
            {
                self.narrow_pair(instruction, kind, from)?
            }
            "cvt" if rest.contains("bf16") => self.convert_bfloat(instruction, rest)?,
            "cvt" => self.convert(instruction, rest)?,
            "pk" => self.packed(instruction, rest)?,
            "dot2" | "dot2c" | "dot4" | "dot4c" | "dot8" | "dot8c" => {
                self.dot(instruction, family, rest)?
            }
            "mad" | "fma" if rest.starts_with("mix") => self.mixed(instruction, family, rest)?,
            "perm" if rest.starts_with("pk16_") => return self.look_up_nibbles(instruction),
            "sat" if rest.starts_with("pk4_") => self.saturate_to_nibbles(instruction, rest)?,
            "perm" => {
                let selector =
                    if let Note::Selector(selector) = note { Some(selector) } else { None };
                self.permute_bytes(instruction, selector)?
            }
            // These compute in the vector unit and write a scalar register.
            "s" => self.by_format(instruction, rest)?,
            _ if rest == "bf16" => self.bfloat_estimate(instruction, family)?,
            _ => self.by_format(instruction, name)?,
        };
        self.write_result(instruction, Field::Vdst, result)
    }

    /// An operation whose name ends in the type that it works on.
    pub fn by_format(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        match Format::split(name) {
            Some((stem, format)) if format.ty.is_float() => self.float(instruction, stem, format),
            Some((stem, format)) => self.integer(instruction, stem, format),
            None => self.narrow_integer(instruction, name),
        }
    }

    fn vector_compare(
        &mut self,
        instruction: &Instruction,
        name: &str,
        sets_exec: bool,
    ) -> Option<()> {
        let (relation, format) = Format::split(name)?;
        // Here `clamp` only asks for an exception on NaN.
        (number(instruction, Field::Omod) == 0).then_some(())?;
        let holds = if relation == "class" {
            let value = self.source(instruction, 0, format.ty)?;
            let ty = if format.ty == Type::F16 { Type::I16 } else { Type::I32 };
            let classes = self.source(instruction, 1, ty)?;
            let classes = self.extend(false, Type::I32, classes);
            self.fclass(value, classes)
        } else {
            let [a, b] = self.sources(instruction, format.ty)?;
            self.compare(relation, format, a, b)?
        };
        if !sets_exec || self.target.generation() < Generation::Gfx10 {
            self.write_mask(instruction, holds)?;
        }
        if sets_exec {
            let active = self.in_running_lanes(holds);
            self.stage(EXEC, active);
        }
        Some(())
    }
}
