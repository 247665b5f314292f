//! Calls of `printf`, which is the only function that a kernel can leave to others.

use unkern_ir::printf::{Conversion, Format};
use unkern_ir::{Op, Space, Value};

use super::{KernelBackend, KernelIntrinsic};
use crate::lower::objects::text_of;
use crate::lower::{Lowering, Typed};
use crate::tree::BinaryOp::ShiftRight;
use crate::tree::{CType, Callee, Expr, INT, Pointee, Pointer, Scalar, UINT, literal};

impl<B: KernelBackend> Lowering<'_, B> {
    /// A call that still has its arguments.
    pub fn printf_call(&mut self, args: &[Value]) -> Option<Typed> {
        let function = self.function;
        (B::PRINTS_VECTORS || !args.iter().any(|&it| function.ty(it).is_vector())).then_some(())?;
        let text = |cx: &Self, value: Value| {
            let (Op::GlobalAddress { name }, _) = function.producer(value)? else { return None };
            let global = cx
                .context
                .global(function.symbol(name))
                .filter(|it| it.space == Space::Constant)?;
            Some(literal::string(text_of(global)?))
        };
        let format =
            text(self, *args.get(1)?).filter(|_| self.callee(args[0]) == Some("printf"))?;
        let operand = |&arg: &Value| match function.ty(arg) {
            ty if ty.is_int() && !ty.is_vector() => self.exactly(arg, Scalar::of(ty, true)),
            _ => text(self, arg).unwrap_or_else(|| self.expr(arg).0),
        };
        let operands: Vec<Expr> =
            [format].into_iter().chain(args[2..].iter().map(operand)).collect();
        Some((self.intrinsic(KernelIntrinsic::Printf, operands), INT.into()))
    }

    /// A call from the dwords of its record.
    pub fn printf(&mut self, id: u32, mut words: &[Value]) -> Option<Expr> {
        let format = Format::find(self.module, id)?;
        let mut operands = vec![literal::string(format.text.as_bytes())];
        for conversion in format.conversions() {
            let own = words.split_off(..conversion.size as usize / 4)?;
            operands.push(self.argument(conversion, own)?);
        }
        Some(self.intrinsic(KernelIntrinsic::Printf, operands))
    }

    fn argument(&mut self, conversion: &Conversion, words: &[Value]) -> Option<Expr> {
        if conversion.letter == 's' {
            let constant = |&word| Some((self.function.as_constant(word)? as u32).to_le_bytes());
            let bytes = words.iter().map(constant).collect::<Option<Vec<_>>>()?.concat();
            return Some(literal::string(bytes.split(|&byte| byte == 0).next()?));
        }
        let (lanes, bits) = (conversion.lanes, conversion.bits);
        let elements = (0..lanes).map(|index| self.element(conversion, words, index));
        let mut elements = elements.collect::<Option<Vec<_>>>()?;
        if lanes == 1 {
            return elements.pop();
        }
        B::PRINTS_VECTORS.then_some(())?;
        let ty = match conversion.is_float() {
            true => Scalar::Float(Some(bits).filter(|&bits| bits >= 32)?),
            false => Scalar::integer(bits, "di".contains(conversion.letter)),
        };
        Some(Expr::call(Callee::Vector(ty, lanes), elements))
    }

    fn element(&mut self, conversion: &Conversion, words: &[Value], index: u32) -> Option<Expr> {
        let (bytes, is_float) = (conversion.element_bytes(), conversion.is_float());
        let low = words[(index * bytes / 4) as usize];
        let whole = match bytes {
            8 => {
                let high = words[2 * index as usize + 1];
                match (self.inlined(low), self.inlined(high)) {
                    (Some((Op::Trunc, &[whole])), Some((Op::High, &[same]))) if whole == same => {
                        Ok(whole)
                    }
                    _ => {
                        let halves = [high, low].map(|it| self.exactly(it, UINT));
                        Err(B::joined(self, halves))
                    }
                }
            }
            4 => Ok(low),
            _ if is_float => return None,
            _ => {
                let shift = literal::decimal(index * bytes % 4 * 8);
                return Some(Expr::binary(ShiftRight, self.exactly(low, UINT), shift));
            }
        };
        let word = Scalar::integer(8 * bytes, "dic".contains(conversion.letter));
        let bits = match whole {
            Ok(value) if is_float && let Some((Op::Bitcast, &[float])) = self.inlined(value) => {
                return Some(self.expr(float).0);
            }
            Ok(value) => self.exactly(value, if conversion.letter == 'c' { INT } else { word }),
            Err(joined) => joined,
        };
        Some(match conversion.letter {
            _ if is_float => bits.float_bits(Scalar::Float(8 * bytes)),
            'p' => bits.cast(CType::Size).cast(Pointer::plain(Space::Global, Pointee::Void)),
            _ => bits,
        })
    }
}
