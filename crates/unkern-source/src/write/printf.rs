//! Calls of `printf`, from the dwords of their records.

use unkern_ir::printf::{Conversion, Format};
use unkern_ir::{Op, Value};

use super::Writer;
use super::ctype::{INT, Scalar, UINT};
use crate::tree::Expr;

fn quoted(bytes: &[u8]) -> Expr {
    Expr::Text(super::literal::string(bytes))
}

impl Writer<'_> {
    pub(super) fn printf(&mut self, id: u32, mut words: &[Value]) -> Option<Expr> {
        let format = Format::find(self.module, id)?;
        let mut operands = vec![quoted(format.text.as_bytes())];
        for conversion in format.conversions() {
            let own = words.split_off(..conversion.size as usize / 4)?;
            operands.push(self.argument(conversion, own)?);
        }
        Some(Expr::call("printf", operands))
    }

    fn argument(&mut self, conversion: &Conversion, words: &[Value]) -> Option<Expr> {
        if conversion.letter == 's' {
            let constant = |&word| Some((self.function.as_constant(word)? as u32).to_le_bytes());
            let bytes = words.iter().map(constant).collect::<Option<Vec<_>>>()?.concat();
            return Some(quoted(bytes.split(|&byte| byte == 0).next()?));
        }
        let (lanes, bits) = (conversion.lanes, conversion.bits);
        let elements = (0..lanes).map(|index| self.element(conversion, words, index));
        let mut elements = elements.collect::<Option<Vec<_>>>()?;
        if lanes == 1 {
            return elements.pop();
        }
        let ty = match conversion.is_float() {
            true => Scalar::Float(Some(bits).filter(|&bits| bits >= 32)?),
            false => Scalar::integer(bits, "di".contains(conversion.letter)),
        };
        Some(Expr::Call(format!("({ty}{lanes})"), elements))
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
                    _ => Err(Expr::call("upsample", [high, low].map(|it| self.exactly(it, UINT)))),
                }
            }
            4 => Ok(low),
            _ if is_float => return None,
            _ => {
                let shift = Expr::text(index * bytes % 4 * 8);
                return Some(Expr::binary(">>", self.exactly(low, UINT), shift));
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
            _ if is_float => Expr::call(&format!("as_{}", Scalar::Float(8 * bytes)), [bits]),
            'p' => bits.cast("size_t").cast("__global void *"),
            _ => bits,
        })
    }
}
