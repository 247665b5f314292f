//! One instruction, said in another way.

use super::parameters::check_permutation;
use super::prelude::*;

const COMMUTATIVE: &[u16] = &[
    op::IAdd,
    op::IMul,
    op::FAdd,
    op::FMul,
    op::Dot,
    op::BitwiseAnd,
    op::BitwiseOr,
    op::BitwiseXor,
    op::LogicalAnd,
    op::LogicalOr,
    op::IEqual,
    op::INotEqual,
];

const OPPOSITES: &[[u16; 2]] = &[
    [op::IEqual, op::INotEqual],
    [op::ULessThan, op::UGreaterThanEqual],
    [op::UGreaterThan, op::ULessThanEqual],
    [op::SLessThan, op::SGreaterThanEqual],
    [op::SGreaterThan, op::SLessThanEqual],
    [op::FOrdEqual, op::FUnordNotEqual],
    [op::FOrdNotEqual, op::FUnordEqual],
    [op::FOrdLessThan, op::FUnordGreaterThanEqual],
    [op::FOrdGreaterThan, op::FUnordLessThanEqual],
    [op::FOrdLessThanEqual, op::FUnordGreaterThan],
    [op::FOrdGreaterThanEqual, op::FUnordLessThan],
];

const WRAPPING: &[u16] = &[op::IAdd, op::ISub, op::IMul];
const BY_LANE: &[u16] = &[op::CompositeExtract, op::CompositeInsert];

const LINEAR_ALGEBRA: &[u16] = &[
    op::Transpose,
    op::VectorTimesScalar,
    op::MatrixTimesScalar,
    op::VectorTimesMatrix,
    op::MatrixTimesVector,
    op::MatrixTimesMatrix,
    op::OuterProduct,
    op::Dot,
];

/// The projective forms are left out, since their last component is special.
const SAMPLES: &[u16] = &[
    op::ImageSampleImplicitLod,
    op::ImageSampleExplicitLod,
    op::ImageSampleDrefImplicitLod,
    op::ImageSampleDrefExplicitLod,
];

pub const KINDS: &[Kind] = &[
    kind!(swap_commutable_operands, "at", 3, |f| f.any_place(COMMUTATIVE)),
    kind!(permute_phi_operands, "at order*", 3, |f| {
        let phi = f.any(&[op::Phi])?;
        Some(f.fields_at(phi, &[])?.with_list(f.permutation(f[phi].args.len() / 2)))
    }),
    kind!(invert_comparison_operator, "at", 3, |f| f.any_place(OPPOSITES.as_flattened())),
    kind!(replace_add_sub_mul_with_carrying_extended, "at", 3, |f| f.any_place(WRAPPING)),
    kind!(replace_linear_algebra_instruction, "at", 2, |f| f.any_place(LINEAR_ALGEBRA)),
    kind!(make_vector_operation_dynamic, "at", 3, |f| f.any_place(BY_LANE)),
    kind!(add_image_sample_unused_components, "at", 2, |f| f.any_place(SAMPLES)),
];

fn swap_commutable_operands(c: &mut Context, fields: &Fields) -> Outcome {
    let at = c.at(fields)?;
    c.one_of(at, COMMUTATIVE)?;
    c.edit_args(at, |args| args.reverse());
    Ok(())
}

fn permute_phi_operands(c: &mut Context, fields: &Fields) -> Outcome {
    let phi = c.at(fields)?;
    c.one_of(phi, &[op::Phi])?;
    let pairs = c[phi].args.as_chunks::<2>().0;
    check_permutation(&fields.list, pairs.len())?;
    let permuted = fields.list.iter().flat_map(|&from| pairs[from as usize]).collect();
    c.edit_args(phi, |args| *args = permuted);
    Ok(())
}

fn invert_comparison_operator(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, opcodes) = (c.at(fields)?, OPPOSITES.as_flattened());
    let opcode = c.one_of(at, opcodes)?;
    let opposite = opcodes[opcodes.iter().take_while(|&&it| it != opcode).count() ^ 1];
    let inverse = c.emit(at, opposite, c[at].ty, &c[at].args.clone())?;
    c.rewrite(at, op::LogicalNot, &[inverse])
}

fn replace_add_sub_mul_with_carrying_extended(c: &mut Context, fields: &Fields) -> Outcome {
    let at = c.at(fields)?;
    let (opcode, ty) = (c.one_of(at, WRAPPING)?, c.plain(c[at].ty)?);
    let extended = match (opcode, c.lanes(ty).is_some_and(|it| it.signed)) {
        (op::IAdd, false) => op::IAddCarry,
        (op::ISub, false) => op::ISubBorrow,
        (op::IMul, false) => op::UMulExtended,
        (op::IMul, true) => op::SMulExtended,
        _ => return Err("a carry or borrow needs an unsigned type"),
    };
    let pair = c.ty(op::TypeStruct, &[ty, ty])?;
    let both = c.emit(at, extended, pair, &c[at].args.clone())?;
    c.rewrite(at, op::CompositeExtract, &[both, 0])
}

/// The scalars of a value, by column and row.
fn elements(c: &mut Context, at: Node, id: Id) -> Outcome<Vec<Vec<Id>>> {
    let (scalar, rows, columns) = c.shape(c.plain(c.type_of(id))?).unwrap_or((0, 1, 1));
    let mut element = |column, row| match (columns, rows) {
        (1, 1) => Ok(id),
        (1, _) => c.emit(at, op::CompositeExtract, scalar, &[id, row]),
        _ => c.emit(at, op::CompositeExtract, scalar, &[id, column, row]),
    };
    (0..columns).map(|column| (0..rows).map(|row| element(column, row)).collect()).collect()
}

/// SPIR-V leaves the order of a product's sums open, so this order is one that a driver may take.
fn replace_linear_algebra_instruction(c: &mut Context, fields: &Fields) -> Outcome {
    let at = c.at(fields)?;
    let (opcode, ty) = (c.one_of(at, LINEAR_ALGEBRA)?, c[at].ty);
    let shape = c.shape(ty).filter(|_| c.is_well_typed(at) == Some(true));
    let (scalar, rows, columns) = shape.ok_or("an operand has the wrong type")?;
    let a = elements(c, at, c[at].arg(0))?;
    let b = if opcode == op::Transpose { Vec::new() } else { elements(c, at, c[at].arg(1))? };
    let dot = |x: &[Id], y: &[Id]| x.iter().zip(y).map(|(&x, &y)| [x, y]).collect();
    let mut parts = Vec::new();
    for column in 0..columns as usize {
        let mut lanes = Vec::new();
        for row in 0..rows as usize {
            let terms: Vec<[Id; 2]> = match opcode {
                op::Transpose => {
                    lanes.push(a[row][column]);
                    continue;
                }
                op::VectorTimesScalar | op::MatrixTimesScalar => vec![[a[column][row], b[0][0]]],
                op::OuterProduct => vec![[a[0][row], b[0][column]]],
                op::Dot | op::VectorTimesMatrix => dot(&a[0], &b[row]),
                _ => dot(&a.iter().map(|it| it[row]).collect::<Vec<_>>(), &b[column]),
            };
            let mut sum = c.emit(at, op::FMul, scalar, &terms[0])?;
            for term in &terms[1..] {
                let product = c.emit(at, op::FMul, scalar, term)?;
                sum = c.emit(at, op::FAdd, scalar, &[sum, product])?;
            }
            lanes.push(sum);
        }
        if columns == 1 {
            parts = lanes;
        } else {
            parts.push(c.emit(at, op::CompositeConstruct, c.def(ty).arg(0), &lanes)?);
        }
    }
    c.rewrite(at, if rows == 1 { op::CopyObject } else { op::CompositeConstruct }, &parts)
}

fn make_vector_operation_dynamic(c: &mut Context, fields: &Fields) -> Outcome {
    let at = c.at(fields)?;
    let (opcode, mut args, lane) = match (c.one_of(at, BY_LANE)?, &c[at].args[..]) {
        (op::CompositeExtract, &[vector, lane]) => (op::VectorExtractDynamic, vec![vector], lane),
        (op::CompositeInsert, &[value, vector, lane]) => {
            (op::VectorInsertDynamic, vec![vector, value], lane)
        }
        _ => (0, vec![0], 0),
    };
    need(c.def(c.type_of(args[0])).op == op::TypeVector, "the composite is no vector")?;
    c.plain(c.type_of(args[0]))?;
    args.push(c.unsigned(lane)?);
    c.rewrite(at, opcode, &args)
}

fn add_image_sample_unused_components(c: &mut Context, fields: &Fields) -> Outcome {
    let at = c.at(fields)?;
    c.one_of(at, SAMPLES)?;
    let coordinate = c[at].arg(1);
    let lanes = c.lanes(c.type_of(coordinate)).filter(|it| it.lanes < 4 && c.is_shader);
    let lanes = lanes.ok_or("the coordinate cannot be longer")?;
    let (ty, zero) = (c.ty(op::TypeVector, &[lanes.id, lanes.lanes + 1])?, c.zero(lanes.id)?);
    let longer = c.emit(at, op::CompositeConstruct, ty, &[coordinate, zero])?;
    c.module.set_arg(at, 1, longer);
    Ok(())
}
