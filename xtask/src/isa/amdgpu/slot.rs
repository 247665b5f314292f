//! One operand of an encoding: where its bits are, how they decode and how it prints.

use anyhow::{Context, Result, bail};

use crate::isa::records::{Record, Records};

/// Operand codes from 256 are vector registers; with this bit they are accumulation registers.
pub const ACCUMULATOR_BIT: u8 = 9;
const VGPR: u32 = 256;
const ACCUMULATOR: u32 = 1 << ACCUMULATOR_BIT;
const VCC: u32 = 106;

/// The strings are Rust expressions for the fields of the decoder's `Slot`.
#[derive(Clone)]
pub struct Slot {
    /// LLVM's name for the operand.
    pub name: String,
    pub field: String,
    pub code: String,
    pub value_type: &'static str,
    pub style: String,
    pub written: bool,
    pub base: u32,
    /// Pairs of a position in the instruction and a position in the value.
    pub bits: Vec<(u8, u8)>,
    /// Whether the assembler's encoding suffix is printed ahead of it.
    pub carries_suffix: bool,
}

impl Slot {
    pub fn new(records: &Records, name: &str, kind: &Record, written: bool) -> Result<Self> {
        let (code, base) = code(records, kind)?;
        let printer = kind.text("PrintMethod");
        Ok(Self {
            name: name.to_owned(),
            field: field(name, written),
            value_type: if code == "Mask" || code == "SdwaMask" {
                "Mask"
            } else {
                value_type(kind.text("OperandType"))
            },
            style: style(printer, &code)?,
            code,
            written,
            base,
            bits: Vec::new(),
            carries_suffix: matches!(printer, "printVOPDst" | "printVINTRPDst"),
        })
    }

    /// The `vcc` that a short encoding has in place of a mask operand.
    pub fn implied_vcc(field: &str, written: bool) -> Self {
        Self {
            name: format!("implied{field}"),
            field: field.to_owned(),
            code: "Mask".to_owned(),
            value_type: "Mask",
            style: "Operand".to_owned(),
            written,
            base: VCC,
            bits: Vec::new(),
            carries_suffix: false,
        }
    }

    pub fn expression(&self) -> String {
        let mut runs: Vec<(u8, u8, u8)> = Vec::new();
        for &(position, shift) in &self.bits {
            match runs.last_mut() {
                Some(run)
                    if (run.0 + run.1, run.2 + run.1) == (position, shift)
                        && position % 32 != 0 =>
                {
                    run.1 += 1
                }
                _ => runs.push((position, 1, shift)),
            }
        }
        let Self { field, code, value_type, style, written, base, .. } = self;
        format!(
            "slot(F::{field}, C::{code}, T::{value_type}, S::{style}, {written}, {base}, &{runs:?})"
        )
    }
}

/// Gives one name to operands that play one part under several of LLVM's names.
fn field(name: &str, written: bool) -> String {
    let name = name.replace(['X', 'Y'], "");
    let name = match name.as_str() {
        "vdata" if written => "vdst",
        "vdata_in" => "vdata",
        "vdst_in" | "sdst_in" | "addr_in" | "srcTiedDef" => "old",
        "vaddr0" => "vaddr",
        "vsrc" => "src0",
        "vsrc1" => "src1",
        "vsrc2" => "src2",
        "vsrc1_modifiers" => "src1_modifiers",
        "vsrc2_modifiers" => "src2_modifiers",
        "src0_out" => "vdst1",
        "rsrc" => "srsrc",
        "samp" => "ssamp",
        "index_key_8bit" | "index_key_16bit" | "index_key_32bit" => "index_key",
        name => name,
    };
    name.split('_').map(|part| part[..1].to_uppercase() + &part[1..]).collect()
}

/// A `Code`, and the bits that are set in the value before it is decoded.
fn code(records: &Records, kind: &Record) -> Result<(String, u32)> {
    // An operand wraps a class, which may wrap others, and the outermost names the decoder.
    let layers: Vec<_> = std::iter::successors(Some(kind), |it| wrapped(records, it)).collect();
    let class = layers.last().filter(|it| it.is("RegisterClass")).map_or("", |it| &it.name);
    let method = layers.iter().map(|it| it.text("DecoderMethod")).find(|it| !it.is_empty());
    let method = method.unwrap_or_default();
    let (method, parameter) = method.split_once('<').unwrap_or((method, ""));
    let plain = |code: &str| Ok((code.to_owned(), 0));
    let base = match method {
        "" if class.is_empty() => {
            return plain(if kind.name == "s16imm" { "Signed16" } else { "Number" });
        }
        "decodeSMEMOffset" => return plain("Number"),
        "decodeVersionImm" => return plain("Version"),
        "decodeSOPPBrTarget" => return plain("Branch"),
        "decodeDpp8FI" => return plain("Dpp8Marker"),
        "decodeOperand_KImmFP" => return plain("Literal"),
        "decodeOperand_KImmFP64" => return plain("WideLiteral"),
        "decodeBoolReg" => return plain("Mask"),
        "decodeSDWAVopcDst" => return plain("SdwaMask"),
        "decodeSDWASrc16" | "decodeSDWASrc32" => return plain("SdwaSource"),
        "DecodeVGPR_16_Lo128RegisterClass" => return Ok(("Half(true)".to_owned(), VGPR)),
        "decodeOperand_VSrcT16_Lo128" => return plain("Half(true)"),
        "decodeSplitBarrier" => return plain("Source(1)"),
        "decodeOperandVOPDDstY" => return Ok(("SecondDestination".to_owned(), VGPR)),
        "decodeOperand_VGPR_16" => return Ok(("SelectedHalf".to_owned(), VGPR)),
        "decodeOperand_VSrcT16" => return plain("SelectedHalf"),
        "" | "DecodeVGPR_16RegisterClass" if class == "VGPR_16" => {
            return Ok(("SelectedHalf".to_owned(), VGPR));
        }
        "decodeAV10" | "decodeAVLdSt" => VGPR,
        _ if method.is_empty() || method.ends_with("RegisterClass") => match &class[..1] {
            "S" => 0,
            "A" => VGPR | ACCUMULATOR,
            _ => VGPR,
        },
        "decodeSrcA9" | "decodeSrcRegOrImmA9" => ACCUMULATOR,
        "decodeSrcReg9" | "decodeSrcAV10" | "decodeSrcRegOrImm9" | "decodeOperand_VSrc_f64" => 0,
        _ => bail!("unknown decoder {method}"),
    };
    if class.ends_with("Lo128") {
        return Ok(("Half(false)".to_owned(), base));
    }
    let width = match parameter.strip_suffix('>') {
        Some(bits) => bits.parse().context("operand width")?,
        None => class_bits(records, class)?,
    };
    // LLVM shows the operand of a wave sync as an accumulation register on any processor.
    let is_sync = kind.text("PrintMethod") == "printAVLdSt32Align2RegOp";
    let code = if method == "decodeAVLdSt" && !is_sync { "Data" } else { "Source" };
    Ok((format!("{code}({})", width.div_ceil(32)), base))
}

/// The class inside an operand type. Where that depends on the processor, all choices have one width.
fn wrapped<'a>(records: &'a Records, kind: &Record) -> Option<&'a Record> {
    records.get(kind.list("Objects").first().copied().unwrap_or(kind.text("RegClass"))).ok()
}

/// The width of a register class, or of an operand type that wraps one.
pub fn class_bits(records: &Records, class: &str) -> Result<u64> {
    let record = records.get(class)?;
    match record.list("RegTypes").first() {
        Some(value_type) => Ok(records.get(value_type)?.number("Size")),
        None => class_bits(records, &wrapped(records, record).context("no register class")?.name),
    }
}

/// An `OperandType`, from either LLVM's operand type or its value type.
pub fn value_type(name: &str) -> &'static str {
    match name.trim_end_matches("_SPLAT").rsplit('_').next().unwrap_or(name) {
        "INT16" | "i16" => "I16",
        "INT32" | "i32" => "I32",
        "INT64" | "i64" => "I64",
        "FP16" | "KIMM16" | "f16" => "F16",
        "BF16" | "bf16" => "Bf16",
        "FP32" | "KIMM32" | "f32" => "F32",
        "FP64" | "KIMM64" | "f64" => "F64",
        "V2INT16" | "v2i16" => "V2I16",
        "V2FP16" | "v2f16" => "V2F16",
        "V2BF16" | "v2bf16" => "V2Bf16",
        "V2INT32" | "v2i32" => "V2I32",
        "V2FP32" | "v2f32" => "V2F32",
        _ => "Untyped",
    }
}

fn style(printer: &str, code: &str) -> Result<String> {
    if let Some((_, rest)) = printer.split_once("printNamedBit(") {
        return Ok(format!(
            "Flag({:?})",
            rest.split('"').nth(1).context("a named bit has no name")?
        ));
    }
    if let Some((_, rest)) = printer.split_once("printNamedInt(") {
        let [_, name, manner] = rest.split('"').collect::<Vec<_>>()[..] else {
            bail!("a named number has no name");
        };
        // The flags say whether it is hexadecimal, and whether it prints when zero.
        let style = match (name, manner.starts_with(", true"), manner.contains("true)")) {
            ("dmask", ..) => return Ok("ChannelMask".to_owned()),
            ("offset", true, true) => "ScalarOffset",
            (_, true, true) => "Hex",
            (_, false, true) => "Decimal",
            (_, false, false) => "Optional",
            _ => bail!("unknown printer {printer}"),
        };
        return Ok(format!("{style}(\" {name}:\")"));
    }
    let name = printer.trim_start_matches("print");
    Ok(match name {
        "" | "Operand" | "RegularOperand" | "VOPDst" | "VINTRPDst" => "Operand",
        "AVLdSt32Align2RegOp" | "FP64ImmOperand" => "Operand",
        "OperandAndFPInputMods" => "FloatModifiers",
        "OperandAndIntInputMods" => "IntegerModifiers",
        "U16ImmOperand" if code == "Version" => "Version",
        "U16ImmOperand" => "Hex16",
        "U32ImmOperand" => r#"Hex("")"#,
        "SMEMOffset" | "SMRDOffset8" | "SMRDLiteralOffset" => r#"ScalarOffset("")"#,
        "BLGP" => r#"Optional(" blgp:")"#,
        "DppBoundCtrl" => r#"Optional(" bound_ctrl:")"#,
        "DppFI" => r#"Optional(" fi:")"#,
        "Endpgm" => r#"Optional(" ")"#,
        "IndexKey8bit" | "IndexKey16bit" | "IndexKey32bit" => r#"Optional(" index_key:")"#,
        "InterpAttr" => r#"Decimal("attr")"#,
        "SDWADstSel" => r#"SdwaSelect("dst_sel:")"#,
        "SDWASrc0Sel" => r#"SdwaSelect("src0_sel:")"#,
        "SDWASrc1Sel" => r#"SdwaSelect("src1_sel:")"#,
        "SDWADstUnused" => "SdwaUnused",
        "Offset" | "FlatOffset" => "Offset",
        "OpSel" | "OpSelHi" | "NegLo" | "NegHi" => "SourceBits",
        "ExpSrc0" | "ExpSrc1" | "ExpSrc2" | "ExpSrc3" => "ExportSource",
        "ExpTgt" => "ExportTarget",
        "BitOp3" => "TruthTable",
        "MatrixAFMT" => r#"Choice(" matrix_a_fmt:")"#,
        "MatrixBFMT" => r#"Choice(" matrix_b_fmt:")"#,
        "MatrixAScale" => r#"Choice(" matrix_a_scale:")"#,
        "MatrixBScale" => r#"Choice(" matrix_b_scale:")"#,
        "MatrixAScaleFmt" => r#"Choice(" matrix_a_scale_fmt:")"#,
        "MatrixBScaleFmt" => r#"Choice(" matrix_b_scale_fmt:")"#,
        "CPol" => "CachePolicy",
        "Dim" => "Dimension",
        "R128A16" => "R128",
        "FORMAT" => "BufferFormat",
        "DPP8" => "Dpp8",
        "DPPCtrl" => "DppControl",
        "DepCtr" => "DependencyCounters",
        "GPRIdxMode" => "IndexMode",
        "Hwreg" => "HardwareRegister",
        "InterpAttrChan" => "Channel",
        "InterpSlot" => "Parameter",
        "OModSI" => "OutputModifier",
        "SDelayALU" => "Delay",
        "SWaitCnt" => "WaitCounters",
        "SendMsg" => "Message",
        "Swizzle" => "Swizzle",
        _ => bail!("unknown printer {printer}"),
    }
    .to_owned())
}
