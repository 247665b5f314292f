//! What a lifter asks of an instruction. The words are llvm-mc's.

use unkern_amdgpu::Field::*;
use unkern_amdgpu::Operand::{Inline, Literal};
use unkern_amdgpu::{Decoder, Field, Instruction, OperandType, Register, SourceModifiers, Target};

use crate::{bytes, decode};

fn registers<const N: usize>(instruction: Instruction, fields: [Field; N]) -> [String; N] {
    fields.map(|field| instruction.register(field).map_or("none".to_owned(), |it| it.to_string()))
}

fn names(registers: impl Iterator<Item = Register>) -> String {
    registers.map(|register| register.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn one_name_serves_all_generations_and_encodings() {
    for (instruction, operation) in [
        (decode("gfx803", &[0x3200_0501]), "v_add_co_u32"),
        (decode("gfx900", &[0x6800_0501]), "v_add_u32"),
        (decode("gfx1100", &[0x4a00_04e9, 0x0000_0001]), "v_add_u32"),
        (decode("gfx1200", &[0x0400_0100]), "v_add_f64"),
        (decode("gfx1100", &[0x7d74_0300]), "v_cmpx_eq_u16"),
        (decode("gfx1200", &[0xc405_0004, 0x4080_0000, 0x0000_0001]), "buffer_load_dword"),
        (decode("gfx1100", &[0xdcd6_4000, 0x0000_0201]), "global_atomic_add"),
        (decode("gfx1100", &[0xf404_0001, 0x0800_0004]), "s_load_dwordx2"),
    ] {
        assert_eq!(instruction.operation(), operation, "{instruction}");
    }
}

#[test]
fn constants_have_the_bits_of_their_type() {
    for (instruction, constant) in [
        (decode("gfx900", &[0x7e00_02c1]), Inline(0xffff_ffff)),
        (decode("gfx900", &[0xbe80_01c1]), Inline(u64::MAX)),
        (decode("gfx900", &[0x4c00_02c2]), Inline(0xfffe)),
        (decode("gfx900", &[0x3e00_02f2]), Inline(0x3c00)),
        (decode("gfx900", &[0x7e00_4af4]), Inline(2f64.to_bits())),
        (decode("gfx900", &[0x7e00_4aff, 0x4024_0000]), Literal(10f64.to_bits())),
    ] {
        assert_eq!(instruction.operand(Src0), Some(constant), "{instruction}");
    }
    let multiply_add = decode("gfx900", &[0x3000_0501, 0x4120_0000]);
    assert_eq!(multiply_add.operand(Imm), Some(Literal(10f32.to_bits().into())));
}

#[test]
fn plain_registers_have_types() {
    let convert = decode("gfx900", &[0x7e00_2102]);
    assert_eq!(convert.operand_type(Vdst), Some(OperandType::F64));
    let compare = decode("gfx900", &[0x7c42_0300]);
    assert_eq!(compare.operand_type(Src1), Some(OperandType::F16));
    assert_eq!(compare.operand_type(Sdst), Some(OperandType::Mask));
}

#[test]
fn immediates_have_their_sign() {
    for (instruction, field, value) in [
        (decode("gfx900", &[0xdc50_9000, 0x007f_0000]), Offset, -4096),
        (decode("gfx900", &[0xdc50_0fff, 0x0000_0000]), Offset, 4095),
        (decode("gfx1030", &[0xdc30_4800, 0x007d_0001]), Offset, -2048),
        (decode("gfx1200", &[0xd8d8_ffff, 0x0000_0001]), Offset, 65535),
        (decode("gfx900", &[0xb000_fffe]), Simm16, -2),
        (decode("gfx900", &[0xb300_fffe]), Simm16, -2),
        (decode("gfx900", &[0xb600_fffe]), Simm16, 0xfffe),
        (decode("gfx900", &[0xe050_1000, 0x8000_0001]), Offen, 1),
        (decode("gfx900", &[0xe050_1000, 0x8000_0001]), Idxen, 0),
        (decode("gfx900", &[0xdd09_0000, 0x0000_0402]), Glc, 1),
    ] {
        assert_eq!(instruction.immediate(field), Some(value), "{instruction}");
    }
}

#[test]
fn implied_operands_are_given() {
    let words = [0x5002_0702];
    assert_eq!(registers(decode("gfx1030", &words), [Sdst, Src2]), ["vcc_lo", "vcc_lo"]);
    let wave64 = Decoder::new(Target::from_name("gfx1030").unwrap().with_wave_size(64));
    let carry = wave64.decode(&bytes(&words)).unwrap();
    assert_eq!(carry.to_string(), "v_add_co_ci_u32_e32 v1, vcc, v2, v3, vcc");
    let accumulate = decode("gfx1030", &[0x560e_0501]);
    assert_eq!(registers(accumulate, [Src2]), ["v7"]);
    let atomic = decode("gfx900", &[0xe108_4000, 0x8000_0500]);
    assert_eq!(registers(atomic, [Vdst, Vdata, Vaddr]), ["v5", "v5", "none"]);
}

#[test]
fn modifier_bits_follow_the_encoding() {
    let none = SourceModifiers::default();
    let float = decode("gfx900", &[0xd101_0100, 0x2002_0501]);
    assert_eq!(float.modifiers(Src0), SourceModifiers { neg: true, abs: true, ..none });
    let integer = decode("gfx900", &[0x7e00_02f9, 0x0009_1601]);
    assert_eq!(integer.modifiers(Src0), SourceModifiers { sext: true, ..none });
    let packed = decode("gfx900", &[0xd38f_4a00, 0x1002_0501]);
    assert_eq!(packed.modifiers(Src0), SourceModifiers { op_sel: true, ..none });
    assert_eq!(packed.modifiers(Src1), SourceModifiers { op_sel_hi: true, neg_hi: true, ..none });
    let mixed = decode("gfx1030", &[0xcc20_0100, 0x0c0e_0501]);
    assert_eq!(mixed.modifiers(Src0), SourceModifiers { abs: true, op_sel_hi: true, ..none });
}

#[test]
fn halves_of_registers_from_newer_compilers() {
    for (instruction, high) in [
        (decode("gfx1100", &[0x6503_0702]), [true, false, true]),
        (decode("gfx1100", &[0xd532_0801, 0x0002_0702]), [false, true, false]),
        (decode("gfx1100", &[0xd59c_4801, 0x0000_0102]), [true, true, false]),
        (decode("gfx1200", &[0xd47d_1001, 0x0002_0702]), [false, false, true]),
    ] {
        let [first, second] = [Src0, Src1].map(|field| instruction.modifiers(field).op_sel);
        assert_eq!([instruction.writes_high_half(), first, second], high, "{instruction}");
        assert_eq!(registers(instruction, [Src0]), ["v2"]);
    }
}

#[test]
fn a_pair_splits_into_ordinary_instructions() {
    let pair = decode("gfx1100", &[0xca44_0501, 0x0002_0b04, 0x4120_0000]);
    let [select, multiply_add] = pair.halves().unwrap();
    assert_eq!([select.operation(), multiply_add.operation()], ["v_cndmask_b32", "v_fmamk_f32"]);
    assert_eq!(registers(select, [Vdst, Src0, Src1, Src2]), ["v0", "v1", "v2", "vcc_lo"]);
    assert_eq!(registers(multiply_add, [Vdst, Src0, Src1, Src2]), ["v3", "v4", "v5", "none"]);
    assert_eq!(multiply_add.operand(Imm), Some(Literal(10f32.to_bits().into())));
    assert_eq!(names(pair.writes()), "v0 v3");
}

#[test]
fn reads_and_writes_include_implicit_registers() {
    for (instruction, reads, writes) in [
        (decode("gfx900", &[0xbe80_206a]), "vcc exec", "s[0:1] exec src_scc"),
        (decode("gfx1030", &[0x7da4_0200]), "s0 v1 exec_lo", "exec_lo"),
        (decode("gfx900", &[0xd1e2_0000, 0x040e_0501]), "v1 v2 v3 exec vcc mode", "v0"),
        (decode("gfx1100", &[0xd700_7c00, 0x0002_0501]), "v1 v2 exec_lo", "v0"),
        (decode("gfx900", &[0x7e00_02f9, 0x0006_1101]), "v1 v0 exec", "v0"),
    ] {
        assert_eq!([names(instruction.reads()), names(instruction.writes())], [reads, writes]);
    }
}

#[test]
fn only_direct_branches_have_targets() {
    assert_eq!(decode("gfx900", &[0xbf88_fffd]).branch_target(0x100), Some(0xf8));
    assert_eq!(decode("gfx1100", &[0xba00_0002]).branch_target(0x100), Some(0x10c));
    assert_eq!(decode("gfx900", &[0xbf80_0003]).branch_target(0x100), None);
}

#[test]
fn each_role_has_its_own_bank_of_registers() {
    let assembler = unkern_amdgpu::Assembler::new(Target::from_name("gfx1250").unwrap());
    for (text, banked) in [
        ("v_fma_f32 v0, v1, v2, v3", "v_fma_f32 v0, v257, v514, v771"),
        ("v_fmamk_f32 v0, v1, 0x100, v2", "v_fmamk_f32 v0, v257, 0x100, v770"),
        ("ds_store_2addr_b32 v1, v2, v3", "ds_store_2addr_b32 v257, v514, v771"),
        ("global_store_b32 v1, v2, s[0:1]", "global_store_b32 v257, v514, s[0:1]"),
        (
            "buffer_store_b32 v0, v1, s[0:3], null offen",
            "buffer_store_b32 v0, v257, s[0:3], null offen",
        ),
    ] {
        assert_eq!(assembler.assemble(text).unwrap().with_banks(0b00_11_10_01).to_string(), banked);
    }
    let accumulate = assembler.assemble("v_fmac_f32 v0, v1, v2").unwrap().with_banks(0b01_11_00_00);
    assert_eq!(registers(accumulate, [Vdst, Src2]), ["v256", "v256"]);
}
