use unkern_container::{CodeObject, SectionKind};

use crate::{DATA_SOURCE, compile};

fn address(object: &CodeObject, name: &str) -> u64 {
    object.symbols.iter().find(|symbol| symbol.name == name).unwrap().address
}

/// The addresses that the first kernel computes with `s_getpc_b64`, `s_add_u32` and `s_addc_u32`.
fn computed_addresses(object: &CodeObject) -> Vec<u64> {
    let kernel = &object.kernels[0];
    let code = object.image.bytes(kernel.address, kernel.size).unwrap();
    let words: Vec<_> = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    let sequences =
        words.windows(5).zip(1..).filter(|(words, _)| words[0] & 0xff80_ffff == 0xbe80_1c00);
    sequences
        .map(|(words, next)| {
            (kernel.address + 4 * next)
                .wrapping_add(u64::from(words[4]) << 32 | u64::from(words[2]))
        })
        .collect()
}

#[test]
fn linked_and_relocatable_files_reach_the_same_data() {
    for options in [&[][..], &["-c"], &["-c", "-g", "-ffunction-sections"]] {
        let bytes = compile(DATA_SOURCE, options);
        let object = CodeObject::parse(&bytes).unwrap();
        let (table, zeroed) = (address(&object, "table"), address(&object, "zeroed"));
        assert_eq!(object.image.pointer_at(address(&object, "second")), Some(table + 4));
        assert_eq!(
            object.image.bytes(address(&object, "second"), 8),
            Some(&(table + 4).to_le_bytes()[..])
        );
        assert_eq!(object.image.pointer_at(table), None);
        assert_eq!(object.section_at(zeroed).unwrap().kind, SectionKind::Zeroed);
        let computed = computed_addresses(&object);
        assert!(computed.contains(&table), "{options:?}: {computed:x?}");
        let shared = Some(address(&object, "shared"));
        assert!(
            computed.iter().any(|&slot| object.image.pointer_at(slot) == shared),
            "{options:?}"
        );
    }
}

#[test]
fn an_undefined_symbol_is_named() {
    let source = r#"extern __attribute__((visibility("default"))) __global int elsewhere;
        __kernel void k(__global int *out) { *out = elsewhere; }"#;
    let bytes = compile(source, &["-c"]);
    let object = CodeObject::parse(&bytes).unwrap();
    let slot = computed_addresses(&object)[0];
    assert_eq!(object.image.pointer_at(slot), None);
    assert_eq!(object.image.relocations_in(slot, 8)[0].undefined.as_deref(), Some("elsewhere"));
}
