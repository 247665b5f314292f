//! Runs any op through the evaluator's dispatchers, lane by lane.

use smallvec::SmallVec;
use unkern_ir::eval::{self, Datum};
use unkern_ir::{Bits, Effects, FloatMode, Lanes as Crossing, MAX_WAVE_SIZE, Op, OpClass};

use super::Order;
use super::code::{Operation, Place};
use super::execute::{Frame, Lanes, Stop, Turn, each_bit, low_bits};
use crate::Executed;
use crate::machine::Item;

impl Frame {
    /// An op with effects runs in the `chosen` lanes only.
    pub fn evaluate(
        &mut self,
        operation: &Operation,
        mut chosen: u64,
        lanes: &mut Lanes,
        turn: &mut Turn,
    ) -> Result<(), Stop> {
        let info = operation.op.info();
        let is_plain = turn.settings.order == Order::Forward && turn.shared.observer.is_none();
        if operation.is_blind && is_plain {
            chosen = self.update_blindly(operation, chosen, turn);
            if chosen == 0 {
                return Ok(());
            }
        }
        if info.effects != Effects::None {
            self.affect(operation, chosen, lanes, turn)?;
        } else if info.lanes == Crossing::Independent {
            self.compute(operation, turn.program.module.functions[self.function].floats);
        } else if operation.op.is_matrix_product() || operation.results[0].ty.is_vector() {
            self.cross_vectors(operation, turn.program.width);
        } else {
            self.cross(operation, turn.program.width);
        }
        turn.statistics.has_computed_nan |= self.may_have_made_nan(operation);
        Ok(())
    }

    pub(super) fn may_have_made_nan(&self, operation: &Operation) -> bool {
        let holds = |place: &Place, test: fn(f64) -> bool| {
            let is_found = |it| test(place.ty.real(it));
            place.ty.element().is_float()
                && (0..place.span as usize)
                    .any(|lane| self.elements(*place, lane).into_iter().any(is_found))
        };
        match operation.op {
            // Its result is what memory held before.
            Op::Atomic { .. } => {
                holds(&operation.operands[1], |it| !it.is_finite())
                    || holds(&operation.results[0], f64::is_nan)
            }
            Op::Fneg | Op::Fabs | Op::Copysign | Op::Flush => false,
            op if op.info().class == OpClass::Float
                || op.writes_by_mode()
                || op.is_matrix_product() =>
            {
                holds(&operation.results[0], f64::is_nan)
            }
            _ => false,
        }
    }

    fn elements(&self, place: Place, lane: usize) -> Datum {
        (0..place.ty.lanes()).map(|element| place.read(&self.cells, element, lane)).collect()
    }

    /// Gives the results their elements in one lane; those that are missing are zero.
    fn deliver(
        &mut self,
        results: &[Place],
        lane: usize,
        elements: impl IntoIterator<Item = Bits>,
    ) {
        let mut elements = elements.into_iter();
        for result in results {
            for element in 0..result.ty.lanes() {
                result.write(
                    &mut self.cells,
                    element,
                    lane,
                    result.ty.wrap(elements.next().unwrap_or(0)),
                );
            }
        }
    }

    fn compute(&mut self, operation: &Operation, floats: FloatMode) {
        let Operation { op, operands, results, operand_types, result_types, .. } = operation;
        let (operand_types, result_types) = (&operand_types[..], &result_types[..]);
        // Some ops take even scalars whole, and the scalar dispatcher has no answer for those.
        let is_scalar = !operand_types.iter().chain(result_types).any(|ty| ty.is_vector())
            && eval::scalar(*op, operand_types, result_types, &[0; 4]).is_some();
        for lane in 0..results[0].span as usize {
            if is_scalar {
                let mut inputs = [0; 4];
                inputs
                    .iter_mut()
                    .zip(operands)
                    .for_each(|(input, it)| *input = it.read(&self.cells, 0, lane));
                let computed =
                    floats.scalar(*op, operand_types, result_types, &inputs).unwrap_or_default();
                results
                    .iter()
                    .zip(computed)
                    .for_each(|(it, bits)| it.write(&mut self.cells, 0, lane, bits));
            } else {
                let inputs: SmallVec<[Datum; 4]> =
                    operands.iter().map(|&it| self.elements(it, lane)).collect();
                let inputs: SmallVec<[&[Bits]; 4]> =
                    inputs.iter().map(|input| &input[..]).collect();
                let computed = floats.pure(*op, operand_types, result_types, &inputs);
                self.deliver(results, lane, computed.into_iter().flatten().flatten());
            }
        }
    }

    fn cross(&mut self, operation: &Operation, width: usize) {
        let Operation { op, operands, results, operand_types, result_types, .. } = operation;
        let mut inputs = [[0; MAX_WAVE_SIZE as usize]; 4];
        for (input, operand) in inputs.iter_mut().zip(operands) {
            match self.cells[operand.cell as usize..][..operand.span as usize] {
                _ if operand.ty.element_bits() > 64 => {
                    (0..width).for_each(|lane| input[lane] = operand.read(&self.cells, 0, lane))
                }
                [all] => input.fill(all.into()),
                ref each => input.iter_mut().zip(each).for_each(|(to, &it)| *to = it.into()),
            }
        }
        // A lane that is elsewhere in the code is as good as idle.
        if let Some(guard) = op.guard_index() {
            each_bit(low_bits(width) & !self.lanes).for_each(|lane| inputs[guard][lane] = 0);
        }
        let inputs = inputs.each_ref().map(|input| &input[..width]);
        for lane in 0..results[0].span as usize {
            let bits = eval::in_lane(*op, operand_types, result_types, &inputs, lane);
            results[0].write(&mut self.cells, 0, lane, bits.unwrap_or(0));
        }
    }

    fn cross_vectors(&mut self, operation: &Operation, width: usize) {
        let Operation { op, operands, results, operand_types, result_types, .. } = operation;
        let places = |place: &Place| 0..place.ty.lanes() * width;
        let read = |place: &Place| -> Vec<Bits> {
            places(place).map(|at| place.read(&self.cells, at / width, at % width)).collect()
        };
        let inputs: Vec<Vec<Bits>> = operands.iter().map(read).collect();
        let inputs: Vec<&[Bits]> = inputs.iter().map(Vec::as_slice).collect();
        // The op runs even where no lane is active, and then nothing keeps its result.
        for at in places(&results[0]).filter(|at| inputs[inputs.len() - 1][at % width] != 0) {
            let bits = eval::in_lane(*op, operand_types, result_types, &inputs, at);
            results[0].write(&mut self.cells, at / width, at % width, bits.unwrap_or(0));
        }
    }

    fn affect(
        &mut self,
        operation: &Operation,
        mut chosen: u64,
        lanes: &mut Lanes,
        turn: &mut Turn,
    ) -> Result<(), Stop> {
        let Operation { op, operands, results, operand_types, result_types, .. } = operation;
        let is_uniform = results.first().is_some_and(|result| result.is_uniform());
        if is_uniform && (!turn.shared.is_watched() || operation.access.is_none()) {
            chosen &= chosen.wrapping_neg();
        } else if is_uniform && chosen & lanes.live != 0 {
            // An observer should hear that every work-item reads it.
            chosen &= lanes.live;
        }
        turn.polls += u32::from(operation.polls());
        let function = &turn.program.module.functions[self.function];
        let (guard, frame_bytes) = (op.guard_index(), turn.shared.environment.private.len());
        while chosen != 0 {
            let lane = match turn.settings.order {
                Order::Forward => chosen.trailing_zeros(),
                Order::Backward => chosen.ilog2(),
            } as usize;
            chosen ^= 1 << lane;
            if guard.is_some_and(|guard| operands[guard].read(&self.cells, 0, lane) == 0) {
                self.deliver(results, lane, []);
                continue;
            }
            if let Some(access) = operation.access {
                turn.statistics.coverage.accesses[access as usize] = true;
            }
            let inputs: SmallVec<[Datum; 4]> =
                operands.iter().map(|&it| self.elements(it, lane)).collect();
            let inputs: SmallVec<[&[Bits]; 4]> = inputs.iter().map(|input| &input[..]).collect();
            let id = lanes.item(lane);
            let private = &mut lanes.private[lane * frame_bytes..][..frame_bytes];
            let computed = Item::new(&mut turn.shared, private, function, id).run(
                *op,
                operand_types,
                result_types,
                &inputs,
            );
            self.deliver(results, lane, computed.map_err(|cause| (cause, lane))?);
        }
        Ok(())
    }

    /// Tells the observer of an op, if the traced work-item has just run it.
    pub fn trace(&self, operation: &Operation, lanes: &Lanes, turn: &mut Turn) {
        let (Some(item), Some(observer)) = (turn.program.traced, &mut turn.shared.observer) else {
            return;
        };
        let Some(lane) = each_bit(self.lanes).find(|&lane| lanes.item(lane) == item) else {
            return;
        };
        let flatten = |places: &[Place]| -> Vec<Bits> {
            places.iter().flat_map(|&it| self.elements(it, lane)).collect()
        };
        observer.executed(&Executed {
            item,
            function: &turn.program.module.functions[self.function],
            inst: operation.inst,
            operands: &flatten(&operation.operands),
            results: &flatten(&operation.results),
        });
    }
}
