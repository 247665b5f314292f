//! Runs each opcode under `qemu-hexagon` and on the interpreter, and compares all that it may change.
//!
//! One program holds all packets. It reads a record with registers and memory, runs a packet, and
//! writes the record back. `UNKERN_ROUNDS=N` runs N times as many cases, and `UNKERN_SEED` others.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::process::{Command, Stdio};

use unkern_container::hexagon::Binary;
use unkern_hexagon::run::{End, Process, Streams};
use unkern_hexagon::{Decoder, Image, Opcode, Settings};

use crate::cases::*;
use crate::{Random, bytes, tool};

/// The flags of float exceptions, which are not computed.
const FLOAT_FLAGS: u32 = 0x3e;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn harness(packets: &[Vec<u32>]) -> String {
    let at = |index: usize| format!("##{}", RECORD as usize + 4 * index);
    let transfer = |call: u32, descriptor: u32, start: usize, length: &str| {
        format!("r6 = #{call}\nr0 = #{descriptor}\nr1 = {}\n{length}\ntrap0(#1)\n", at(start))
    };
    let length = format!("r2 = memw({})\n", at(LENGTH));
    let mut text = format!(
        ".globl _start\n_start:\n{}if (r0<=#0) jump:nt end\n",
        transfer(63, 0, 0, "r2 = #256")
    );
    text += &transfer(63, 0, 64, &format!("{length}r2 = add(r2,#-256)"));
    let with_vectors = |label: &str, plain: &str, predicate: &str| {
        let mut text = format!(
            "{length}p0 = cmp.eq(r2,##{})\nif (!p0) jump:nt {label}\nr1 = ##0x1010101\nr0 = {}\n",
            4 * END,
            at(VECTORS)
        );
        (0..VECTOR_COUNT).for_each(|it| text += &plain.replace('N', &it.to_string()));
        (0..4).for_each(|it| text += &predicate.replace('N', &it.to_string()));
        text + label + ":\n"
    };
    text += &with_vectors("load", "vN = vmem(r0++#1)\n", "v9 = vmem(r0++#1)\nqN = vand(v9,r1)\n");
    // QEMU 7.2 adds `gp` to an absolute address, unless the access is conditional.
    writeln!(text, "r31 = {}", at(0)).unwrap();
    for (index, name) in CONTROLS.iter().enumerate() {
        write!(text, "r0 = memw(r31+#{})\n{name} = r0\n", 4 * (32 + index)).unwrap();
    }
    (0..15).for_each(|it| {
        writeln!(text, "r{}:{} = memd(r31+#{})", 2 * it + 1, 2 * it, 8 * it).unwrap()
    });
    // A packet jumps through the old value of a register that it loads.
    write!(text, "r30 = memw(r31+#{})\n{{ jumpr r30; r31:30 = memd(r31+#120) }}\n", 4 * START)
        .unwrap();
    for (label, outcome) in [("taken", 2), ("next", 1)] {
        let store = format!("memd({}) = r1:0", at(0));
        write!(text, "{label}:\nif (p0) {store}\nif (!p0) {store}\nr1 = #{outcome}\njump save\n")
            .unwrap();
    }
    write!(text, "save:\nr0 = {}\nmemw(r0+#{}) = r1\n", at(0), 4 * OUTCOME).unwrap();
    (1..16).for_each(|it| {
        writeln!(text, "memd(r0+#{}) = r{}:{}", 8 * it, 2 * it + 1, 2 * it).unwrap()
    });
    for (index, name) in CONTROLS.iter().enumerate() {
        write!(text, "r1 = {name}\nmemw(r0+#{}) = r1\n", 4 * (32 + index)).unwrap();
    }
    text += "r1 = #0\ngp = r1\n";
    text += &with_vectors("write", "vmem(r0++#1) = vN\n", "v9 = vand(qN,r1)\nvmem(r0++#1) = v9\n");
    text += &transfer(64, 1, 0, &length);
    text += "jump _start\nend:\nr6 = #94\nr0 = #0\ntrap0(#1)\n.section .slots,\"ax\"\n";
    for (index, words) in (0..).zip(packets) {
        words.iter().for_each(|word| writeln!(text, ".word {word}").unwrap());
        let start = index * SLOT_BYTES;
        write!(
            text,
            "jump next\n.org {}\njump taken\n.org {}\n",
            start + TAKEN,
            start + SLOT_BYTES
        )
        .unwrap();
    }
    text + &format!(".section .record,\"aw\"\n.space {}\n", 4 * END)
}

/// What each record becomes, or `None` where the run stops. `run` starts at an offset in the input.
fn outputs(
    records: &[(usize, Vec<u32>)],
    mut run: impl FnMut(usize) -> Vec<u8>,
) -> Vec<Option<Vec<u32>>> {
    let mut done: Vec<Option<Vec<u32>>> = Vec::new();
    while done.len() < records.len() {
        let output = run(records[..done.len()].iter().map(|it| 4 * it.1.len()).sum());
        let mut words = output.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it));
        while words.len() > 0 {
            done.push(Some(words.by_ref().take(records[done.len()].1.len()).collect()));
        }
        // What is missing once is missing for the whole group.
        let group = records.get(done.len()).map(|it| it.0);
        done.extend(
            records[done.len()..].iter().take_while(|it| Some(it.0) == group).map(|_| None),
        );
    }
    done
}

#[derive(Default)]
struct Verdicts {
    /// The groups that the interpreter cannot run, and those that QEMU cannot.
    opaque: BTreeSet<usize>,
    untested: BTreeSet<usize>,
    mismatches: BTreeMap<usize, String>,
}

/// Runs each packet, which belongs to a group, from so many states.
fn compare(
    packets: &[(usize, Vec<u32>)],
    states: impl Fn(usize) -> usize,
    random: &mut Random,
) -> Verdicts {
    let folder = tempfile::tempdir().unwrap();
    let (folder, words): (_, Vec<Vec<u32>>) =
        (folder.path(), packets.iter().map(|it| it.1.clone()).collect());
    fs::write(folder.join("test.s"), harness(&words)).unwrap();
    tool(
        folder,
        "llvm-mc-19 --triple=hexagon --mcpu=hexagonv67 --mattr=+hvxv67,+hvx-length128b --filetype=obj test.s -o test.o",
    );
    tool(
        folder,
        &format!(
            "ld.lld-19 --section-start=.text=0x20000 --section-start=.slots={SLOTS:#x} --section-start=.record={RECORD:#x} test.o -o test"
        ),
    );
    let mut records = Vec::new();
    for (address, (group, words)) in (SLOTS..).step_by(SLOT_BYTES as usize).zip(packets) {
        records.extend((0..states(*group)).map(|_| (*group, record(words, address, random))));
    }
    let input: Vec<u8> = records.iter().flat_map(|it| bytes(&it.1)).collect();
    fs::write(folder.join("input"), &input).unwrap();
    let file = fs::read(folder.join("test")).unwrap();
    let image = Image::link(Binary::parse(&file, |_| unreachable!()).unwrap()).unwrap();
    let ours = outputs(&records, |offset| {
        let (mut process, mut output) =
            (Process::new(&image, Settings::default()).unwrap(), Vec::new());
        process.start(image.binary.entry.unwrap(), &[]).unwrap();
        let streams = &mut Streams {
            input: &mut &input[offset..],
            output: &mut output,
            errors: &mut Vec::new(),
        };
        let end = process.run(u64::MAX, streams).unwrap();
        assert!(matches!(end, End::Exit(0) | End::Unsupported(_)), "{end:?}");
        output
    });
    let mut verdicts = Verdicts::default();
    verdicts.opaque.extend(records.iter().zip(&ours).filter(|it| it.1.is_none()).map(|it| it.0.0));
    let (records, ours): (Vec<_>, Vec<_>) =
        records.into_iter().zip(ours).filter(|it| !verdicts.opaque.contains(&it.0.0)).unzip();
    fs::write(
        folder.join("input"),
        records.iter().flat_map(|it| bytes(&it.1)).collect::<Vec<u8>>(),
    )
    .unwrap();
    let theirs = outputs(&records, |offset| {
        let mut input = File::open(folder.join("input")).unwrap();
        input.seek(SeekFrom::Start(offset as u64)).unwrap();
        let mut command = Command::new("sh");
        let output = command
            .args(["-c", "ulimit -c 0; exec qemu-hexagon test"])
            .current_dir(folder)
            .stdin(input)
            .stderr(Stdio::null())
            .output()
            .unwrap();
        assert_ne!(output.status.code(), Some(127), "qemu-hexagon is missing");
        // A failed assertion of its own goes to standard output.
        let own = output.stdout.windows(9).rposition(|it| it == b"Bail out!");
        output.stdout[..own.unwrap_or(output.stdout.len())].to_vec()
    });
    for (((group, before), ours), theirs) in records.iter().zip(ours).zip(theirs) {
        let words = &words[((before[START] - SLOTS) / SLOT_BYTES) as usize];
        let packet = Decoder::default().decode(&bytes(words), before[START]).unwrap();
        let is_mistaken = packet.instructions.iter().any(|it| is_mistaken(it.opcode()));
        let Some((ours, mut theirs)) = ours.zip(theirs).filter(|_| !is_mistaken) else {
            verdicts.untested.insert(*group);
            continue;
        };
        if packet.instructions.iter().any(|it| it.opcode().name.starts_with("F2")) {
            theirs[USR] &= !FLOAT_FLAGS;
        }
        // QEMU 7.2 keeps the low bits of `gp`, which the manual says are zero.
        theirs[GP] &= !63;
        if let Some(at) = (0..ours.len()).find(|&it| ours[it] != theirs[it]) {
            let reads =
                packet.instructions.iter().flat_map(|it| it.reads()).flat_map(|it| it.parts());
            let scalars = reads.filter(|it| it.class == unkern_hexagon::Class::General);
            let inputs: String =
                scalars.map(|it| format!(" {it}={:#x}", before[usize::from(it.number)])).collect();
            let text =
                format!("{packet}:{inputs}: word {at} is {:#x}, not {:#x}", ours[at], theirs[at]);
            verdicts.mismatches.entry(*group).or_insert(text);
        }
    }
    verdicts
}

/// QEMU 7.2 takes V68's ordered accesses for locked ones, and does nothing for a scatter's release.
fn is_mistaken(opcode: &Opcode) -> bool {
    ["_rl(", "_aq(", "release"].iter().any(|it| opcode.syntax.contains(it))
}

#[track_caller]
fn assert_no_mismatch(verdicts: &Verdicts) {
    let lines: Vec<&str> = verdicts.mismatches.values().map(String::as_str).collect();
    assert!(lines.is_empty(), "{} differ:\n{}", lines.len(), lines.join("\n"));
}

/// The harness cannot test a system call, and the other form of `trap1` is for old processors.
fn is_apart(opcode: &Opcode) -> bool {
    ["J2_trap0", "PS_trap1"].contains(&opcode.name)
}

#[test]
fn every_opcode_does_what_it_does_under_qemu() {
    let (all, rounds) = (Opcode::all(), setting("UNKERN_ROUNDS", 1));
    let random = &mut Random::new(setting("UNKERN_SEED", 1) as u64);
    let mut packets = Vec::new();
    for (group, opcode) in all.iter().enumerate().filter(|it| !is_apart(it.1)) {
        for _ in 0..rounds.min(12) {
            packets.push((
                group,
                packet_with(opcode, SLOTS + SLOT_BYTES * packets.len() as u32, random),
            ));
        }
    }
    let states = |group: usize| match all[group].name.as_bytes()[0] {
        b'V' if !all[group].syntax.starts_with("if") => 2,
        b'V' => 12,
        b'F' => 100,
        _ => 8,
    } * rounds.div_ceil(12);
    let verdicts = compare(&packets, states, random);
    assert_no_mismatch(&verdicts);
    assert!(verdicts.untested.len() < 40, "QEMU stops on {} opcodes", verdicts.untested.len());
    // A predicated opcode that one side lacks is found out only if its predicate holds.
    if (rounds, setting("UNKERN_SEED", 1)) == (1, 1) {
        expect_test::expect_file!["../../../../docs/hexagon-coverage.md"]
            .assert_eq(&page(&verdicts));
    }
}

#[test]
fn instructions_in_one_packet_read_before_any_writes() {
    let random = &mut Random::new(setting("UNKERN_SEED", 1) as u64);
    let scalars = "A2_add A2_sub A2_addsat A2_combinew A2_paddt A2_paddfnew A2_psubtnew C2_cmpgt C2_cmpeq C2_or C2_mux \
        C2_tfrpr M2_maci J2_jumptnew J2_jumpf J2_jump J4_cmpgt_t_jumpnv_t";
    let vectors = "V6_vaddw V6_vshuffeb V6_vcombine V6_vassign V6_vgth V6_vmux V6_vcmov V6_vmpyih_acc C2_cmpgt";
    let mut packets = Vec::new();
    for (names, count) in [(scalars, 400), (vectors, 60)] {
        let opcodes: Vec<_> = Opcode::all()
            .iter()
            .filter(|it| names.split_whitespace().any(|name| name == it.name))
            .collect();
        for _ in 0..count * setting("UNKERN_ROUNDS", 1).min(12) {
            packets.push((
                packets.len(),
                mixed_packet(&opcodes, SLOTS + SLOT_BYTES * packets.len() as u32, random),
            ));
        }
    }
    let verdicts = compare(&packets, |_| 4, random);
    assert_no_mismatch(&verdicts);
    // QEMU refuses a packet that needs more slots than there are.
    assert_eq!(verdicts.opaque.len(), 0);
    assert!(verdicts.untested.len() < packets.len() / 2, "{}", verdicts.untested.len());
}

fn page(verdicts: &Verdicts) -> String {
    let all = Opcode::all();
    let mut text = "# Hexagon coverage\n\n\
        <!-- Generated by `UPDATE_EXPECT=1 cargo test -p unkern-hexagon every_opcode`. -->\n\n\
        All opcodes decode. Each one with semantics runs on random and edge inputs, on the interpreter and\n\
        under `qemu-hexagon` 7.2. Registers, predicates, `usr` but for its float flags, memory and the\n\
        branch taken must be the same. `trap0` is tested by whole programs.\n\n\
        | | Opcodes | Same as QEMU | Mismatch | QEMU lacks it | No semantics |\n| --- | ---: | ---: | ---: | ---: | ---: |\n"
        .to_owned();
    let mut opaque = verdicts.opaque.clone();
    opaque.extend(all.iter().position(|it| it.name == "PS_trap1"));
    for (title, is_vector) in [("Scalar", false), ("HVX", true)] {
        let count = |set: &mut dyn Iterator<Item = usize>| {
            set.filter(|&it| all[it].is_vector() == is_vector).count()
        };
        let total = count(&mut (0..all.len()));
        let wrong = count(&mut verdicts.mismatches.keys().copied());
        let [untested, opaque] =
            [&verdicts.untested, &opaque].map(|set| count(&mut set.iter().copied()));
        writeln!(
            text,
            "| {title} | {total} | {} | {wrong} | {untested} | {opaque} |",
            total - wrong - untested - opaque
        )
        .unwrap();
    }
    for (title, set) in
        [("Lifted, but not implemented by QEMU", &verdicts.untested), ("Opaque", &opaque)]
    {
        write!(text, "\n## {title}\n\n").unwrap();
        let names: Vec<String> = set.iter().map(|&it| format!("`{}`", all[it].name)).collect();
        names.chunks(5).for_each(|line| writeln!(text, "{}", line.join(" ")).unwrap());
    }
    text
}
