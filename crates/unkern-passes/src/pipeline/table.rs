//! The order of the passes, for each form of module.
//!
//! Each pass is declared once, with its name and the ops that it needs. `filetests/NAME.ir` has its
//! cases.

use unkern_ir::{Approximation, AtomicOp, Function, Module, Op, Rounding, Space};

use super::Stage;
use super::step::Step::{self, All, Chain, First, If, Note, Repeat};
use super::step::{pass, rewrite};
use crate::recover::{frames, pointers, signatures, types};
use crate::{
    Context, edit, flow, idioms, images, loops, memory, rules, tiles, typed, values, wave,
};

/// What each stage does. A stage that is not listed does nothing.
pub(super) type Table = &'static [(Stage, Step)];

pub(super) const TABLES: [Table; 3] = [WAVE, TYPED, WORDS];

pub(super) fn table_for(module: &Module) -> Table {
    match (module.is_typed, module.has_plain_words) {
        (false, _) => WAVE,
        (true, false) => TYPED,
        (true, true) => WORDS,
    }
}

/// GPU machine code, in which all lanes run all ops.
const WAVE: Table = &[
    (Stage::Spills, RESOLVE_SPILLS),
    (Stage::Thread, TAKE_THREAD_VIEW),
    (Stage::Exec, REMOVE_EXEC_AND_VOTES),
    (Stage::Memory, RECOVER_MEMORY),
    (Stage::Values, All(&[RECOVER_TYPES, FOLD_IDIOMS, FOLD_SUMS, DROP_UNUSED_BITS])),
    (Stage::Barriers, RESTORE_SYNCHRONISATION),
    (Stage::Loops, RESTORE_LOOPS),
    (Stage::Elements, RESTORE_ELEMENTS),
];

/// Its front end knew its pointers, floats and variables, so it only needs shaping.
const TYPED: Table = &[
    (Stage::Spills, PROMOTE_VARIABLES),
    (Stage::Thread, All(&[RESOLVE_TABLES, If(has_waves, &RESOLVE_DESCRIPTORS)])),
    (Stage::Exec, All(&[If(is_kernel, &SKIP_IDLE_LOOPS), REMOVE_EXEC])),
    (Stage::Memory, All(&[PROMOTE_AGAIN, If(images::has_handles, &TYPED_IMAGES), CHECK_ADDRESSES])),
    (Stage::Values, If(has_waves, &All(&[DROP_UNUSED_BITS, RECOVER_TYPES, FOLD_SUMS]))),
    (Stage::Barriers, If(has_waves, &MARK_POLLS)),
    (Stage::Loops, If(has_body, &RESTORE_LOOPS)),
    (Stage::Elements, All(&[If(has_body, &RESTORE_ELEMENTS), RETURN_EARLY])),
];

/// A program from machine code. It has its variables, but pointers, floats and pairs are words.
const WORDS: Table = &[
    (Stage::Spills, PROMOTE_VARIABLES),
    (Stage::Exec, REMOVE_EXEC),
    (Stage::Memory, All(&[PROMOTE_AGAIN, WIDEN_PAIRS, DROP_UNUSED_BITS])),
    (Stage::Values, TYPE_WORDS),
    (Stage::Loops, If(has_body, &RESTORE_LOOPS)),
    (Stage::Elements, All(&[If(has_body, &RESTORE_ELEMENTS), RETURN_EARLY, CLEAR_TESTS])),
];

const ESTIMATE: Op = Op::Approximate { function: Approximation::Reciprocal };
const ROUND: Op = Op::Round { rounding: Rounding::Nearest };
const DESCRIPTOR: Op = Op::DescriptorParts { is_indexed: false };
const OPAQUE: Op = Op::Opaque { text: unkern_ir::Symbol::ANY };
const DIVISIONS: &[Op] = &[Op::Udiv, Op::Urem, Op::Sdiv, Op::Srem];
const DPP: Op = Op::Dpp { control: 0, rows: 0, banks: 0, zero_fill: false };
const MOVES: &[Op] = &[DPP, Op::Dpp8 { selectors: 0 }, Op::Swizzle { pattern: 0 }, Op::GatherLanes];
const GLOBAL: Op = Op::GlobalAddress { name: unkern_ir::Symbol::ANY };

const SIMPLIFY: Step = pass("simplify", &[], edit::simplify);

// From the wave form to the view of one work-item.

const INLINE_CALLS: Step = pass("inline_calls", &[Op::Call], wave::inline::inline_calls);
const SPLIT_CALLS: Step = pass("split_calls", &[Op::Call], wave::dispatch::split_calls);
const SPLIT_MASKS: Step = pass("split_masks", &[Op::LaneBit], wave::masks::split_masks);
const FOLD_CONSTANT_LOADS: Step =
    pass("fold_constant_loads", &[GLOBAL], memory::constants::fold_constant_loads);

/// Each round reaches one call deeper into saved frame pointers.
pub(crate) const FOLLOW_SPILLS: Step = All(&[
    SPLIT_MASKS,
    Repeat(
        256,
        &Chain(&[
            All(&[
                pass("forward_wave_loads", &[], wave::spills::forward_wave_loads),
                pass("forward_reloads", &[Op::WriteLane], wave::spills::forward_partial_reloads),
                pass("resolve_lane_reads", &[Op::WriteLane], wave::lanes::resolve_lane_reads),
            ]),
            SPLIT_MASKS,
        ]),
    ),
]);

const RESOLVE_SPILLS: Step = All(&[
    pass("inline_thunks", &[Op::Call], wave::inline::inline_thunks),
    pass("split_masks_as_lifted", &[], wave::masks::split_masks_as_lifted),
    SIMPLIFY,
    INLINE_CALLS,
    Repeat(3, &Chain(&[SPLIT_CALLS, INLINE_CALLS])),
    FOLD_CONSTANT_LOADS,
    pass("fold_null_tests", &[GLOBAL], memory::constants::fold_null_tests),
    REMOVE_SPILLS,
    Chain(&[pass("fold_host_calls", &[OPAQUE], wave::host_calls::fold_host_calls), REMOVE_SPILLS]),
]);
const REMOVE_SPILLS: Step =
    All(&[FOLLOW_SPILLS, pass("remove_wave_stores", &[], wave::spills::remove_wave_stores)]);

pub(crate) const SPLIT_DESCRIPTORS: Step = All(&[
    pass("split_descriptors", &[DESCRIPTOR], memory::descriptors::split_descriptors),
    pass("drop_address_masks", &[Op::And], memory::descriptors::drop_address_masks),
    pass("drop_impossible_gaps", &[OPAQUE], flow::impossible::drop_impossible_gaps),
]);

const TAKE_THREAD_VIEW: Step = All(&[
    pass("fold_waterfalls", &[Op::ReadFirstLane], wave::waterfall::fold_waterfalls),
    pass("ask_each_lane", &[Op::Not], wave::breaks::ask_each_lane),
    pass("take_thread_view", &[], wave::thread::take_thread_view),
    SPLIT_DESCRIPTORS,
]);

// From the execution bit to control flow.

const USE_FACTS: Step = pass("use_facts", &[], flow::refine::use_facts);
const THREAD_JUMPS: Step = pass("thread_jumps", &[], flow::jump_threading::thread_jumps);
const BRANCH_ON_GUARDS: Step = pass("branch_on_guards", &[], flow::guards::branch_on_guards);
const MERGE_CHOICES: Step = pass("merge_choices", &[Op::Select], flow::merges::merge_choices);

pub(crate) const REMOVE_EXEC: Step = All(&[
    Repeat(48, &First(&[All(&[USE_FACTS, THREAD_JUMPS]), BRANCH_ON_GUARDS, MERGE_CHOICES])),
    BRANCH_ON_GUARDS,
]);

const FOLD_UNIFORM_OPS: Step =
    pass("fold_uniform_ops", &[Op::Ballot, Op::ReadFirstLane], wave::uniform::fold_uniform);

/// Votes keep jumps from passing their blocks, and most can go once the facts are used.
pub(crate) const REMOVE_EXEC_AND_VOTES: Step =
    All(&[USE_FACTS, FOLD_UNIFORM_OPS, THREAD_JUMPS, REMOVE_EXEC]);

// From integer addresses to pointers, and from launch tables and stack slots to values.

pub(crate) const DROP_UNUSED_BITS: Step =
    pass("drop_unused_bits", &[], values::demanded_bits::drop_unused_bits);
const WIDEN_PAIRS: Step = pass("widen_pairs", &[Op::Join, Op::Xor], values::widen::widen_pairs);

/// Each of these can uncover work for the others. All but the first are slow, and seldom needed.
const UNCOVER_ONCE: Step = First(&[
    All(&[
        pass("resolve_in_place", &[], memory::resolve_in_place),
        DROP_UNUSED_BITS,
        FOLD_CONSTANT_LOADS,
        pass("grant_printf_room", &[], memory::printf::grant_room),
        pass("prove_call_targets", &[], wave::dispatch::prove_targets),
        pass("leave_generic_space", &[APERTURE], memory::spaces::leave_generic_space),
        Chain(&[PROMOTE_SLOTS, Note(flow::forget_steering)]),
    ]),
    Chain(&[PROMOTE_INLINED_FRAMES, Note(flow::forget_steering)]),
    pass("forget_skipped_lanes", &[ATOMIC], wave::atomics::forget_skipped_lanes),
    pass("split_wave_atomics", &[ATOMIC], wave::atomics::split_wave_atomics),
    pass("drop_leftover_masks", &[Op::Ballot], wave::leftovers::drop_leftover_masks),
    DROP_UNCHOSEN,
    Chain(&[RESOLVE_TABLE_LOADS, Note(flow::forget_steering)]),
]);
const DROP_UNCHOSEN: Step = pass("drop_unchosen_masks", &[], wave::unchosen::drop_unchosen_masks);
const APERTURE: Op = Op::Aperture { space: Space::Local };
const ATOMIC: Op = Op::Atomic { operation: AtomicOp::Add };
const PROMOTE_SLOTS: Step = pass("promote_slots", &[], frames::segment::promote_slots);
const PROMOTE_INLINED_FRAMES: Step =
    pass("promote_inlined_frames", &[], frames::inlined::promote_inlined_frames);
const NOTE_STEERING: Step = Note(flow::note_steering);
const MERGE_PAIRS: Step = pass("merge_access_pairs", &[], memory::pairs::merge_access_pairs);

pub(crate) const UNCOVER_VALUES: Step = All(&[
    NOTE_STEERING,
    Repeat(
        32,
        &Chain(&[UNCOVER_ONCE, If(flow::has_new_steering, &All(&[REMOVE_EXEC, NOTE_STEERING]))]),
    ),
]);

const RECOVER_POINTERS: Step = pass("recover_pointers", &[], pointers::recover_pointers);

/// Enough to show the registers that a function uses, and as what.
pub(crate) const UNCOVER_PAIRS: Step = All(&[UNCOVER_VALUES, WIDEN_PAIRS]);

const RECOVER_MEMORY: Step = All(&[
    UNCOVER_VALUES,
    Chain(&[
        pass("split_generic_accesses", &[APERTURE], memory::generic::split_generic_accesses),
        All(&[REMOVE_EXEC, UNCOVER_VALUES]),
    ]),
    Chain(&[pass("split_printf_records", &[], memory::printf::split_chosen_records), REMOVE_EXEC]),
    pass("gather_printf_records", &[], memory::printf::gather_records),
    RECOVER_POINTERS,
    If(images::has_handles, &RECOVER_IMAGES),
    pass("settle_stack", &[], wave::dispatch::settle_stack),
    // Each wide value that is found shows the width of the accesses beside it.
    Repeat(3, &Chain(&[MERGE_PAIRS, WIDEN_PAIRS])),
    pass("split_half_loads", &[], memory::pairs::split_half_loads),
    pass("report_table_loads", &[], memory::tables::report_unresolved),
]);

const NAME_WORDS: Step = pass("name_descriptor_words", &[], images::words::name_descriptor_words);
const NAME_CALLS: Step = All(&[
    pass("name_image_accesses", &[], images::accesses::name_image_accesses),
    pass("name_image_queries", &[], images::words::name_image_queries),
    DROP_UNUSED_BITS,
]);
const RECOVER_IMAGES: Step = All(&[NAME_WORDS, NAME_CALLS, DROP_UNCHOSEN, NAME_IMAGES]);

/// A typed module has descriptors if it was linked with ROCm's libraries.
const TYPED_IMAGES: Step = All(&[Chain(&[NAME_WORDS, NAME_CALLS]), NAME_IMAGES]);

/// An image and a sampler take a round each.
const NAME_IMAGES: Step = All(&[
    Repeat(
        2,
        &Chain(&[
            pass("split_chosen_images", &[], images::chosen::split_chosen_images),
            REMOVE_EXEC,
        ]),
    ),
    pass("check_handles", &[], images::check_handles),
]);

// The values that the source computed.

const RETYPE_FLOATS: Step = pass("retype_floats", &[], types::retype_floats);

pub(crate) const RECOVER_TYPES: Step = All(&[
    pass("expand_carries", &[Op::AddCarry, Op::SubBorrow], values::carries::expand_carries),
    RETYPE_FLOATS,
    pass("infer_parameter_types", &[], signatures::kernels::infer_parameter_types),
    pass("resolve_typedefs", &[], signatures::typedefs::resolve_typedefs),
]);

pub(crate) const FOLD_INTEGER_IDIOMS: Step = All(&[
    // A signed division is found around the unsigned one, and one division can feed another.
    Repeat(
        4,
        &Chain(&[pass("fold_divisions", &[], idioms::division::fold_divisions), WIDEN_PAIRS]),
    ),
    pass("merge_bypasses", DIVISIONS, idioms::bypass::merge_bypasses),
    pass("fold_wide_operations", &[], idioms::wide::fold_wide_operations),
]);

/// Undoes what the optimiser does to an inlined library function, so that one value is its result.
pub(crate) const MAKE_BODIES_WHOLE: Step = All(&[
    pass("flatten_ranges", &[], idioms::bodies::flatten_ranges),
    pass("restore_limits", &[Op::Ldexp], idioms::bodies::restore_limits),
    pass("restore_nan", &[Op::Select], idioms::bodies::restore_nan),
]);

const FOLD_FUNCTIONS: Step = All(&[
    MAKE_BODIES_WHOLE,
    pass("fold_functions", &[], idioms::functions::fold_functions),
    // A body may have been all that took its argument for an integer.
    RETYPE_FLOATS,
    pass("name_natives", &[ESTIMATE], idioms::natives::name_natives),
]);

const FOLD_IDIOMS: Step =
    All(&[FOLD_INTEGER_IDIOMS, If(idioms::functions::may_fold_functions, &FOLD_FUNCTIONS)]);

/// A 64-bit id is found only after the 32-bit sum inside it.
const FOLD_SUMS: Step = Repeat(3, &pass("fold_sums", &[], values::ids::fold_sums));

// The shape that the source had.

const MARK_POLLS: Step = pass("mark_polls", &[], memory::polls::mark_polls);
const RESTORE_SYNCHRONISATION: Step = All(&[
    MARK_POLLS,
    pass("restore_barriers", &[], flow::barriers::restore_barriers),
    Chain(&[pass("thread_held_jumps", &[], flow::jump_threading::thread_held_jumps), REMOVE_EXEC]),
]);

const SHAPE_LOOPS: Step = All(&[
    pass("drop_unrolled_loops", &[Op::And], loops::remainder::drop_unrolled_loops),
    pass("count_upward", &[], loops::counters::count_upward),
    pass("count_from_zero", &[], loops::counters::count_from_zero),
    // Nested and neighbouring loops take a round each.
    Repeat(
        8,
        &All(&[
            pass("unrotate_loops", &[], loops::unrotate::test_at_top),
            pass("drop_loop_guards", &[], loops::guards::drop_guards),
        ]),
    ),
    pass("index_by_counter", &[], loops::counters::index_by_counter),
    pass("shorten_iterations", &[], loops::partial::shorten_iterations),
]);

const TEST_FLAGS_EARLY: Step =
    Chain(&[pass("test_flags_early", &[], flow::flags::test_flags_early), REMOVE_EXEC]);
const RESTORE_REGISTER_ARRAYS: Step = Chain(&[
    pass(
        "restore_register_arrays",
        &[Op::Select],
        memory::register_arrays::restore_register_arrays,
    ),
    BRANCH_ON_GUARDS,
]);

const RESTORE_LOOPS: Step = All(&[
    Note(flow::jump_threading::note_barriers),
    If(is_kernel, &TEST_FLAGS_EARLY),
    If(is_kernel, &pass("share_branches", &[], flow::tails::share_branches)),
    If(is_kernel, &pass("join_entries", &[], flow::entries::join_entries)),
    pass("chain_cases", &[], flow::cases::chain_cases),
    If(may_shape_loops, &SHAPE_LOOPS),
    pass("split_arrays", &[Op::Segment, GLOBAL], memory::arrays::split_arrays),
    If(is_machine_kernel, &RESTORE_REGISTER_ARRAYS),
    pass("roll_up_steps", &[], loops::steps::roll_up_steps),
    FOLD_SUMS,
]);

const MERGE_VECTORS: Step = pass("merge_vectors", &[], memory::vectors::merge_vector_accesses);

const KEEP_TILES: Step = All(&[
    pass("drop_old_operands", &[DPP], tiles::lanes::drop_old_operands),
    Chain(&[
        pass("fold_range_checks", &[Op::Ult], tiles::buffers::fold_range_checks),
        pass("merge_buffer_accesses", &[], tiles::buffers::merge_buffer_accesses),
    ]),
    If(
        tiles::vectors::has_tiles,
        &All(&[
            pass("type_totals", &[], tiles::vectors::type_totals),
            Repeat(32, &pass("keep_vectors", &[], tiles::vectors::keep_vectors)),
            Repeat(32, &pass("type_vector_params", &[], tiles::vectors::type_vector_params)),
        ]),
    ),
]);

const ROLL_UP_TILES: Step = All(&[
    pass("name_shared_lanes", &[DPP], tiles::lanes::name_shared_lanes),
    pass("type_loads", &[Op::BufferLoad, Op::Vector], tiles::vectors::type_loads),
    If(
        tiles::vectors::has_tiles,
        &pass("outline_packing", &[Op::Or], tiles::packing::outline_packing),
    ),
    Chain(&[
        pass("roll_up_tiles", &[], tiles::roll::roll_up_tiles),
        BRANCH_ON_GUARDS,
        All(&[USE_FACTS, MERGE_CHOICES]),
    ]),
    pass(
        "outline_products",
        &[Op::Vector, Op::Extract { index: 0 }],
        tiles::helpers::outline_products,
    ),
]);

const RESTORE_ELEMENTS: Step = All(&[
    If(has_waves, &KEEP_TILES),
    pass("index_elements", &[], memory::elements::index_elements),
    MERGE_VECTORS,
    pass("compute_lanewise", &[], values::lanewise::compute_lanewise),
    DROP_UNUSED_BITS,
    pass("guard_divisions", DIVISIONS, idioms::safe_division::guard_divisions),
    pass("outline_bodies", &[ESTIMATE, ROUND, Op::FrexpMantissa], idioms::outline::outline_bodies),
    pass("outline_cuts", &[Op::Ashr], idioms::outline::outline_cuts),
    pass("outline_reductions", MOVES, idioms::reductions::outline_reductions),
    If(has_waves, &ROLL_UP_TILES),
]);

// Typed modules.

const MEM2REG: Step = rewrite("mem2reg", frames::mem2reg::promote_variables);
const WIDEN_ODD_INTEGERS: Step = rewrite("widen_odd_integers", typed::widths::widen_odd_integers);
const NARROW_POINTERS: Step = rewrite("narrow_pointers", typed::spaces::narrow_generic_pointers);

const PROMOTE_VARIABLES: Step = All(&[
    If(is_kernel, &INLINE_CALLS),
    rewrite("drop_marks", typed::drop_marks),
    MEM2REG,
    // The address of a local may have been generic.
    If(is_kernel, &Repeat(usize::MAX, &Chain(&[NARROW_POINTERS, MEM2REG]))),
    WIDEN_ODD_INTEGERS,
    If(lacks_wide_integers, &rewrite("split_wide_integers", typed::halves::split_wide_integers)),
    SIMPLIFY,
]);

const LAUNCH_TABLE: Op = Op::LaunchTable { index: 0 };

/// AMD's intrinsics reach the launch's tables as machine code does.
const RESOLVE_TABLE_LOADS: Step =
    pass("resolve_tables", &[LAUNCH_TABLE], memory::tables::resolve_tables);
const RESOLVE_TABLES: Step =
    All(&[RESOLVE_TABLE_LOADS, pass("report_table_loads", &[], memory::tables::report_unresolved)]);

/// They also work on dwords and buffer descriptors.
const RESOLVE_DESCRIPTORS: Step =
    All(&[SPLIT_DESCRIPTORS, FOLD_UNIFORM_OPS, WIDEN_PAIRS, RECOVER_POINTERS]);

/// In a program, such a loop may be there to take time.
const SKIP_IDLE_LOOPS: Step = Repeat(
    usize::MAX,
    &Chain(&[rewrite("skip_idle_loops", typed::idle::skip_idle_loops), SIMPLIFY]),
);

/// An index may have become constant.
const PROMOTE_AGAIN: Step = Chain(&[MEM2REG, All(&[WIDEN_ODD_INTEGERS, SIMPLIFY, REMOVE_EXEC])]);
const CHECK_ADDRESSES: Step = If(is_kernel, &pass("check_addresses", &[], typed::check_addresses));
const RETURN_EARLY: Step = rewrite("return_early", typed::return_early);
const CLEAR_TESTS: Step = rewrite("clear_tests", typed::cases::clear_tests);

const TYPE_WORDS: Step = All(&[
    SIMPLIFY,
    pass("drop_guarded_minimums", &[Op::Umax], typed::counts::drop_guarded_minimums),
    RETYPE_FLOATS,
    FOLD_IDIOMS,
    RECOVER_POINTERS,
]);

fn is_kernel(function: &Function, _: &Context) -> bool {
    function.kernel.is_some()
}

fn has_waves(function: &Function, context: &Context) -> bool {
    function.wave_size.is_some() && is_kernel(function, context)
}

fn is_machine_kernel(function: &Function, context: &Context) -> bool {
    is_kernel(function, context) && !context.module.is_typed
}

fn has_body(function: &Function, _: &Context) -> bool {
    function.linkage != unkern_ir::Linkage::Imported
}

/// C compilers have a 128-bit type only for 64-bit processors.
fn lacks_wide_integers(function: &Function, context: &Context) -> bool {
    function.kernel.is_some() || context.pointers.pointer(Space::Generic).bits() < 64
}

fn may_shape_loops(function: &Function, context: &Context) -> bool {
    context.is_on(rules::RESTORE_LOOPS) && loops::has_loop(function)
}
